import type { FormatOptions } from '../formats/parser.js';
import { LogReader } from './reader.js';
import { type Coverage, type LoggedRequest, RequestBuilder, type RequestSettings } from './requests.js';
import type { SkippedLines } from './skipped.js';

/** The logs, and how to read them. It is plain data, so that another thread can be given it. */
export interface Logs extends FormatOptions, RequestSettings {
  readonly files: readonly string[];
}

export interface ReadProgress {
  /** The lines that are not blank. */
  readonly lines: number;
  /** The bytes as they are stored, before unpacking. */
  readonly bytes: number;
}

export interface RequestBatch extends ReadProgress {
  readonly requests: readonly LoggedRequest[];
}

/** What is known once the logs have been read. */
export interface LogFindings {
  readonly lines: number;
  readonly skipped: readonly SkippedLines[];
  readonly coverage: ReadonlyMap<string, Coverage>;
}

const BATCH_REQUESTS = 1000;

/** Hands over the requests in time order, and waits for each batch to be taken. */
export async function readRequests(logs: Logs, take: (batch: RequestBatch) => unknown): Promise<LogFindings> {
  const reader = new LogReader(logs.files, logs);
  const builder = new RequestBuilder(logs);
  for await (const parsedLines of reader.batches()) {
    for (let start = 0; start < parsedLines.length; start += BATCH_REQUESTS) {
      const requests = parsedLines.slice(start, start + BATCH_REQUESTS).map((parsed) => builder.requestOf(parsed));
      await take({ requests, lines: reader.lines, bytes: reader.bytes });
    }
  }
  const skipped = [...reader.skipped.values()].sort((a, b) => b.count - a.count);
  return { lines: reader.lines, skipped, coverage: builder.coverage };
}
