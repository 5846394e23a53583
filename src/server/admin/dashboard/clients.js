import { get, post } from './api.js';
import { byId, fill, setShare, setText, showRows } from './dom.js';
import { formatCount, formatSpan } from './format.js';

/** The client on show, as the API names it. The buttons act on this, and not on what is being typed. */
let shown;
/** Counts questions, so that a slow answer does not replace a later one. */
let questions = 0;

export function showRankings({ busiest, mostRefused }) {
  showRanking(byId('busiest'), busiest);
  showRanking(byId('most-refused'), mostRefused);
}

function showRanking(list, entries) {
  const showEntry = (row, { rule, key, count, shadow }) => {
    fill(row, { '.key': key, '.tag': rule, '.count': formatCount(count) });
    setShare(row, count, entries[0].count);
    row.classList.toggle('shadowed', shadow);
    row.title = shadow ? `${key}, under the shadow rule ${rule}` : key;
    row.firstElementChild.onclick = async () => {
      byId('client-name').value = key;
      await lookUp({ client: key });
      byId('client-heading').focus();
    };
  };
  showRows(list, 'ranking-row', entries, ({ rule, key }) => [rule, key], showEntry);
}

/** Keeps the client on show up to date. */
export async function refreshClient() {
  const question = questions;
  const answer = shown && (await get('client', shown).catch(() => undefined));
  if (answer && question === questions) showStandings(answer.rules);
}

async function lookUp(client) {
  shown = undefined;
  await ask(get('client', client), '', () => {
    shown = client;
    setText(byId('client-heading'), client.client);
  });
}

async function ask(answering, done, onAnswer) {
  const question = ++questions;
  const { rules, error } = await answering.catch((error) => ({ error }));
  if (question !== questions) return;
  if (rules) {
    onAnswer?.();
    showStandings(rules);
  }
  byId('client-found').hidden = !shown;
  byId('client-hint').hidden = true;
  byId('client-message').classList.toggle('error', Boolean(error));
  setText(byId('client-message'), error?.message ?? done);
}

function showStandings(rules) {
  const standings = rules.flatMap(({ limits, ...rule }) => limits.map((limit) => ({ ...rule, ...limit })));
  showRows(byId('standings'), 'standing-row', standings, ({ rule, key, name }) => [rule, key, name], showStanding);
}

function showStanding(row, { rule, blocked, source, description, limit, remaining, resetAfterMs }) {
  row.className = remaining > 0 ? 'admitted' : 'refused';
  setShare(row, remaining, limit);
  fill(row, {
    '.name': rule,
    '.wait': resetAfterMs > 0 ? `${blocked ? 'clear' : 'full'} in ${formatSpan(resetAfterMs)}` : '',
    '.count': blocked ? 'Blocked' : `${formatCount(remaining)} of ${formatCount(limit)} left`,
    '.note': source === 'fallback' ? 'The store did not answer, so this is by onStoreFailure' : description,
  });
  row.querySelector('.count').classList.toggle('error', remaining === 0);
}

const act = (action, done, details) => shown && ask(post(`client/${action}`, { ...shown, ...details }), done);

byId('look-up').addEventListener('submit', (event) => {
  event.preventDefault();
  lookUp({ client: byId('client-name').value });
});
byId('reset').addEventListener('click', () => act('reset', 'Counts and blocks are cleared.'));
byId('unblock').addEventListener('click', () => act('unblock', 'Unblocked.'));
byId('block').addEventListener('click', () => {
  const { value, text } = byId('block-for').selectedOptions[0];
  act('block', `Blocked for ${text}.`, { duration: value });
});
