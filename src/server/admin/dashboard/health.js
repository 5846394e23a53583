import { byId, fill, setText, showRows } from './dom.js';
import { formatCount, formatList, formatSpan, formatTime, plural } from './format.js';

/** @import { DashboardStatus as Status } from '../status.js' */
/** @typedef {Status['loads'][number]} Load */

const STORE_NAMES = {
  memory: 'Memory',
  redis: 'Redis',
  memcached: 'Memcached',
  postgres: 'PostgreSQL',
  sqlite: 'SQLite',
  custom: 'Custom',
};
const FAILURE_EFFECTS = {
  local: 'each instance admits its share of what was left',
  allow: 'requests pass and are counted later',
  deny: 'requests get 503',
};

const MAX_LOADS_SHOWN = 6;
const ANSWERED = { figure: 'Last one answered', tone: 'good' };
const UNASKED = { figure: 'Not asked yet', tone: '' };

/** Each has a `title`, a `figure`, a `note` and a `tone`. One with a `banner` needs attention. */
let checks = [];

/** @param {Status} status */
export function showHealth(status) {
  const { host, pid, uptimeMs } = status.instance;
  setText(byId('instance'), `${host} · process ${pid} · up ${formatSpan(uptimeMs)}`);
  checks = [storeCheck(status.store), rulesCheck(status), ...status.lookups.map(lookupCheck), ...loadChecks(status)];
  showChecks(checks);
  showBanners(checks.filter(({ banner }) => banner));
}

export function showSilence(since) {
  showChecks(checks.map((check) => ({ ...check, note: 'Not known now', tone: '' })));
  const banner = `The server has not answered since ${formatTime(since)}. What is shown is from then.`;
  showBanners([{ title: 'Server', tone: 'refused', banner }]);
}

function showChecks(checks) {
  const showCheck = (tile, { title, figure, note, tone }) => {
    tile.className = `card tile ${tone}`;
    fill(tile, { dt: title, '.figure': figure, '.note': note });
  };
  showRows(byId('checks'), 'check-tile', checks, ({ title }) => title, showCheck);
}

function showBanners(checks) {
  const showBanner = (row, { banner, tone }) => {
    row.className = `banner ${tone}`;
    setText(row, banner);
  };
  showRows(byId('banners'), 'text-row', checks, ({ title }) => title, showBanner);
}

/** @param {Status['store']} store */
function storeCheck({ kind, hasAnswered, error, keys, batch, onFailure, waitingWrites }) {
  const check = { title: 'Store', figure: STORE_NAMES[kind] };
  const waiting = waitingWrites > 0 ? ` · ${plural(waitingWrites, 'change')} waiting to be written` : '';
  if (onFailure)
    return {
      ...check,
      tone: 'refused',
      note: `Down${waiting}`,
      banner: `${describeOutage(onFailure)}\n${error ?? ''}`,
    };
  if (waiting) return { ...check, tone: 'warning', note: `Catching up${waiting}` };
  if (!hasAnswered) return { ...check, tone: '', note: 'Checking' };
  const figures = [
    keys !== undefined && plural(keys, 'key'),
    batch && `${batch.latencyMs.toFixed(1)} ms · ${batch.size.toFixed(1)} calls a batch`,
  ];
  return { ...check, tone: 'good', note: ['Healthy', ...figures.filter(Boolean)].join(' · ') };
}

/** @param {NonNullable<Status['store']['onFailure']>} onFailure */
function describeOutage({ usual, others }) {
  const exceptions = Object.entries(others).map(
    ([policy, rules]) => `Under ${formatList(rules)} it is ${policy}: ${FAILURE_EFFECTS[policy]}.`,
  );
  return [`The store is down. onStoreFailure is ${usual}: ${FAILURE_EFFECTS[usual]}.`, ...exceptions].join(' ');
}

/** @param {Status} status */
function rulesCheck({ rules, reload, awaitingRestart }) {
  const check = { title: 'Rules', figure: `${formatCount(rules.length)} in force` };
  const pending = awaitingRestart.length > 0 ? `Not in force until a restart: ${awaitingRestart.join(', ')}.` : '';
  if (!reload) return { ...check, tone: 'good', note: 'As read at the start' };
  const at = formatTime(reload.at);
  if (!reload.ok) {
    const banner = `The reload at ${at} failed, so the earlier rules are still in force. ${pending}\n${reload.error}`;
    return { ...check, tone: 'refused', note: 'The last reload failed', banner };
  }
  if (pending) return { ...check, tone: 'warning', note: `Reloaded in part at ${at}`, banner: pending };
  return { ...check, tone: 'good', note: `Reloaded at ${at}` };
}

/** @param {Status['lookups'][number]} lookup */
function lookupCheck({ source, known = 0, unknown = 0, failed = 0, skipped = 0, error }) {
  const title = source === 'clients.jwt' ? 'Tokens' : 'Key lookups';
  const counts = Object.entries({ known, unknown, failed, skipped }).filter(([, count]) => count > 0);
  const note = counts.map(([result, count]) => `${formatCount(count)} ${result}`).join(' · ') || 'None since the start';
  if (error === undefined) return { title, note, ...(known + unknown > 0 ? ANSWERED : UNASKED) };
  const banner = `${title}: the last check failed, so earlier answers stand and new callers are unknown.\n${error}`;
  return { title, note, figure: 'Last one failed', tone: 'refused', banner };
}

/** The rules that are holding most back. @param {Status} status */
function loadChecks({ loads }) {
  const pressureOf = (load) => load.waiting + Number(isLimiting(load));
  return loads
    .toSorted((a, b) => pressureOf(b) - pressureOf(a))
    .slice(0, MAX_LOADS_SHOWN)
    .map(loadCheck);
}

/** The limit stands at its most while the server keeps up, and may be reached even then. @param {Load} load */
function isLimiting({ adaptive }) {
  return adaptive !== undefined && (adaptive.limit < adaptive.max || adaptive.inFlight >= adaptive.limit);
}

/** @param {Load} load */
function loadCheck(load) {
  const { rule, waiting, shed, adaptive } = load;
  const [queue, losses] = [`${formatCount(waiting)} waiting`, `${formatCount(shed)} shed since the start`];
  const check = { title: `Load on ${rule}`, tone: waiting > 0 || isLimiting(load) ? 'warning' : 'good' };
  if (!adaptive) return { ...check, figure: queue, note: losses };
  const figure = isLimiting(load) ? `Limited to ${formatCount(adaptive.limit)}` : 'Not limiting';
  return { ...check, figure, note: `${formatCount(adaptive.inFlight)} in flight · ${queue} · ${losses}` };
}
