import { readUsage } from '../../accounts/usage.js';
import { Reservation } from '../../engine/reservation.js';
import type { NodeRequest } from '../../http/node.js';
import type { Listing } from '../../identity/identity.js';
import { Problem } from '../../request/problem.js';
import { Demand, type RuleCharge } from '../../rules/demand.js';
import { enforce, peek, staysOpen } from '../../rules/enforce.js';
import type { Admission } from '../../rules/types.js';
import type { Runtime } from '../runtime.js';
import { readChecks, readSettlement, readUsageCall } from './bodies.js';
import { issueReceipt, redeemReceipt } from './receipts.js';

/** POST /v1/check */
export async function check({ rules, limiter }: Runtime, body: unknown, caller: NodeRequest): Promise<object> {
  const checks = readChecks(body, rules);
  const charges = checks.map((each) => rules.chargeFor(each.rule, each));
  const admission = await enforce(rules, together(charges), caller);
  const decision = decisionOf(limiter, admission);
  // Without a receipt, the caller could neither free a slot nor report a status.
  const wanted = charges.map((charge, i) => checks[i]!.wantsReceipt || (isCharge(charge) && staysOpen(charge)));
  if (!admission.allowed || !wanted.includes(true)) return decision;

  const reservation = admission.reservation ?? new Reservation(rules.engine, [], admission.decisions);
  const tickets = await reservation.tickets();
  const issuing = charges.map(async (charge, i) => {
    const taken = wanted[i] && isCharge(charge) && tickets.get(charge);
    if (!taken) return null;
    const ticket = rules.portable(taken, charge.policy);
    const receipt = await issueReceipt(rules, ticket, charge.policy);
    if (receipt === undefined || caller.response.closed) await rules.settle(ticket, {});
    return receipt ?? null;
  });
  const receipts = await Promise.all(issuing);
  return Array.isArray(body) ? { ...decision, receipts } : { ...decision, receipt: receipts[0] };
}

/** POST /v1/peek */
export async function preview({ rules, limiter }: Runtime, body: unknown): Promise<object> {
  const charges = readChecks(body, rules).map((each) => rules.chargeFor(each.rule, each));
  return decisionOf(limiter, await peek(rules.engine, together(charges)));
}

/** POST /v1/usage */
export async function usage({ rules }: Runtime, body: unknown): Promise<object> {
  const call = readUsageCall(body, rules);
  // A client on the blocked list may still owe for what it used.
  const charge = rules.chargeFor(call.rule, call, { heedsLists: false });
  if (!isCharge(charge)) return [];
  const rows = await readUsage(rules, charge, call).catch((error) => {
    throw new Problem(503, `The store did not answer, so try again. ${error.message}`);
  });
  return rows.map(([usage]) => usage);
}

/** POST /v1/settle */
export async function settle({ rules }: Runtime, body: unknown): Promise<object> {
  const { receipt, ...result } = readSettlement(body, rules);
  await redeemReceipt(rules, receipt, result);
  return { settled: true };
}

const isCharge = (charge: RuleCharge | Listing): charge is RuleCharge => typeof charge !== 'string';

const together = (charges: readonly (RuleCharge | Listing)[]): Demand =>
  charges.includes('blocked') ? new Demand([], undefined, 'blocked') : new Demand(charges.filter(isCharge));

function decisionOf(limiter: Runtime['limiter'], admission: Admission): object {
  const { allowed, decision, flags } = admission;
  const headers = decision ? limiter.headersFor(decision) : [];
  const refusal = allowed ? undefined : limiter.refusalFor(admission);
  if (refusal) headers.push(...refusal.headers, 'content-type', refusal.type);
  const byName: Record<string, string> = {};
  for (let i = 0; i < headers.length; i += 2) byName[headers[i]!] = headers[i + 1]!;
  const figures = decision?.limits.length ? decision : undefined;
  return {
    allowed,
    reason: allowed ? undefined : decision!.reason,
    limit: figures?.limit,
    remaining: figures?.remaining,
    retryAfterMs: allowed ? 0 : decision!.retryAfterMs,
    resetAfterMs: figures?.resetAfterMs,
    source: figures?.source,
    limits: figures?.limits ?? [],
    flags: flags.length > 0 ? flags : undefined,
    headers: byName,
    status: refusal?.status,
    body: refusal?.body,
  };
}
