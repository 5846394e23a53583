import { Reservation, type Settler } from '../engine/reservation.js';
import { chargesOf, type Decision } from '../model/decision.js';
import { Policy } from '../model/policy.js';
import type { Limiter } from './types.js';

/** Stands for whatever a wrapper has charged behind a decision of its own making. */
const HIDDEN_CHARGES = [{ policy: new Policy({ scope: '', limits: [] }), key: '', cost: 1 }];

/** Ends calls through a limiter's public methods, so that a wrapper or a test double sees them. It only refunds. */
export const settlerFor = (limiter: Limiter, onError?: (error: Error) => void): Settler => {
  const attempt = (call: () => unknown): Promise<void> => (async () => void (await call()))().catch(onError);
  return {
    settle: (decision) => attempt(() => limiter.refund(decision)).then(() => true),
    release: (decision, ending) => attempt(() => limiter.release?.(decision, { failed: ending === 'failed' })),
  };
};

export const reservationThrough = (limiter: Limiter, decision: Decision): Reservation =>
  new Reservation(settlerFor(limiter), chargesOf(decision) ?? HIDDEN_CHARGES, [decision]);
