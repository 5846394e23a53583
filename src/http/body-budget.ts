/** A stream may buffer this much anyway. Such bodies are outside the budgets, so large ones cannot crowd them out. */
const SMALL_BYTES = 64 * 1024;
/** A sender may hold this many times what it leaves free, so there is always some room for the next. */
const HELD_PER_FREE = 4;

interface Holder {
  held: number;
  /** Its bodies that are still arriving, and so can be given up. */
  readonly uploads: Set<BodyClaim>;
}

/** One request's part of a budget. */
export interface BodyClaim {
  /** Says whether there was room. */
  resize(bytes: number): boolean;
  /** Until it is called again without one, `giveUp` may be called to make room for a sender who holds less. */
  whileArriving(giveUp: (() => void) | undefined): void;
  release(): void;
  evict(): void;
}

/** The bytes that the bodies of one process may hold together. When it is full, whoever holds the most is refused. */
export class BodyBudget {
  readonly #senders = new Map<string, Holder>();
  #free: number;

  constructor(bytes: number) {
    this.#free = bytes;
  }

  claimFor(name: string): BodyClaim {
    let held = 0;
    let isOver = false;
    let giveUp: (() => void) | undefined;
    const set = (bytes: number): void => {
      const sender = this.#senderNamed(name);
      sender.held += bytes - held;
      this.#free -= bytes - held;
      held = bytes;
      if (giveUp && held > 0) sender.uploads.add(claim);
      else sender.uploads.delete(claim);
      if (sender.held > 0) this.#senders.set(name, sender);
      else this.#senders.delete(name);
    };
    const claim: BodyClaim = {
      resize: (bytes) => {
        const wanted = bytes > SMALL_BYTES ? bytes : 0;
        if (isOver || (wanted > held && !this.#makeRoom(name, wanted - held, held))) return false;
        if (wanted !== held) set(wanted);
        return true;
      },
      whileArriving(onEviction) {
        giveUp = onEviction;
        if (held > 0) set(held);
      },
      release() {
        isOver = true;
        if (held > 0) set(0);
      },
      evict() {
        claim.release();
        giveUp?.();
      },
    };
    return claim;
  }

  #senderNamed(name: string): Holder {
    return this.#senders.get(name) ?? { held: 0, uploads: new Set() };
  }

  #makeRoom(name: string, more: number, heldByThisBody: number): boolean {
    const { held } = this.#senderNamed(name);
    // A sender's only body may be as large as the rules allow.
    const needed = more + (held > heldByThisBody ? (held + more) / HELD_PER_FREE : 0);
    while (this.#free < needed) {
      let largest: Holder | undefined;
      for (const other of this.#senders.values())
        if (other.uploads.size > 0 && other.held > (largest?.held ?? held + more)) largest = other;
      if (!largest) return false;
      const [oldest] = largest.uploads;
      oldest!.evict();
    }
    return true;
  }
}
