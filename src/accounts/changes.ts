import { StoreError } from '../model/outcome.js';
import type { RuleCharge } from '../rules/demand.js';
import type { RuleSet } from '../rules/rule-set.js';
import { type Account, rulesOf } from './account.js';

export type AccountChange =
  { readonly kind: 'block'; readonly blockMs: number } | { readonly kind: 'unblock' | 'reset' };

/** Makes the change under each of the account's rules. Rejects if the store fails under any, and names the others. */
export async function changeAccount(
  { engine }: RuleSet,
  { counts, listing }: Account,
  change: AccountChange,
  onConfirmed?: (counts: readonly RuleCharge[]) => void,
): Promise<void> {
  // The block would do nothing now, and take effect unannounced if the client left the exempt list.
  if (change.kind === 'block' && listing === 'exempt') return;
  const blockMs = change.kind === 'block' ? change.blockMs : 0;
  const results = await Promise.allSettled(
    counts.map(({ policy, key }) =>
      change.kind === 'reset' ? engine.reset(policy, key) : engine.block(policy, key, blockMs),
    ),
  );
  const confirmed = counts.filter((_, i) => results[i]!.status === 'fulfilled');
  if (confirmed.length > 0) onConfirmed?.(confirmed);

  const failure = results.find((result) => result.status === 'rejected')?.reason;
  if (!failure) return;
  if (confirmed.length === 0) throw failure;
  throw new StoreError(`The change holds only under ${rulesOf(confirmed)}. ${failure.message}`, failure);
}
