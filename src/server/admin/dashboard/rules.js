import { byId, fill, setOptions, setText, showRows } from './dom.js';
import { formatCount } from './format.js';

/** @import { DashboardStatus as Status } from '../status.js' */
/** @typedef {Status['rules'][number]} RuleSummary */

const SPARK = { width: 60, height: 20 };

/** @param {RuleSummary} rule */
export const isLenient = ({ shadow, action }) => shadow || action === 'flag';
/** @param {RuleSummary} rule */
export const modeOf = ({ shadow, action }) => (shadow ? 'shadow' : action === 'reject' ? '' : action);

/** @param {Status} status */
export function showRules({ rules, lists }) {
  const names = rules.map(({ name }) => name);
  showRows(byId('rules'), 'rule-row', rules, ({ name }) => name, showRule);
  setOptions(byId('shown-rule'), 'All requests', names);
  for (const [name, { size, first }] of Object.entries(lists)) {
    const rest = size > first.length ? ` and ${formatCount(size - first.length)} more` : '';
    setText(byId(`${name}-list`), size === 0 ? 'nobody' : first.join(', ') + rest);
  }
}

/** @param {any} row @param {RuleSummary} rule */
function showRule(row, rule) {
  const over = isLenient(rule) ? 'shadowed' : 'refused';
  row.className = over;
  fill(row, {
    '.name': rule.name,
    '.tag': modeOf(rule),
    '.scope': rule.scope,
    '.total.within strong': formatCount(rule.totals.admitted),
    '.total.within span': rule.shadow ? 'would pass' : 'admitted',
    '.total.over strong': formatCount(rule.totals[over]),
    '.total.over span': rule.shadow ? 'would refuse' : rule.action === 'flag' ? 'flagged' : 'refused',
  });
  /** @type {(element: Element, term: RuleSummary['terms'][number]) => void} */
  const showTerm = (term, { when, limits }) => fill(term, { '.when': when ? `${when}:` : '', '.limits': limits });
  showRows(row.querySelector('.terms'), 'term-row', rule.terms, (_, index) => index, showTerm);
  drawSpark(row.querySelector('.spark'), rule.spark.admitted, rule.spark[over]);
}

/** A bar for each second, with what was over the limit on top. */
function drawSpark(svg, within, over) {
  const scale = SPARK.height / Math.max(1, ...within.map((count, i) => count + over[i]));
  const step = SPARK.width / within.length;
  const bar = (i, from, count) =>
    `M${i * step} ${SPARK.height - from * scale}v${-count * scale}h${step * 0.7}v${count * scale}z`;
  svg.querySelector('.within').setAttribute('d', within.map((count, i) => bar(i, 0, count)).join(''));
  svg.querySelector('.over').setAttribute('d', over.map((count, i) => bar(i, within[i], count)).join(''));
}
