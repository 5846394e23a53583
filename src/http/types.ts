import type { Reservation } from '../engine/reservation.js';
import type { Decision } from '../model/decision.js';
import type { RuleCharge } from '../rules/types.js';
import type { HttpRequest } from './request.js';

/** Lower-case names and their values in turn, as `writeHead` takes them. */
export type HeaderList = readonly string[];

/** Where `addHeaders` writes. A `ServerResponse` is one. */
export interface HeaderTarget {
  getHeader(name: string): unknown;
  setHeader(name: string, value: string): unknown;
}

/** The response to a request that goes no further. Ours has a body in ASCII. */
export interface Refusal<Body = string> {
  readonly status: number;
  /** They go out with the answer's own headers. */
  readonly headers: HeaderList;
  readonly body: Body;
  /** The body's. Default: `PROBLEM_JSON`. */
  readonly type?: string;
  /** Whether every rule that refused would accept a cached copy in place of this. */
  readonly mayServeStale?: boolean;
}

/** What an adapter or a server does with a request. */
export interface Answer {
  /** With its client worked out. */
  readonly request: HttpRequest;
  /** Undefined if the request goes on. */
  readonly refusal: Refusal | undefined;
  /** The rate limit headers, for any response. */
  readonly headers: HeaderList;
  /** For the handler. Undefined if no limit applied, and never on a refusal. */
  readonly decision: Decision | undefined;
  /** The request's `X-RateLimit-Exceeded`. Whatever the client sent under that name is dropped either way. */
  readonly flag: string | undefined;
  /** If there is one, end it when the response ends or the client leaves. */
  readonly reservation: Reservation<RuleCharge> | undefined;
  readonly refusedBy: RuleCharge | undefined;
  /** The client has left, and was charged nothing. */
  readonly abandoned: boolean;
}
