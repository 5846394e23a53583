import type { Bill } from '../../costs/bill.js';
import type { ModelCall } from '../../costs/model-call.js';

/** One request, as far as a line of a log tells of it. What the line leaves out is undefined. */
export interface ParsedLine {
  readonly format: string;
  /** When the request arrived, in epoch milliseconds. A fraction only orders the lines of one millisecond. */
  time: number;
  readonly hasWholeSeconds: boolean;
  /** Whether the line gave a local time with no zone, which was read as UTC. */
  readonly lacksZone?: boolean;
  durationMs: number | undefined;
  /** Whoever connected to the server, or a list of hops that ends with it. */
  readonly address: string | undefined;
  /** The client behind any proxies, if the server worked that out. */
  readonly clientAddress?: string | undefined;
  readonly method: string;
  /** The path, with any query. */
  readonly target: string;
  readonly host: string | undefined;
  readonly status: number | undefined;
  /** What the server knew of the client. */
  readonly identity?: LoggedIdentity | undefined;
  readonly cost?: LoggedCost | undefined;
  /** Undefined unless the server said whether it was a CORS preflight. */
  readonly isPreflight?: boolean | undefined;
  readonly fate?: LoggedEnding | undefined;
  /** Whether a header that the line lacks is one that the request lacked. */
  readonly hasAllHeaders?: boolean;
  /** Takes a name in lower case. A value that the server hid is empty. */
  header(name: string): string | undefined;
}

/**
 * Why a request never reached the server.
 * - `refused`: so its status, duration and cost are not those that it would have had.
 * - `malformed`: its body could not be counted, whatever the limits.
 * - `gave-up`: its client left while it was held, after the line's duration.
 * - `unsent`: it was admitted, and there was no upstream to take it.
 */
export type LoggedEnding = 'refused' | 'malformed' | 'gave-up' | 'unsent';

export interface LoggedIdentity {
  readonly id: string | undefined;
  readonly tier: string | undefined;
  readonly region: string | undefined;
  readonly attrs?: Readonly<Record<string, string | undefined>> | undefined;
}

/** What the gateway learnt of a request's cost. */
export interface LoggedCost {
  readonly model: string | undefined;
  readonly call: ModelCall | 'free' | undefined;
  readonly bill: Bill | undefined;
  /** What it was settled at, or had reserved when it was refused. */
  readonly byRule: ReadonlyMap<string, number>;
}

/** Why a line gives no request. */
export type Unreadable =
  'unknown-format' | 'bad-time' | 'bad-address' | 'not-http' | 'not-a-request' | 'joined-lines' | 'too-long';

export const MAX_LINE_BYTES = 64 * 1024;

/** How nginx and the gateway log a client that left before its answer. Other servers' marks are turned into it. */
export const CLIENT_LEFT = 499;
