import { type Charge, recordId } from '../stores/command.js';
import { Reading, Verdict } from '../stores/decision.js';
import { canBeNoted, RecentRecords } from './recent-records.js';

const REMEMBER_MS = 1000;
const MAX_REFUSALS_PER_RECORD = 1024;

/** Stands for a record as it was. A change to the record retires it, and with it every refusal that read it. */
interface Version {
  isCurrent: boolean;
  /** The refusals of calls whose first charge is on this record. */
  readonly refusals: Map<string, Refusal>;
}

interface Refusal {
  readonly verdict: Verdict;
  readonly versions: readonly Version[];
  readonly receivedAt: number;
  readonly until: number;
}

function callId(charges: readonly Charge[]): string {
  if (charges.length === 1) return `${charges[0]!.cost} ${charges[0]!.policy.signature}`;
  return JSON.stringify(charges.map((charge) => [recordId(charge), charge.cost, charge.policy.signature]));
}

/** Refusals that count toward a ban must reach the store, and a slot can be freed elsewhere at any moment. */
function mustAskAgain({ charges, reason }: Verdict): boolean {
  return reason !== 'blocked' && charges.some(({ policy }) => policy.ban !== undefined || policy.holdsSlots);
}

/** Refuses a repeated call without asking the store, so a flood costs it one lookup a second. */
export class KnownRefusals {
  readonly #versions = new RecentRecords<Version>(REMEMBER_MS);

  get isEmpty(): boolean {
    return this.#versions.isEmpty;
  }

  recall(charges: readonly Charge[], now: number): Verdict | undefined {
    this.#versions.age(now);
    const refusal = this.#versions.get(charges[0]!)?.refusals.get(callId(charges));
    if (!refusal || now < refusal.receivedAt || now >= refusal.until) return undefined;
    if (!refusal.versions.every((version) => version.isCurrent)) return undefined;
    const aged = (ms: number): number => Math.max(0, ms - (now - refusal.receivedAt));
    const readings = Verdict.readEach(charges, (meter, i) => {
      const { remaining, retryAfterMs, resetAfterMs } = refusal.verdict.limits[i]!;
      return new Reading(meter, remaining, aged(retryAfterMs), aged(resetAfterMs));
    });
    return new Verdict(charges, readings, refusal.verdict.reason, 'cache');
  }

  // The store decided at some time between the two. Ending from the earlier never refuses for too long, and
  // counting the wait from the later never calls a client back too soon.
  remember(verdict: Verdict, askedAt: number, receivedAt: number): void {
    const until = askedAt + Math.min(verdict.retryAfterMs, REMEMBER_MS);
    if (until <= receivedAt || mustAskAgain(verdict) || !verdict.charges.every(canBeNoted)) return;
    const versions = verdict.charges.map((charge) => {
      const version = this.#versions.get(charge) ?? { isCurrent: true, refusals: new Map() };
      this.#versions.set(charge, version, receivedAt);
      return version;
    });
    const { refusals } = versions[0]!;
    for (const [id, oldest] of refusals) {
      if (oldest.until > receivedAt && refusals.size < MAX_REFUSALS_PER_RECORD) break;
      refusals.delete(id);
    }
    refusals.set(callId(verdict.charges), { verdict, versions, receivedAt, until });
  }

  forget(charges: readonly Charge[]): void {
    if (this.isEmpty) return;
    for (const charge of charges) {
      const version = this.#versions.get(charge);
      if (!version) continue;
      version.isCurrent = false;
      this.#versions.delete(charge);
    }
  }
}
