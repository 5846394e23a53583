import { StoreError } from '../model/outcome.js';
import type { RuleCharge } from '../rules/demand.js';
import type { RuleSet } from '../rules/rule-set.js';
import { type Account, rulesOf } from './account.js';
import { withOtherPlans } from './plans.js';
import type { Standing, Standings } from './usage.js';

export type AccountChange =
  { readonly kind: 'block'; readonly blockMs: number } | { readonly kind: 'unblock' | 'reset' };

/** Those of the standings whose block or ban a block of `blockMs` would cut short. */
export const shortenedBy = ({ engine }: RuleSet, { rules }: Standings, blockMs: number): Standing[] =>
  rules.filter(({ block }) => block && block.until > engine.store.now() + blockMs);

/**
 * Makes the change under each of the account's rules. Rejects if the store fails under any, and names the others.
 * Gives the counts where a reset also cleared something that `readStandings` cannot show, as under a lookup's limit.
 */
export async function changeAccount(
  rules: RuleSet,
  { counts, listing }: Account,
  change: AccountChange,
  onConfirmed?: (counts: readonly RuleCharge[]) => void,
): Promise<RuleCharge[]> {
  const { engine } = rules;
  // The block would do nothing now, and take effect unannounced if the client left the exempt list.
  if (change.kind === 'block' && listing === 'exempt') return [];
  const blockMs = change.kind === 'block' ? change.blockMs : 0;
  const results = await Promise.allSettled(
    counts.map(({ policy, key }) =>
      change.kind === 'reset' ? engine.reset(withOtherPlans(rules, policy), key) : engine.block(policy, key, blockMs),
    ),
  );
  const confirmed = counts.filter((_, i) => results[i]!.status === 'fulfilled');
  if (confirmed.length > 0) onConfirmed?.(confirmed);

  const failure = results.find((result) => result.status === 'rejected')?.reason;
  if (!failure) return counts.filter((_, i) => (results[i] as PromiseFulfilledResult<unknown>).value === true);
  if (confirmed.length === 0) throw failure;
  throw new StoreError(`The change holds only under ${rulesOf(confirmed)}. ${failure.message}`, failure);
}
