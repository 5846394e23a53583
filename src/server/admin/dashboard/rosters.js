// The two lists that are read from the store: who has used the most, and who is blocked.
import { formatExtras, formatShare } from './amounts.js';
import { get } from './api.js';
import { chooseClient } from './client.js';
import { byId, fill, setChoices, setLevel, setText, showRows } from './dom.js';
import { formatMoment } from './format.js';
import { Pacer } from './pacer.js';

/** @import { DashboardStatus as Status } from '../status.js' */

const USERS_SHOWN = 10;
const BLOCKS_SHOWN = 50;
const LEAST_PAUSE_MS = 10_000;
/** So an open page keeps the store busy for 2% of the time at most, for each list. */
const REST_FACTOR = 50;

const [usagePacer, blocksPacer] = [new Pacer(LEAST_PAUSE_MS, REST_FACTOR), new Pacer(LEAST_PAUSE_MS, REST_FACTOR)];

/** @type {Status['rules']} */
let rules = [];
/** Whether the lists were emptied for an outage. */
let isStale = false;

/** @param {Status} status */
export function showRosters(status) {
  rules = status.rules.filter(({ isInFile }) => isInFile).sort((a, b) => Number(b.hasQuota) - Number(a.hasQuota));
  const hasNewRules = setChoices(
    byId('usage-rule'),
    rules.map(({ name }) => [name, name]),
  );
  if (!status.store.up) {
    for (const list of ['top-users', 'blocks']) showList(list, new Error('The store is down.'), '', () => {});
    isStale = true;
    return;
  }
  if (hasNewRules || isStale || usagePacer.isDue) readUsage();
  if (hasNewRules || isStale || blocksPacer.isDue) readBlocks();
  isStale = false;
}

function readAll() {
  readUsage();
  readBlocks();
}

async function readUsage() {
  const rule = rules.find(({ name }) => name === byId('usage-rule').value);
  const chosen = byId('usage-period').value;
  // Only a calendar quota has periods, though a lookup may give one that the file does not have.
  const period = rule?.hasQuota || chosen === 'previous' ? chosen : '';
  setText(byId('usage-note'), period ? 'Of calendar quotas' : 'What is in use now');
  const rows = await usagePacer.ask(async () =>
    rule ? get('usage', { rule: rule.name, period, top: USERS_SHOWN }) : [],
  );
  showList('top-users', rows, period ? 'No quota was used in this period.' : 'Nothing is in use.', (row, usage) => {
    const hasSeveralLimits = rows.some(({ name }) => name !== usage.name);
    const doubt = usage.isPlanAssumed && 'plan not known';
    const tag = [hasSeveralLimits && usage.name, formatExtras(usage), doubt].filter(Boolean).join(' · ');
    row.className = usage.overage > 0 ? 'warning' : 'admitted';
    fill(row, { '.tag': tag, '.count': formatShare(usage) });
    setLevel(row, usage.used, rows[0].used);
  });
}

async function readBlocks() {
  const rows = await blocksPacer.ask(() => get('blocked', { top: BLOCKS_SHOWN + 1 }));
  if (!rows) return;
  byId('more-blocks').hidden = !(rows.length > BLOCKS_SHOWN);
  const first = rows instanceof Error ? rows : rows.slice(0, BLOCKS_SHOWN);
  showList('blocks', first, 'Nobody is blocked or banned.', (row, { rule, cause, until }) => {
    const tag = `${cause === 'ban' ? 'banned by' : 'blocked under'} ${rule}`;
    fill(row, { '.tag': tag, '.count': `until ${formatMoment(until)}` });
  });
}

/** Each row opens its client. An error takes the place of the rows, which may no longer be true. */
function showList(id, rows, ifEmpty, show) {
  if (!rows) return;
  const list = byId(id);
  setText(list.nextElementSibling, rows instanceof Error ? `Not known. ${rows.message}` : ifEmpty);
  const showRow = (row, item) => {
    fill(row, { '.key': item.key });
    show(row, item);
    row.firstElementChild.onclick = () => chooseClient(item.key);
  };
  showRows(list, 'ranking-row', rows instanceof Error ? [] : rows, ({ rule, key, name }) => [rule, key, name], showRow);
}

byId('usage-choices').addEventListener('change', readUsage);
byId('refresh-rosters').addEventListener('click', readAll);
document.addEventListener('clientchange', readAll);
