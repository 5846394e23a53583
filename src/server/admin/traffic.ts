import { ownerOf } from '../../accounts/account.js';
import { Rehearsal } from '../../engine/rehearsal.js';
import { chargesOf, type Decision, type RefusalReason } from '../../model/decision.js';
import type { Demand, RuleCharge } from '../../rules/demand.js';
import { addressKey, clientKey } from '../../rules/keys.js';
import type { AdmissionHook } from '../../rules/types.js';
import { HeavyHitters } from './heavy-hitters.js';
import { MINUTES_KEPT, RecentCounts } from './recent.js';
import { SERIES, type SeriesName } from './rule-activity.js';

/** `listed` is the file's blocked list. A `rejected` request could not be counted, such as one with an unknown key. */
type Reason = RefusalReason | 'listed' | 'rejected';
const REASONS: readonly Reason[] = ['limit', 'blocked', 'listed', 'rejected', 'overloaded', 'unavailable'];

export interface Cause {
  readonly rule: string | undefined;
  readonly reason: Reason;
}

/** The requests that this process has decided. Each counts once, however many rules it meets. */
export class Traffic {
  readonly requests: RecentCounts<SeriesName | 'exempt'> = new RecentCounts([...SERIES, 'exempt']);
  readonly refusals: RecentCounts<Reason> = new RecentCounts(REASONS);
  /** The busiest clients, with the address that each last came from. */
  readonly busiest = new HeavyHitters<string>(MINUTES_KEPT);
  readonly mostRefused = new HeavyHitters<Cause>(MINUTES_KEPT);
  readonly mostShadowed = new HeavyHitters<Cause>(MINUTES_KEPT);

  /** @param groupOf Gives what an address is counted as, by the rules in force. */
  constructor(public groupOf: (address: string | undefined) => string) {}

  readonly record: AdmissionHook = (demand, { allowed, abandoned, decision, decisions, refusedBy }, address) => {
    if (abandoned) return;
    const names = this.#namesOf(demand, address);
    for (const name of names) this.busiest.add(name, address);
    this.requests.add(allowed ? 'admitted' : 'refused');
    if (demand.verdict === 'exempt') this.requests.add('exempt');
    if (!allowed) {
      const reason =
        demand.verdict === 'blocked' ? 'listed' : (decision?.reason ?? (demand.verdict ? 'rejected' : 'limit'));
      this.refusals.add(reason);
      blame(this.mostRefused, refusedBy, reason, names);
    } else if (decisions.some((each) => each instanceof Promise || each instanceof Rehearsal || !each.allowed)) {
      // Nothing waits for a shadow rule, so its answer may come after the request has gone on.
      const answers = decisions.map((each) => (each instanceof Rehearsal ? each.decision : each));
      void Promise.all(answers).then((known) => this.#recordShadows(demand, known, names));
    }
  };

  finishSecond(): void {
    this.requests.finishSecond();
    this.refusals.finishSecond();
  }

  finishMinute(): void {
    for (const ranking of [this.busiest, this.mostRefused, this.mostShadowed]) ranking.finishMinute();
  }

  #recordShadows({ charges }: Demand, decisions: readonly Decision[], names: readonly string[]): void {
    const over = decisions.find(({ allowed }) => !allowed);
    if (!over) return;
    this.requests.add('shadowed');
    const { policy, key } = chargesOf(over)![0]!;
    const charge = charges.find((each) => each.policy.scope === policy.scope && each.key === key);
    blame(this.mostShadowed, charge, over.reason!, names);
  }

  /** Whom the rules count the request for, or else who sent it. */
  #namesOf({ charges, caller }: Demand, address: string | undefined): string[] {
    const names: string[] = [];
    for (const { key } of charges) {
      const name = ownerOf(key);
      if (name !== 'global' && !names.includes(name)) names.push(name);
    }
    if (names.length > 0) return names;
    if (caller?.id !== undefined) return [clientKey(caller.id)];
    return address === undefined ? [] : [addressKey(this.groupOf(address))];
  }
}

function blame(
  ranking: HeavyHitters<Cause>,
  charge: RuleCharge | undefined,
  reason: Reason,
  names: readonly string[],
): void {
  const name = charge && charge.key !== 'global' ? ownerOf(charge.key) : names[0];
  if (name !== undefined) ranking.add(name, { rule: charge?.rule.name, reason });
}
