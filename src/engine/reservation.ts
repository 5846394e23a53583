import type { Ending } from '../algorithms/adaptive/controller.js';
import { andThen, type MaybePromise } from '../common/promises.js';
import { type Charge, recordId } from '../model/charge.js';
import { type Decision, EngineDecision, slotsOf } from '../model/decision.js';
import type { Ticket } from '../model/ticket.js';
import { hasAdaptive } from './adaptive/index.js';
import { monitoring } from './monitor.js';
import { Rehearsal } from './rehearsal.js';

/** The new cost on one record. */
export interface Correction {
  readonly cost: number;
  /** What stands charged, if an earlier correction has changed it. */
  readonly from: number | undefined;
}

/** How a cost was closed. Each outranks those before it: a settlement corrects a refund, and an uncounted call is free. */
const CLOSINGS = ['refunded', 'settled', 'uncounted'] as const;
type Closing = (typeof CLOSINGS)[number];

/** What a response with this status does to the charge, if anything. */
type ClosingOf<Charged> = (charge: Charged, status: number) => Exclude<Closing, 'settled'> | undefined;

/** Where a reservation's changes go: the engine, or a limiter that stands in front of one. */
export interface Settler {
  /** The corrections are by `recordId`. False if the store failed. */
  settle(decision: Decision, corrections: ReadonlyMap<string, Correction>): Promise<boolean>;
  release(decision: Decision, ending: Ending): Promise<void>;
}

/** Nothing waits for a shadow rule, so its decision may be pending. */
export type PendingDecision = MaybePromise<Decision> | Rehearsal;

/** By a response's HTTP status, of which there is none if the client left first. */
export function endingOf(status: number | undefined): Ending {
  if (status === undefined) return 'abandoned';
  // A limiter's refusal is quick, however busy the server is.
  if (status === 429) return 'unused';
  return status >= 502 && status <= 504 ? 'failed' : 'answered';
}

/**
 * The one owner of a call that was admitted and has not ended: its slots, its timing, and which of its costs are
 * settled. Its methods may be called in any order, and more than once. A cost that is never settled stands.
 */
export class Reservation<Charged extends Charge = Charge> {
  readonly charges: readonly Charged[];
  readonly #settler: Settler;
  readonly #decisions: readonly PendingDecision[];
  readonly #closingOf: ClosingOf<Charged>;
  /** By `recordId`. */
  readonly #closed = new Map<string, { readonly rank: number; readonly cost: number }>();

  /** @param decisions Those that admitted the charges. */
  constructor(
    settler: Settler,
    charges: readonly Charged[],
    decisions: readonly PendingDecision[],
    closingOf: ClosingOf<Charged> = () => undefined,
  ) {
    this.charges = charges;
    this.#settler = settler;
    this.#decisions = decisions;
    this.#closingOf = closingOf;
    // Any wait for the other limits is over.
    this.restartTiming();
  }

  static of(settler: Settler, decision: EngineDecision): Reservation {
    return new Reservation(settler, decision.charges, [decision]);
  }

  /** Whether an adaptive limit wants to hear when the response begins. */
  get isTimed(): boolean {
    const timesServer = (pending: PendingDecision): boolean =>
      !(pending instanceof Promise || pending instanceof Rehearsal) && slotsOf(pending).some((slot) => slot.stopTiming);
    return hasAdaptive(this.charges) || this.#decisions.some(timesServer);
  }

  /** The time so far was the client's or ours, and not the server's. */
  restartTiming(): void {
    void this.#forEach((decision) => {
      for (const slot of slotsOf(decision)) slot.restartTiming?.();
    });
  }

  /** Only the first ending counts. With `unused`, the call says nothing of the server. */
  stopTiming(ending: Ending): void {
    void this.#forEach((decision) => {
      for (const slot of slotsOf(decision)) slot.stopTiming?.(ending);
    });
  }

  responseBegan(status: number): void {
    this.stopTiming(endingOf(status));
  }

  /** Charges or gives back the difference, once for each record. False if the store failed. */
  settle(costOf: (charge: Charged) => number | undefined): Promise<boolean> {
    return this.#close('settled', costOf);
  }

  /**
   * Frees the slots, and refunds what the status makes free. With no status every charge stands, or a client could try
   * passwords for free by hanging up.
   */
  async end(status: number | undefined): Promise<void> {
    const refund = (closing: Closing): Promise<boolean> =>
      this.#close(closing, (charge) => (status && this.#closingOf(charge, status) === closing ? 0 : undefined));
    await Promise.all([refund('refunded'), refund('uncounted'), this.release(endingOf(status))]);
  }

  /** Makes it as if the call had not been admitted. */
  async cancel(): Promise<void> {
    await Promise.all([this.settle(() => 0), this.release('unused')]);
  }

  async release(ending: Ending): Promise<void> {
    this.stopTiming(ending);
    await Promise.all(this.#forEach((decision) => this.#settler.release(decision, ending)));
  }

  /** Hands the call over to whoever gets the tickets. What the store never counted has none, and is released. */
  async tickets(): Promise<Map<Charge, Ticket | undefined>> {
    const tickets = new Map<Charge, Ticket | undefined>();
    for (const pending of this.#decisions) {
      const decision = await (pending instanceof Rehearsal ? pending.unlessHeld : pending);
      if (!decision) (pending as Rehearsal).follow((late) => this.#settler.release(late, 'unused'));
      else if (decision instanceof EngineDecision && decision.source !== 'fallback') {
        for (const slot of decision.slots) slot.handOver();
        for (const { charge, ticket } of decision.results) tickets.set(charge, ticket);
      } else void this.#settler.release(decision, 'unused');
    }
    return tickets;
  }

  async #close(closing: Closing, costOf: (charge: Charged) => number | undefined): Promise<boolean> {
    const rank = CLOSINGS.indexOf(closing);
    const corrections = new Map<string, Correction>();
    for (const charge of this.charges) {
      const id = recordId(charge);
      const before = this.#closed.get(id);
      const cost = before && before.rank >= rank ? undefined : costOf(charge);
      if (cost === undefined) continue;
      corrections.set(id, { cost, from: before?.cost });
      monitoring.monitor?.settled(charge, cost);
    }
    if (corrections.size === 0) return true;
    for (const [id, { cost }] of corrections) this.#closed.set(id, { rank, cost });
    const results = await Promise.all(this.#forEach((decision) => this.#settler.settle(decision, corrections)));
    return !results.includes(false);
  }

  #forEach<Result>(act: (decision: Decision) => MaybePromise<Result>): (MaybePromise<Result> | undefined)[] {
    return this.#decisions.map((pending) =>
      pending instanceof Rehearsal ? void pending.follow(act) : andThen(pending, act),
    );
  }
}
