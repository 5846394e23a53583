// A client's grants and overrides, and the form that makes them.
import { amountIn, formatAmount, stepOf, unitName, withUnit } from './amounts.js';
import { byId, fill, setChoices, setText, showRows, showTexts } from './dom.js';
import { formatMoment } from './format.js';

/** @import { Dossier } from '../../../accounts/support/dossier.js' */
/** @typedef {(action: string, call: object) => void} Act */

const WORDS = {
  grant: { title: 'Grant credit to', verb: 'Grant', amount: 'Credit', field: 'units' },
  override: { title: 'Override a limit of', verb: 'Override', amount: 'New limit', field: 'limit' },
};

const callOn = ({ key, rule, name }) => ({ client: key, rule, name });
const ending = (time) => (time === undefined ? 'no end' : `until ${formatMoment(time)}`);

/**
 * @param {Dossier} report
 * @param {(verb: string, question: string, action: string, call: object) => void} askToAct
 */
export function showEntitlements({ grants, overrides, holdings }, askToAct) {
  byId('grant').hidden = !holdings.some(({ takesGrants }) => takesGrants);
  byId('override').hidden = holdings.length === 0;
  const ofOverrides = overrides.map((each) => ({
    ...each,
    id: '',
    text: `Limit of ${withUnit(each.limit, each.unit)}`,
    note: ending(each.until),
    verb: 'Lift',
    act: () =>
      askToAct('Lift', `Lift the override of ${each.key} under ${each.rule}?`, 'override', {
        ...callOn(each),
        limit: null,
      }),
  }));
  const ofGrants = grants
    .toSorted((a, b) => Math.sign(b.left) - Math.sign(a.left))
    .map((each) => ({
      ...each,
      text: `${formatAmount(each.left, each.unit)} left of a grant of ${withUnit(each.units, each.unit)}`,
      note:
        each.left > 0 ? ending(each.expiresAt) : each.revoked > 0 ? 'revoked' : each.expired > 0 ? 'expired' : 'spent',
      verb: each.left > 0 ? 'Revoke' : '',
      act: () =>
        askToAct('Revoke', `Take back ${withUnit(each.left, each.unit)} from ${each.key}?`, 'revoke', {
          ...callOn(each),
          id: each.id,
        }),
    }));
  const showItem = (row, { rule, name, text, note, verb, act }) => {
    fill(row, { strong: text, '.muted': `${rule} · ${name} · ${note}`, button: verb });
    Object.assign(row.querySelector('button'), { hidden: !verb, onclick: act });
  };
  showRows(
    byId('entitlements'),
    'entitlement-row',
    [...ofOverrides, ...ofGrants],
    ({ rule, key, name, id }) => [rule, key, name, id],
    showItem,
  );
}

/** A form that is sent again after a lost answer must name the same grant. */
let unansweredGrant = { terms: '', id: '' };

export function forgetUnansweredGrant() {
  unansweredGrant = { terms: '', id: '' };
}

function grantIdFor(call) {
  const terms = JSON.stringify(call);
  if (unansweredGrant.terms !== terms)
    unansweredGrant = { terms, id: `dashboard-${crypto.getRandomValues(new BigUint64Array(1))[0]?.toString(36)}` };
  return unansweredGrant.id;
}

/** @param {'grant' | 'override'} action @param {Dossier} report @param {Act} act */
export function askForAmendment(action, { holdings, warnings }, act) {
  const { title, verb, amount, field } = WORDS[action];
  const able = holdings.filter(({ takesGrants }) => takesGrants || action === 'override');
  const choices = able.toSorted((a, b) => Number(b.takesGrants) - Number(a.takesGrants));
  const hasSeveralKeys = choices.some(({ key }) => key !== choices[0]?.key);
  const [form, limits, input] = [byId('amend-form'), byId('amend-limit'), byId('amend-amount')];
  const chosen = () => /** @type {(typeof choices)[number]} */ (choices[limits.selectedIndex]);
  setChoices(
    limits,
    choices.map(({ rule, key, name }) => [
      JSON.stringify([rule, key, name]),
      `${rule} · ${name}${hasSeveralKeys ? ` · ${key}` : ''}`,
    ]),
  );
  form.reset();
  limits.onchange = () => {
    const { key, unit } = chosen();
    fill(form, { h2: `${title} ${key}`, '#amend-label': `${amount}, in ${unitName(unit)}` });
    Object.assign(input, { step: stepOf(unit), min: action === 'grant' ? stepOf(unit) : '0' });
  };
  limits.onchange();
  setText(byId('amend-yes'), verb);
  showTexts(byId('amend-warnings'), warnings);
  form.onsubmit = () => {
    const call = {
      ...callOn(chosen()),
      [field]: amountIn(input, chosen().unit),
      for: byId('amend-for').value || undefined,
    };
    act(action, action === 'grant' ? { ...call, id: grantIdFor(call) } : call);
  };
  byId('amend').showModal();
  input.focus();
}

byId('amend-cancel').addEventListener('click', () => byId('amend').close());
