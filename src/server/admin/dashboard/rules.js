import { byId, fill, setText, showRows } from './dom.js';
import { formatCount, formatTime } from './format.js';

const SPARK = { width: 60, height: 20 };
const picker = byId('shown-rule');

export function showRules({ rules, reload }) {
  const reloaded = reload?.ok ? `Reloaded at ${formatTime(reload.at)}. ` : '';
  setText(byId('rules-note'), `${reloaded}Counts are this instance's alone, over the last five minutes`);
  showRows(byId('rules'), 'rule-row', rules, (rule) => rule.name, showRule);
  offerRules(rules.map((rule) => rule.name));
}

function showRule(row, rule) {
  const isFlag = rule.action === 'flag';
  const over = rule.shadow || isFlag ? 'shadowed' : 'refused';
  row.className = over;
  fill(row, {
    '.name': rule.name,
    '.tag': rule.shadow ? 'shadow' : rule.action === 'reject' ? '' : rule.action,
    '.scope': rule.scope,
    '.total.within strong': formatCount(rule.totals.admitted),
    '.total.within span': rule.shadow ? 'would pass' : 'admitted',
    '.total.over strong': formatCount(rule.totals[over]),
    '.total.over span': rule.shadow ? 'would refuse' : isFlag ? 'flagged' : 'refused',
  });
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

function offerRules(names) {
  const values = ['', ...names];
  if (values.length === picker.length && values.every((value, i) => value === picker[i].value)) return;
  const chosen = picker.value;
  picker.replaceChildren(...values.map((value) => new Option(value || 'All rules', value, false, value === chosen)));
}
