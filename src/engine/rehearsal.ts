import type { MaybePromise } from '../common/promises.js';
import type { Scheduler } from '../common/scheduler.js';
import type { Decision } from '../model/decision.js';

export interface Timekeeper {
  readonly scheduler: Scheduler;
  now(): number;
}

/**
 * A wait that is only acted out, as under a shadow rule with `delay`: the charge queues, while its call goes on. Had
 * the call been held, it would have ended that much later, so all that is done to the decision is put off as long.
 */
export class Rehearsal {
  readonly decision: Promise<Decision>;
  /** The decision, or undefined as soon as it is known that the call would be held. */
  readonly unlessHeld: Promise<Decision | undefined>;
  readonly #time: Timekeeper;
  /** What was asked before the decision came. */
  readonly #pending: (() => void)[] = [];
  #known: Decision | undefined;
  #heldMs = 0;

  /** @param wait Calls `onHeld` if the charge gets a place in a queue. */
  constructor(time: Timekeeper, wait: (onHeld: () => void) => MaybePromise<Decision>) {
    const startedAt = time.now();
    this.#time = time;
    let wasHeld = false;
    let sayHeld: (nothing: undefined) => void;
    const held = new Promise<undefined>((resolve) => (sayHeld = resolve));
    const onHeld = (): void => {
      wasHeld = true;
      sayHeld(undefined);
    };
    this.decision = Promise.resolve(wait(onHeld)).then((decision) => {
      this.#known = decision;
      if (wasHeld && decision.allowed) this.#heldMs = time.now() - startedAt;
      for (const schedule of this.#pending.splice(0)) schedule();
      return decision;
    });
    this.unlessHeld = Promise.race([held, this.decision]);
  }

  /** Nobody waits for the result. */
  follow(act: (decision: Decision) => unknown): void {
    const askedAt = this.#time.now();
    const schedule = (): void => {
      const delayMs = askedAt + this.#heldMs - this.#time.now();
      if (delayMs > 0) this.#time.scheduler.after(delayMs, () => act(this.#known!));
      else act(this.#known!);
    };
    if (this.#known) schedule();
    else this.#pending.push(schedule);
  }
}
