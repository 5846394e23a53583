import type { Settler } from '../../engine/reservation.js';
import type { Answer } from '../../http/types.js';
import { isRefundedIfUnsent, refundUnsent } from '../../rules/unsent.js';

/** Whether an upstream may have seen a request, and what is given back if none has. */
export class Passage {
  /** Set once there is a connection to send it on. */
  isSent = false;
  readonly #refund: (() => Promise<boolean>) | undefined;

  constructor(engine: Settler, { refusal, charges, decisions, reservation }: Answer) {
    if (!refusal && charges.some(isRefundedIfUnsent))
      this.#refund = () => refundUnsent(engine, charges, { decisions, reservation });
  }

  get mayRefund(): boolean {
    return this.#refund !== undefined;
  }

  /** The response has ended, or the client has left. */
  end(): void {
    if (!this.isSent) void this.#refund?.();
  }
}
