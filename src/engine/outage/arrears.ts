import type { Meter } from '../../algorithms/limit.js';
import type { Stamp } from '../../algorithms/status.js';
import { DAY_MS } from '../../common/units.js';
import { type Charge, recordId } from '../../model/charge.js';
import type { EngineDecision } from '../../model/decision.js';
import type { Doubt } from '../../model/outcome.js';

/** The most changes that wait, and the most records that they wait for. */
export const MAX_WAITING = 100_000;
/** A record keeps a writer's last number for no longer, so an older change might be applied twice. */
export const MAX_WAIT_MS: number = DAY_MS;
const MIN_SERIAL_KEEP_MS = 60_000;

/** An `adjust` on one record that the store has not confirmed. */
export interface PendingWrite {
  readonly charges: readonly Charge[];
  readonly number: number;
  readonly at: number;
  /** Hears of it if it is written after its caller was told that it waits. */
  readonly onLate: ((decision: EngineDecision) => void) | undefined;
}

/** What this instance has done to one count while the store could not. */
export interface LocalCount {
  limit: Meter;
  /** How much of what is left this instance may admit. */
  readonly share: number;
  /** The units that it admitted and has not written, the first of them at `since`. */
  owed: number;
  since: number;
  /** The end of the period to which they belong. */
  until: number;
  /** Where the units that the store last showed are in the local count. */
  readonly seenStamp: Stamp | undefined;
}

/** What one record is owed. */
export class Debt {
  /** In order. */
  readonly writes: Set<PendingWrite> = new Set();
  lastNumber = 0;
  /** Calls that the store may have charged, each with its charge on this record. */
  readonly doubts: { doubt: Doubt; charge: Charge }[] = [];
  /** By the limit's id. */
  readonly counts: Map<number, LocalCount> = new Map();
  changedAt = 0;
  /** Set once the store has failed it. From then on nothing is sent until the record is caught up. */
  isStalled = false;

  constructor(readonly charge: Charge) {}

  get waiting(): number {
    const hasAdmitted = [...this.counts.values()].some(({ owed }) => owed > 0);
    return this.isStalled ? this.writes.size + this.doubts.length + Number(hasAdmitted) : 0;
  }
}

export const unitsIn = ({ charges }: Pick<PendingWrite, 'charges'>): number =>
  Math.max(0, ...charges[0]!.adjustments!.map(({ giveBack, take }) => Math.abs(take - giveBack)));

/** All that this instance has yet to write. */
export class Arrears {
  readonly debts: Map<string, Debt> = new Map();
  stalled = 0;
  readonly #writer: number;
  #numbers = 0;
  #writes = 0;
  #dropped = { writes: 0, units: 0 };

  constructor(writer: number) {
    this.#writer = writer;
  }

  get isFull(): boolean {
    return this.#writes > MAX_WAITING || this.debts.size > MAX_WAITING;
  }

  find(charge: Charge): Debt | undefined {
    return this.debts.size > 0 ? this.debts.get(recordId(charge)) : undefined;
  }

  open(charge: Charge): Debt {
    const id = recordId(charge);
    if (!this.debts.has(id)) this.debts.set(id, new Debt({ policy: charge.policy, key: charge.key, cost: 1 }));
    return this.debts.get(id)!;
  }

  stall(debt: Debt): Debt {
    if (!debt.isStalled && this.find(debt.charge) === debt) this.stalled++;
    debt.isStalled = true;
    return debt;
  }

  /** Forgets the debt, and whatever it still holds. */
  close(debt: Debt): void {
    if (this.find(debt.charge) !== debt) return;
    this.debts.delete(recordId(debt.charge));
    if (debt.isStalled) this.stalled--;
    this.#writes -= debt.writes.size;
    debt.writes.clear();
    debt.counts.clear();
    debt.doubts.length = 0;
  }

  add(debt: Debt, charges: readonly Charge[], at: number, onLate?: PendingWrite['onLate']): PendingWrite {
    const write = { charges, number: ++this.#numbers, at, onLate };
    debt.writes.add(write);
    debt.lastNumber = write.number;
    debt.changedAt = at;
    this.#writes++;
    return write;
  }

  /**
   * Takes in the store's answer to a write. One that follows an unconfirmed write may have been passed over, so it
   * counts only if it is the oldest.
   */
  confirm(debt: Debt, write: PendingWrite): boolean {
    return debt.writes.values().next().value === write && this.#remove(debt, write);
  }

  drop(debt: Debt, write: PendingWrite): void {
    if (this.#remove(debt, write)) this.noteDropped(unitsIn(write));
  }

  noteDropped(units: number): void {
    this.#dropped.writes++;
    this.#dropped.units += units;
  }

  /** What has been dropped since this was last asked. */
  takeDropped(): { writes: number; units: number } {
    const dropped = this.#dropped;
    this.#dropped = { writes: 0, units: 0 };
    return dropped;
  }

  /**
   * The write's charges, numbered so that the store applies them once, and only after the write numbered `after`. A
   * charge that has a number keeps it.
   */
  numbered({ charges, number, at }: PendingWrite, after: number, isLate: boolean): Charge[] {
    const windowsMs = charges.flatMap(({ policy }) => policy.limits.map(({ windowMs }) => 2 * windowMs));
    const keepMs = Math.min(MAX_WAIT_MS, Math.max(MIN_SERIAL_KEEP_MS, ...windowsMs));
    const serial = { writer: this.#writer, number, after, keepMs };
    return charges.map((charge) => ({ serial, ...(isLate ? heldTo(charge, at) : charge) }));
  }

  #remove(debt: Debt, write: PendingWrite): boolean {
    const wasThere = debt.writes.delete(write);
    if (wasThere) this.#writes--;
    return wasThere;
  }
}

/** Keeps the units that were taken at `at` out of any later window. */
function heldTo(charge: Charge, at: number): Charge {
  const adjustments = charge.adjustments!.map((adjustment, i) => {
    const limit = charge.policy.limits[i]!;
    return { late: { since: at, until: limit.endOfPeriod(at) ?? at + limit.windowMs }, ...adjustment };
  });
  return { ...charge, adjustments };
}
