import type { ModelCall } from '../costs/model-call.js';
import type { PendingDecision, Reservation } from '../engine/reservation.js';
import type { Caller } from '../identity/clients.js';
import type { Decision } from '../model/decision.js';
import type { RequestBody, RequestFacts } from '../request/facts.js';
import type { RuleCharge } from '../rules/demand.js';
import type { Refusal } from './dialects.js';

/** Lower-case names and their values in turn, as `writeHead` takes them. */
export type HeaderList = readonly string[];

/** Where `addHeaders` writes. A `ServerResponse` is one. */
export interface HeaderTarget {
  getHeader(name: string): unknown;
  setHeader(name: string, value: string): unknown;
}

/** What an adapter or a server does with a request. */
export interface Answer {
  readonly facts: RequestFacts;
  /** Undefined if nothing needed to know who is calling. */
  readonly caller: Caller | undefined;
  /** Undefined unless a rule has read it. */
  readonly body: RequestBody | undefined;
  /** Undefined unless a rule has read the request as a call to a language model. */
  readonly call: ModelCall | 'free' | undefined;
  /** Undefined if the request goes on. */
  readonly refusal: Refusal | undefined;
  /** The rate limit headers, for any response. */
  readonly headers: HeaderList;
  /** Undefined if no limit applied, as when the request was turned away before anything was counted. */
  readonly decision: Decision | undefined;
  /** What the rules asked for, and what the engine decided, group by group. */
  readonly charges: readonly RuleCharge[];
  readonly decisions: readonly PendingDecision[];
  /** The request's `X-RateLimit-Exceeded`. Whatever the client sent under that name is dropped either way. */
  readonly flag: string | undefined;
  /** If there is one, end it when the response ends or the client leaves. */
  readonly reservation: Reservation<RuleCharge> | undefined;
  /** What a refused request still has on its way to the store. */
  readonly givingBack: Promise<void> | undefined;
  readonly refusedBy: RuleCharge | undefined;
  /** The client has left, and was charged nothing. */
  readonly abandoned: boolean;
}
