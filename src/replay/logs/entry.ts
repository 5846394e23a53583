export type LogFormat = 'common' | 'combined' | 'caddy' | 'gateway';

/** One request, as far as a line of a log tells of it. */
export interface LogEntry {
  readonly format: LogFormat;
  readonly line: string;
  /** When the request arrived, in epoch milliseconds. */
  time: number;
  durationMs: number | undefined;
  /** Whoever connected to the server. */
  readonly address: string;
  /** The client behind any proxies, if the server worked that out. */
  readonly clientAddress: string | undefined;
  readonly method: string;
  /** The path, with any query. */
  readonly target: string;
  readonly host: string | undefined;
  readonly status: number;
  /** What the gateway knew of the client. */
  readonly identity: LoggedIdentity | undefined;
  /** Takes a name in lower case. */
  header(name: string): string | undefined;
}

export interface LoggedIdentity {
  readonly id: string | undefined;
  readonly tier: string | undefined;
  readonly region: string | undefined;
}

export const MAX_LINE_BYTES = 64 * 1024;

/** Why a line can go unused, in the words of the report. */
export const SKIP_REASONS = {
  'unknown-format': "not in the common or combined format, nor Caddy's or the gateway's JSON",
  'bad-time': 'the time is not a real one, or has no zone',
  'not-http': 'the client sent something other than an HTTP request',
  'not-a-request': 'a message of the server, not a request',
  'joined-lines': 'several lines joined by carriage returns; turn those into newlines',
  'too-long': `longer than ${MAX_LINE_BYTES / 1024} KiB`,
  'out-of-order': 'too far out of time order; name each log as its own file, or sort the lines',
} as const;

export type SkipReason = keyof typeof SKIP_REASONS;
