import { ApiError, get, post } from './api.js';
import { byId, fill, setOptions, setShown, setText, showTexts } from './dom.js';
import { askForAmendment, forgetUnansweredGrant, showEntitlements } from './entitlements.js';
import { formatList, formatMoment, formatTime, plural } from './format.js';
import { showHistory } from './history.js';
import { Pacer } from './pacer.js';
import { showStandings } from './standings.js';

/** @import { ChangeReport } from '../../../accounts/support/desk.js' */
/** @import { Dossier } from '../../../accounts/support/dossier.js' */
/** @import { DashboardStatus as Status } from '../status.js' */

/** The client on show, and the last answer about it. The buttons act on this, and not on what is being typed. */
/** @type {{ client: string, answer: Dossier } | undefined} */
let shown;
/** A client that was looked up while the server was silent. */
let unanswered;
let rulesInForce = [];

/** Most answers take a moment, and those that search the store take a tenth of its time at most. */
const pacer = new Pacer(0, 10);

/** @param {Dossier['rules']} rules */
const keysIn = (rules) => formatList(rules.map(({ key }) => key));

/** @param {Dossier} report */
const blocksIn = ({ rules }) => JSON.stringify(rules.filter(({ blocked }) => blocked).map(({ rule }) => rule));

const isSilence = (answer) => answer instanceof Error && !(answer instanceof ApiError);

const announceChange = () => document.dispatchEvent(new Event('clientchange'));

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
  for (const id of ['client-scope', 'rosters-scope']) setText(byId(id), `From ${source}`);
  if (!pacer.isDue) return;
  if (unanswered !== undefined) return lookUp(unanswered);
  if (!shown) return;
  const { client, answer: earlier } = shown;
  const answer = await pacer.ask(() => get('client', { client }));
  // If the server is silent, the page says so elsewhere.
  if (!answer || isSilence(answer)) return;
  show(client, answer);
  if (answer instanceof Error || blocksIn(answer) === blocksIn(earlier)) return;
  // What an action said is out of date once its block has ended.
  say('');
  announceChange();
}

async function lookUp(client) {
  const answer = await pacer.ask(() => get('client', { client }));
  if (!answer) return;
  unanswered = isSilence(answer) ? client : undefined;
  if (client !== shown?.client) byId('action-rule').value = '';
  say('');
  show(client, answer);
}

/** @param {string} client @param {Dossier | Error} answer */
function show(client, answer) {
  shown = answer instanceof Error ? undefined : { client, answer };
  setShown('.if-found', Boolean(shown));
  byId('client-hint').hidden = true;
  if (answer instanceof Error) return say(answer.message, 'refused');
  const names = showStandings(answer, rulesInForce);
  setText(byId('client-heading'), keysIn(answer.rules) || client);
  byId('client-summary').className =
    `verdict ${answer.isRefused ? 'refused' : answer.isRefused === false ? 'good' : ''}`;
  setText(byId('client-summary'), answer.summary);
  setOptions(byId('action-rule'), names.length > 1 ? `All ${names.length} rules` : 'Its one rule', names);
  showTexts(byId('client-warnings'), answer.warnings);
  showEntitlements(answer, askToAct);
  showHistory(answer.history);
}

function say(message, tone = '') {
  byId('client-message').className = `banner ${tone}`;
  setText(byId('client-message'), message);
}

/** What the buttons would act on now: the call, its standings, and the same in words. */
function selection() {
  const { client, answer } = /** @type {NonNullable<typeof shown>} */ (shown);
  const rule = byId('action-rule').value || undefined;
  const rules = answer.rules.filter((each) => !rule || each.rule === rule);
  const names = [...new Set(rules.map((each) => each.rule))];
  const scope = names.length === 1 ? names[0] : `all ${plural(names.length, 'rule')}`;
  return {
    call: { client, rule },
    answer,
    rules,
    words: rules.length > 0 ? `${keysIn(rules)} under ${scope}` : client,
  };
}

async function act(action, call) {
  const client = shown?.client ?? call.client;
  say('Waiting for the server');
  const outcome = await pacer.ask(async () => {
    /** @type {ChangeReport | Error} */
    const result = await post(`client/${action}`, call).catch((error) => error);
    if (!(result instanceof Error)) forgetUnansweredGrant();
    announceChange();
    return { result, answer: await get('client', { client }).catch(() => undefined) };
  });
  if (!outcome || outcome instanceof Error) return;
  const { result, answer } = outcome;
  if (answer) show(client, answer);
  if (result instanceof ApiError) return say(result.message, 'refused');
  if (result instanceof Error) return say('The server did not answer, so it may or may not have done it.', 'refused');
  say(`${formatTime(Date.now())} ${result.message}`, result.hasEffect && !result.warnings.length ? 'good' : 'warning');
}

/** The dialog gives the focus back to the button that opened it. */
function askToAct(verb, question, action, call, warnings = []) {
  fill(document, { '#confirm-question': question, '#confirm-yes': verb });
  showTexts(byId('confirm-warnings'), [...warnings, ...(shown?.answer.warnings ?? [])]);
  byId('confirm-yes').onclick = () => act(action, call);
  byId('confirm').showModal();
}

byId('look-up').addEventListener('submit', (event) => {
  event.preventDefault();
  lookUp(byId('client-name').value);
});

byId('unblock').addEventListener('click', () => act('unblock', selection().call));

byId('reset').addEventListener('click', () => {
  const { call, words } = selection();
  askToAct('Reset', `Clear the counts and blocks of ${words}?`, 'reset', call);
});

byId('block').addEventListener('click', () => {
  const { call, answer, rules, words } = selection();
  const { value: duration, text, dataset } = byId('block-for').selectedOptions[0];
  const endsAt = answer.at + 60_000 * Number(dataset.minutes);
  // A key of several parts is blocked only if it was asked for whole.
  const reached = rules.filter(({ key }) => key === call.client || !key.includes(' '));
  const shortened = reached.flatMap(({ rule, block }) =>
    block && block.until > endsAt
      ? `This shortens its ${block.cause} under ${rule}, which lasts until ${formatMoment(block.until)}.`
      : [],
  );
  const terms = { ...call, duration, shorten: shortened.length > 0 };
  askToAct('Block', `Block ${words} for ${text}?`, 'block', terms, [...shortened, answer.blockWarning ?? []].flat());
});

for (const action of /** @type {const} */ (['grant', 'override']))
  byId(action).addEventListener('click', () => askForAmendment(action, selection().answer, act));
