import { ApiError, get, post } from './api.js';
import { byId, fill, setOptions, setShown, setText, showTexts } from './dom.js';
import { formatList, formatTime, plural } from './format.js';
import { showStandings } from './standings.js';

/** @import { AccountReport, ChangeReport } from '../clients.js' */
/** @import { DashboardStatus as Status } from '../status.js' */

/** The client on show, and the last answer about it. The buttons act on this, and not on what is being typed. */
/** @type {{ client: string, answer: AccountReport } | undefined} */
let shown;
/** Counts questions, so that a slow answer does not replace a later one. */
let questions = 0;
let isAsking = false;
let rulesInForce = [];

/** @param {AccountReport['rules']} rules */
const keysIn = (rules) => formatList(rules.map(({ key }) => key));
/** @param {AccountReport} report */
const blocksIn = ({ rules }) => JSON.stringify(rules.filter(({ blocked }) => blocked).map(({ rule }) => rule));

export async function chooseClient(client) {
  byId('client-name').value = client;
  await lookUp(client);
  byId(shown ? 'client-heading' : 'client-name').focus({ preventScroll: true });
  byId('client').scrollIntoView({ block: 'nearest' });
}

/** Keeps the client on show up to date. @param {Status} status */
export async function refreshClient({ store, rules }) {
  rulesInForce = rules;
  const source = store.kind === 'memory' ? 'the memory of this instance' : 'the store, for every instance';
  setText(byId('client-scope'), `From ${source}`);
  if (!shown || isAsking) return;
  const [question, { client, answer: earlier }] = [questions, shown];
  const answer = await get('client', { client }).catch((error) => error);
  // If the server is silent, the page says so elsewhere.
  if (question !== questions || (answer instanceof Error && !(answer instanceof ApiError))) return;
  show(client, answer);
  // What an action said is out of date once its block has ended.
  if (shown && blocksIn(answer) !== blocksIn(earlier)) say('');
}

async function lookUp(client) {
  const question = ++questions;
  isAsking = true;
  const answer = await get('client', { client }).catch((error) => error);
  if (question !== questions) return;
  isAsking = false;
  if (client !== shown?.client) byId('action-rule').value = '';
  say('');
  show(client, answer);
}

/** @param {string} client @param {AccountReport | Error} answer */
function show(client, answer) {
  shown = answer instanceof Error ? undefined : { client, answer };
  setShown('.if-found', Boolean(shown));
  byId('client-hint').hidden = true;
  if (answer instanceof Error) return say(answer.message, 'refused');
  const names = showStandings(answer, rulesInForce);
  setText(byId('client-heading'), keysIn(answer.rules));
  setOptions(byId('action-rule'), names.length > 1 ? `All ${names.length} rules` : 'Its one rule', names);
  showTexts(byId('client-warnings'), answer.warnings);
}

function say(message, tone = '') {
  byId('client-message').className = `banner ${tone}`;
  setText(byId('client-message'), message);
}

/** What the buttons would act on now: the call, and the same in words. */
function selection() {
  const { client, answer } = /** @type {NonNullable<typeof shown>} */ (shown);
  const rule = byId('action-rule').value || undefined;
  const rules = answer.rules.filter((each) => !rule || each.rule === rule);
  const names = [...new Set(rules.map((each) => each.rule))];
  const scope = names.length === 1 ? names[0] : `all ${plural(names.length, 'rule')}`;
  return { call: { client, rule }, words: `${keysIn(rules)} under ${scope}` };
}

async function act(action, call) {
  const question = ++questions;
  isAsking = true;
  say('Waiting for the server');
  /** @type {ChangeReport | Error} */
  const result = await post(`client/${action}`, call).catch((error) => error);
  const answer = await get('client', { client: call.client }).catch(() => undefined);
  if (question !== questions) return;
  isAsking = false;
  if (answer) show(call.client, answer);
  if (result instanceof ApiError) return say(result.message, 'refused');
  if (result instanceof Error) return say('The server did not answer, so it may or may not have done it.', 'refused');
  say(`${formatTime(Date.now())} ${result.message}`, result.hasEffect && !result.warnings.length ? 'good' : 'warning');
}

/** The dialog gives the focus back to the button that opened it. */
function askFirst(verb, question, onYes) {
  fill(document, { '#confirm-question': question, '#confirm-yes': verb });
  showTexts(byId('confirm-warnings'), shown?.answer.warnings ?? []);
  byId('confirm-yes').onclick = onYes;
  byId('confirm').showModal();
}

byId('look-up').addEventListener('submit', (event) => {
  event.preventDefault();
  lookUp(byId('client-name').value);
});
byId('unblock').addEventListener('click', () => act('unblock', selection().call));
byId('reset').addEventListener('click', () => {
  const { call, words } = selection();
  askFirst('Reset', `Clear the counts and blocks of ${words}?`, () => act('reset', call));
});
byId('block').addEventListener('click', () => {
  const { call, words } = selection();
  const { value: duration, text } = byId('block-for').selectedOptions[0];
  askFirst('Block', `Block ${words} for ${text}?`, () => act('block', { ...call, duration }));
});
