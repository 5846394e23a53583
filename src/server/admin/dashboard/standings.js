import { formatAmount, formatShare } from './amounts.js';
import { byId, fill, setLevel, showRows } from './dom.js';
import { formatSpan } from './format.js';
import { modeOf } from './rules.js';

/** @import { Dossier } from '../../../accounts/support/dossier.js' */
/** @import { DashboardStatus as Status } from '../status.js' */
/** @typedef {ReturnType<typeof rowsOf>[number]} LimitRow */

/** @param {LimitRow} row */
const urgencyOf = ({ blocked, used, limit }) => (used > 0 ? used / Math.max(1, limit) : 0) + (blocked ? 1e9 : 0);

/** @param {Dossier} report @param {Status['rules']} rulesInForce */
function rowsOf({ rules, usage }, rulesInForce) {
  const modes = new Map(rulesInForce.map((rule) => [rule.name, modeOf(rule)]));
  const hasSeveralKeys = rules.some(({ key }) => key !== rules[0]?.key);
  const limits = rules.flatMap(({ limits, ...rule }) => limits.map((limit) => ({ ...rule, ...limit })));
  return usage.map((row, i) => ({ ...row, ...limits[i], mode: modes.get(row.rule) ?? '', hasSeveralKeys }));
}

/** Shows each limit of a client, the most used first. Gives the rules' names in that order. */
export function showStandings(report, rulesInForce) {
  const standings = rowsOf(report, rulesInForce).sort((a, b) => urgencyOf(b) - urgencyOf(a));
  showRows(byId('standings'), 'standing-row', standings, ({ rule, key, name }) => [rule, key, name], showStanding);
  return [...new Set(standings.map(({ rule }) => rule))];
}

/** @param {HTMLElement} row @param {LimitRow} standing */
function showStanding(row, standing) {
  const { rule, key, mode, source, description, hasSeveralKeys, used, limit, blocked, state } = standing;
  const isKnown = source !== 'fallback';
  const { count, wait } = isKnown ? figuresOf(standing) : { count: 'Not known', wait: 'The store did not answer' };
  row.className = !isKnown ? 'admitted' : blocked || state === 'refusing' ? 'refused' : state ? 'warning' : 'admitted';
  setLevel(row, isKnown ? used : 0, limit);
  fill(row, { '.name': rule, '.tag': mode, '.count': count, '.note': description, '.wait': wait });
  fill(row, { '.key': hasSeveralKeys ? key : '' });
}

/** @param {LimitRow} standing */
function figuresOf(standing) {
  const { mode, blocked, retryAfterMs, state, credit, unit, isPlanAssumed, resetAfterMs = 0 } = standing;
  const usage = `${formatShare(standing)} used`;
  if (blocked)
    return {
      count: mode === 'shadow' || mode === 'flag' ? 'Blocked, not enforced' : 'Blocked',
      wait: retryAfterMs ? `${usage} · free in ${formatSpan(retryAfterMs)}` : usage,
    };
  const notes = [
    isPlanAssumed && 'its own plan is not known here',
    state === 'overage' && 'on overage',
    credit > 0 && `${formatAmount(credit, unit)} in credit`,
    resetAfterMs > 0 && `resets in ${formatSpan(resetAfterMs)}`,
  ];
  return { count: usage, wait: notes.filter(Boolean).join(' · ') };
}
