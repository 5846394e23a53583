import { hash, randomUUID } from 'node:crypto';
import type { Meter } from '../../algorithms/limit.js';
import { slidingWindow } from '../../algorithms/sliding-window.js';
import { isMapping } from '../../common/arguments.js';
import { BoundedMap } from '../../common/bounded-map.js';
import { OneTimeKeys } from '../../engine/one-time-keys.js';
import { StoreError } from '../../model/outcome.js';
import { Policy } from '../../model/policy.js';
import type { Ticket } from '../../model/ticket.js';
import { Problem } from '../../request/problem.js';
import type { RuleSet } from '../../rules/rule-set.js';
import type { WorkResult } from '../../rules/types.js';

// A receipt is a ticket in the caller's hands. Its digest is a one-time key in the store, so instances share no
// secret, and one that is altered or made up names a key that was never issued.

/** Apart from format 1's, since the first release deletes any receipt's key that it is asked about. */
const SCOPE = 'sluicegate:receipts:2';
const FORMAT = 2;
const MIN_LIFETIME_MS = 3_600_000;
/** So that one which is sent at the last moment still arrives in time. */
const GRACE_MS = 60_000;

/** Receipts that were settled after their callers were asked to send them again. */
const settledLate = new BoundedMap<string, true>(100_000);

const keysOf = ({ engine, config }: RuleSet): OneTimeKeys => new OneTimeKeys(engine, SCOPE, config.storeTimeout);
const digestOf = (receipt: string): string => hash('sha256', receipt, 'base64url');

/** It lasts an hour, or as long as its slots if that is longer. Undefined if the store could not record it. */
export async function issueReceipt(rules: RuleSet, ticket: Ticket, { limits }: Policy): Promise<string | undefined> {
  const { scope, ...rest } = ticket;
  const contents = { id: randomUUID(), format: FORMAT, rule: scope, ...rest };
  const receipt = Buffer.from(JSON.stringify(contents)).toString('base64url');
  const lifetimeMs = Math.max(MIN_LIFETIME_MS, ...limits.map(({ isHeld, windowMs }) => (isHeld ? windowMs : 0)));
  return (await keysOf(rules).issue(digestOf(receipt), lifetimeMs + GRACE_MS)) ? receipt : undefined;
}

/**
 * Settles once for each receipt, on whichever instance. If the store fails, the settlement waits for it. Until then
 * nothing vouches for the receipt, so its caller is asked to send it again.
 */
export async function redeemReceipt(rules: RuleSet, receipt: string, result: WorkResult): Promise<void> {
  const { format, rule, ...rest } = contentsOf(receipt);
  const key = digestOf(receipt);
  const settle = (): Promise<boolean> => rules.settle({ ...rest, scope: rule } as Ticket, result);
  const settleLate = (): void => {
    settledLate.set(key, true);
    void settle();
  };
  const redeem = () => (format === FORMAT ? keysOf(rules).redeem(key, settleLate) : redeemFormat1(rules, key));
  const outcome = rule !== undefined && (await redeem());
  if (outcome instanceof StoreError) {
    const reason = outcome.overloaded ? 'overloaded' : 'unavailable';
    const kept = format === FORMAT ? ' This instance will settle the receipt when the store answers.' : '';
    throw new Problem(503, `The store is ${reason}.${kept} Send it again later to be sure: it is settled only once.`);
  }
  if (outcome) await settle();
  else if (!settledLate.delete(key))
    throw new Problem(409, 'This receipt was settled already, has expired, or was never issued.');
}

/** The rule that a receipt names, before the store has vouched for it. */
export const ruleNameIn = (receipt: string): string => String(contentsOf(receipt).rule);

function contentsOf(receipt: string): Record<string, unknown> {
  try {
    const contents: unknown = JSON.parse(Buffer.from(receipt, 'base64url').toString());
    return isMapping(contents) ? contents : {};
  } catch {
    return {};
  }
}

/** The first release recorded a receipt as this window, one short of full. Whoever fills it has redeemed it. */
const FORMAT_1_SCOPE = 'sluicegate:receipts';
const FORMAT_1_WINDOW = slidingWindow({ limit: 1e11 + 1, window: '61m', segments: 61 }) as Meter;

async function redeemFormat1({ engine, config }: RuleSet, key: string): Promise<boolean | StoreError> {
  const timeoutMs = config.storeTimeout;
  const policy = new Policy({
    scope: FORMAT_1_SCOPE,
    limits: [FORMAT_1_WINDOW],
    onStoreFailure: 'deny',
    timeoutMs,
    isForOneUse: true,
  });
  const { allowed, reason, remaining } = await engine.consume([{ policy, key, cost: 1 }]);
  if (!allowed && reason !== 'limit') return new StoreError('', { overloaded: reason === 'overloaded' });
  engine.reset(policy, key).catch(() => {});
  return allowed && remaining === 0;
}
