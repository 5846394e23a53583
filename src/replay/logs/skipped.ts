import { MAX_LINE_BYTES } from '../formats/parsed-line.js';

export const EXAMPLES_PER_REASON = 3;
const EXAMPLE_LENGTH = 200;

/** Why a line can go unused, in the words of the report. */
export const SKIP_REASONS = {
  'unknown-format': 'in no known format; describe yours with --format or --field',
  'bad-time': 'the time is not a real one, or has no zone',
  'stray-date': 'dated years from the rest of the log; check the clock that stamped it',
  'bad-address': 'the client is neither an address nor a host name; describe the line with --format or --field',
  'not-http': 'the client sent something other than an HTTP request',
  'not-a-request': 'a message of the server, not a request',
  'joined-lines': 'several lines joined by carriage returns; turn those into newlines',
  'too-long': `longer than ${MAX_LINE_BYTES / 1024} KiB`,
  'out-of-order': 'too far out of time order; name each log as its own file, or sort the lines',
} as const;

export type SkipReason = keyof typeof SKIP_REASONS;

export interface SkippedLines {
  readonly reason: SkipReason;
  readonly description: string;
  count: number;
  readonly examples: LineExample[];
}

export interface LineExample {
  readonly file: string;
  readonly line: number;
  readonly text: string;
}

export function exampleOf(file: string, line: number, raw: string): LineExample {
  const text = raw.trim();
  return { file, line, text: text.length > EXAMPLE_LENGTH ? `${text.slice(0, EXAMPLE_LENGTH)}…` : text };
}
