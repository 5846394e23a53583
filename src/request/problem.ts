import type { RefusalReason } from '../model/decision.js';

export interface ProblemDetails {
  /** Set if a limit refused, and not if the request was turned away before anything was counted. */
  readonly reason?: RefusalReason;
  /** `Infinity` if waiting will not help. */
  readonly retryAfterMs?: number;
  /** The limits that had no room, each as a quoted string. */
  readonly violated?: readonly string[];
  /** The part of a call that is at fault. */
  readonly field?: string | undefined;
  /** For a status that is not one of ours. */
  readonly title?: string | undefined;
}

/**
 * Why a request goes no further, whoever decided that. `http/dialects.ts` puts it on the wire. It is no `Error`,
 * since a flood is mostly refusals and a stack trace costs more than a decision, but a server's routes may throw it.
 */
export class Problem {
  constructor(
    readonly status: number,
    /** The public may read it, so it names no upstream and no secret. */
    readonly detail: string,
    readonly details: ProblemDetails = {},
  ) {}
}

export const tooLarge = (maxBytes: number): Problem =>
  new Problem(413, `The body is larger than ${maxBytes} bytes. Send less in one request.`);

export const CUT_SHORT = new Problem(400, 'The body was cut short.');
