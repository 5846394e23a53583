import { showTimeline } from './chart.js';
import { chooseClient } from './client.js';
import { byId, fill, setLevel, setShown, showRows } from './dom.js';
import { formatCount, formatPercent } from './format.js';
import { isLenient } from './rules.js';

/** @import { DashboardStatus as Status } from '../status.js' */

const REASONS = {
  limit: 'over a limit',
  blocked: 'blocked or banned',
  listed: 'on the blocked list',
  rejected: 'rejected outright',
  overloaded: 'shed under load',
  unavailable: 'with the store down',
};

/** @param {Status} status */
export function showTraffic(status) {
  const { isCounting, rules } = status;
  document.body.classList.toggle('uncounted', !isCounting);
  if (!isCounting) return;
  const hasLenient = rules.some(isLenient) || status.totals.shadowed > 0;
  setShown('.if-lenient', hasLenient);
  showTotals(status);
  showTimeline(status.timeline);
  const names = new Set(rules.map(({ name }) => name));
  showRanking(byId('most-refused'), status.mostRefused, names);
  showRanking(byId('most-shadowed'), status.mostShadowed, names);
  showRanking(byId('busiest'), status.busiest, names);
}

/** @param {Status} status */
function showTotals({ totals: { admitted, refused, shadowed, exempt }, refusals }) {
  const reasons = Object.entries(refusals).filter(([, count]) => count > 0);
  fill(document, {
    '#admitted': formatCount(admitted),
    '#admitted-note': exempt > 0 ? `${formatCount(exempt)} on the exempt list` : '',
    '#refused': formatCount(refused),
    '#refused-percent': refused > 0 ? formatPercent(refused / (admitted + refused)) : '',
    '#refused-note': reasons.map(([reason, count]) => `${formatCount(count)} ${REASONS[reason]}`).join(', '),
    '#shadowed': formatCount(shadowed),
  });
}

/** @param {Element} list @param {Status['mostRefused']} clients @param {Set<string>} rulesInForce */
function showRanking(list, clients, rulesInForce) {
  /** @type {(row: any, client: (typeof clients)[number]) => void} */
  const showClient = (row, { key, count, rule, reason }) => {
    const name = rule === undefined || rulesInForce.has(rule) ? rule : 'an earlier rule';
    const cause = [name, reason && reason !== 'limit' && REASONS[reason]].filter(Boolean).join(': ');
    fill(row, { '.key': key, '.tag': cause, '.count': formatCount(count) });
    setLevel(row, count, clients[0]?.count);
    row.firstElementChild.onclick = () => chooseClient(key);
  };
  showRows(list, 'ranking-row', clients, ({ key }) => key, showClient);
}
