import type { NodeRequest } from '../../http/node.js';
import { PROBLEM_JSON } from '../../http/problem.js';
import type { Answer } from '../../http/types.js';
import type { RuleSet } from '../../rules/rule-set.js';
import type { Listing, RuleCharge, Ruling } from '../../rules/types.js';
import { CallError } from '../call-error.js';
import type { Runtime } from '../runtime.js';
import { type Check, readChecks, readSettlement } from './bodies.js';
import { claimsFor, settleClaim } from './claims.js';
import { issueReceipt, redeemReceipt } from './receipts.js';

/** POST /v1/check */
export async function check({ rules, gate }: Runtime, body: unknown, caller: NodeRequest): Promise<object> {
  const checks = readChecks(body, rules);
  const charges = checks.map((each) => rules.chargeFor(each.rule, each));
  const ruling = await rules.enforce(together(charges), caller);
  const decision = decisionOf(gate.answerFor(ruling));
  // Without a receipt, the caller could neither free a slot nor report a status.
  const wanted = charges.filter(isCharge).filter((charge) => needsReceipt(checks[charges.indexOf(charge)]!, charge));
  if (!ruling.allowed || (wanted.length === 0 && !checks.some((each) => each.wantsReceipt))) return decision;

  const issued = await receiptsFor(rules, wanted, ruling, caller);
  const receipts = charges.map((charge) => issued[wanted.indexOf(charge as RuleCharge)] ?? null);
  return Array.isArray(body) ? { ...decision, receipts } : { ...decision, receipt: receipts[0] };
}

/** POST /v1/peek */
export async function peek({ rules, gate }: Runtime, body: unknown): Promise<object> {
  const charges = readChecks(body, rules).map((each) => rules.chargeFor(each.rule, each));
  return decisionOf(gate.answerFor(await rules.peek(together(charges))));
}

/** POST /v1/settle */
export async function settle({ rules }: Runtime, body: unknown): Promise<object> {
  const { receipt, ...result } = readSettlement(body);
  if (await settleClaim(rules, await redeemReceipt(rules, receipt), result)) return { settled: true };
  throw new CallError(503, 'The store failed after it took the receipt, so the first charge may stand.');
}

const isCharge = (charge: RuleCharge | Listing): charge is RuleCharge => typeof charge !== 'string';

const together = (charges: readonly (RuleCharge | Listing)[]): RuleCharge[] | Listing =>
  charges.includes('blocked') ? 'blocked' : charges.filter(isCharge);

const needsReceipt = ({ wantsReceipt, rule }: Check, { policy }: RuleCharge): boolean =>
  wantsReceipt || policy.holdsSlots || rule.countStatuses !== undefined;

/** Slots pass to whoever holds the receipts. Those for which nobody will hold one are freed here. */
async function receiptsFor(
  rules: RuleSet,
  charges: readonly RuleCharge[],
  ruling: Ruling,
  { response }: NodeRequest,
): Promise<(string | undefined)[]> {
  const verdicts = await Promise.all(ruling.verdicts);
  for (const verdict of verdicts) {
    if (verdict.source === 'fallback') void rules.engine.release(verdict);
    else rules.engine.handOver(verdict);
  }
  const issuing = claimsFor(charges, verdicts).map(async (claim) => {
    const receipt = claim && (await issueReceipt(rules, claim));
    if (claim && (receipt === undefined || response.closed)) await settleClaim(rules, claim, {});
    return receipt;
  });
  return Promise.all(issuing);
}

function decisionOf({ ruling, headers, refusal }: Answer): object {
  const list = refusal ? [...headers, ...refusal.headers, 'content-type', PROBLEM_JSON] : headers;
  const byName: Record<string, string> = {};
  for (let i = 0; i < list.length; i += 2) byName[list[i]!] = list[i + 1]!;
  const { allowed, verdict, flags } = ruling;
  const figures = verdict?.limits.length ? verdict : undefined;
  return {
    allowed,
    reason: allowed ? undefined : verdict!.reason,
    limit: figures?.limit,
    remaining: figures?.remaining,
    retryAfterMs: allowed ? 0 : verdict!.retryAfterMs,
    resetAfterMs: figures?.resetAfterMs,
    source: figures?.source,
    limits: figures?.limits ?? [],
    flags: flags.length > 0 ? flags : undefined,
    headers: byName,
    status: refusal?.status,
    body: refusal?.body,
  };
}
