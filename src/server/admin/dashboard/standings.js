import { byId, fill, setLevel, showRows } from './dom.js';
import { formatAmount, formatSpan } from './format.js';
import { modeOf } from './rules.js';

const urgencyOf = ({ blocked, used, limit }) => (used > 0 ? used / Math.max(1, limit) : 0) + (blocked ? 1e9 : 0);

/** Shows each limit of a client, the most used first. Gives the rules' names in that order. */
export function showStandings({ rules, usage }, rulesInForce) {
  const modes = new Map(rulesInForce.map((rule) => [rule.name, modeOf(rule)]));
  const hasSeveralKeys = rules.some(({ key }) => key !== rules[0].key);
  const standings = rules
    .flatMap(({ limits, ...rule }) => limits.map((limit) => ({ ...rule, ...limit })))
    .map((standing, i) => ({ ...usage[i], ...standing, mode: modes.get(standing.rule) ?? '', hasSeveralKeys }))
    .sort((a, b) => urgencyOf(b) - urgencyOf(a));
  showRows(byId('standings'), 'standing-row', standings, ({ rule, key, name }) => [rule, key, name], showStanding);
  return [...new Set(standings.map(({ rule }) => rule))];
}

function showStanding(row, standing) {
  const { rule, key, mode, source, description, hasSeveralKeys, used, limit, remaining } = standing;
  const isKnown = source !== 'fallback';
  const { count, wait } = isKnown ? figuresOf(standing) : { count: 'Not known', wait: 'The store did not answer' };
  row.className = isKnown && remaining === 0 ? 'refused' : 'admitted';
  setLevel(row, isKnown ? used : 0, limit);
  fill(row, { '.name': rule, '.tag': mode, '.count': count, '.note': description, '.wait': wait });
  fill(row, { '.key': hasSeveralKeys ? key : '' });
}

function figuresOf({ mode, blocked, retryAfterMs, used, limit, unit, resetAfterMs }) {
  const usage = `${formatAmount(used, unit)} of ${formatAmount(limit, unit)}${unit === 'tokens' ? ' tokens' : ''} used`;
  if (blocked)
    return {
      count: mode === 'shadow' || mode === 'flag' ? 'Blocked, not enforced' : 'Blocked',
      wait: retryAfterMs ? `${usage} · free in ${formatSpan(retryAfterMs)}` : usage,
    };
  return { count: usage, wait: resetAfterMs > 0 ? `resets in ${formatSpan(resetAfterMs)}` : '' };
}
