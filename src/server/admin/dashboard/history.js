// A chart of the past periods of each of a client's calendar quotas.
import { formatExtras, formatShare } from './amounts.js';
import { byId, fill, setText, showRows } from './dom.js';
import { formatDay } from './format.js';

/** @import { Dossier } from '../../../accounts/support/dossier.js' */
/** @typedef {Dossier['history'][number]} PastPeriod */

const MAX_BARS = 62;
const MAX_LABELS = 6;

/** @param {Dossier['history']} history */
export function showHistory(history) {
  const quotas = new Map();
  for (const period of history) {
    const id = JSON.stringify([period.rule, period.key, period.name]);
    quotas.set(id, [...(quotas.get(id) ?? []), period]);
  }
  const used = [...quotas].filter(([, periods]) => periods.some(({ used }) => used > 0));
  showRows(
    byId('history'),
    'history-chart',
    used,
    ([id]) => id,
    (chart, [, periods]) => showChart(chart, periods),
  );
}

/** The store keeps no period that went unused, and a chart needs its gap. @param {PastPeriod[]} newestFirst */
function withGaps(newestFirst) {
  const filled = newestFirst.flatMap((period, i) => {
    const gapMs = period.start - (newestFirst[i + 1]?.end ?? period.start);
    const count = Math.max(0, Math.round(gapMs / (period.end - period.start)));
    const unused = (_, n) => ({
      ...period,
      start: period.start - ((n + 1) * gapMs) / count,
      used: 0,
      fromGrants: 0,
      overage: 0,
      isGap: true,
    });
    return [{ ...period, isGap: false }, ...Array.from({ length: Math.min(count, MAX_BARS) }, unused)];
  });
  return filled.slice(0, MAX_BARS).reverse();
}

/** @param {ReturnType<typeof withGaps>[number]} period */
function describe(period) {
  if (period.isGap) return 'Nothing was used in this period.';
  return [`From ${formatDay(period.start)}: ${formatShare(period)}`, formatExtras(period)].filter(Boolean).join(' · ');
}

/** @param {any} chart @param {PastPeriod[]} newestFirst */
function showChart(chart, newestFirst) {
  const periods = withGaps(newestFirst);
  const most = Math.max(...periods.map(({ used }) => used));
  // A limit far above all use would flatten the bars, so it is left off the chart.
  const top = Math.max(1, most, ...periods.map(({ limit }) => (limit <= 4 * most ? limit : 0)));
  const labelEvery = Math.ceil(periods.length / MAX_LABELS);
  const caption = chart.querySelector('.caption');
  const showBar = (bar, period) => {
    const { used, limit, fromGrants, overage } = period;
    const parts = { within: used - fromGrants - overage, granted: fromGrants, over: overage, limit };
    for (const [name, amount] of Object.entries(parts)) bar.style.setProperty(`--${name}`, amount / top);
    bar.querySelector('.limit').hidden = period.isGap || limit > top;
    bar.firstElementChild.ariaLabel = describe(period);
    const isLabelled = !period.isGap && (periods.length - 1 - periods.indexOf(period)) % labelEvery === 0;
    fill(bar, { '.date': isLabelled ? formatDay(period.start, false) : '' });
    bar.onpointerenter = () => {
      chart.dataset.chosen = period.start;
      setText(caption, describe(period));
    };
  };
  showRows(chart.querySelector('.bars'), 'history-bar', periods, ({ start }) => start, showBar);
  const chosen =
    periods.find(({ start }) => `${start}` === chart.dataset.chosen) ?? periods.findLast(({ used }) => used > 0);
  fill(chart, { h4: `${newestFirst[0]?.rule} · ${newestFirst[0]?.name}`, '.caption': chosen ? describe(chosen) : '' });
}
