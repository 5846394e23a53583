import { setCurrency } from './amounts.js';
import { ApiError, forgetToken, get, savedToken, saveToken } from './api.js';
import { refreshClient } from './client.js';
import { byId, setText } from './dom.js';
import { showHealth, showSilence } from './health.js';
import { showRosters } from './rosters.js';
import { showRules } from './rules.js';
import { showTraffic } from './traffic.js';

/** @import { DashboardStatus as Status } from '../status.js' */

const REFRESH_MS = 1000;
/** An answer costs the server time for each rule, so a page with hundreds of them asks less often. */
const REFRESH_MS_PER_RULE = 10;
/** Once an answer is this late, the page no longer claims to be live. */
const PATIENCE_MS = 1500;

let timer;
/** Counts questions, so that a slow answer does not replace a later one. */
let questions = 0;
let answeredAt;

function showConnection(text, tone) {
  setText(byId('connection'), text);
  byId('connection').className = `pill ${tone}`;
  byId('dashboard').classList.toggle('stale', tone !== 'good');
}

/** @param {Status} status */
function show(status) {
  answeredAt = Date.now();
  byId('sign-in').hidden = true;
  byId('dashboard').hidden = false;
  byId('sign-out').hidden = !savedToken();
  showConnection('Live', 'good');
  setCurrency(status.currency);
  showHealth(status);
  showTraffic(status);
  showRules(status);
  showRosters(status);
  refreshClient(status);
}

function showNoAnswer() {
  showConnection('No answer, retrying', 'refused');
  if (answeredAt) showSilence(answeredAt);
}

function askForToken() {
  for (const id of ['dashboard', 'sign-out']) byId(id).hidden = true;
  byId('sign-in').hidden = false;
  for (const id of ['confirm', 'amend']) byId(id).close();
  showConnection('Signed out', '');
  setText(byId('token-error'), savedToken() ? 'That is not the token.' : '');
  byId('token').select();
  byId('token').focus();
}

async function refresh() {
  const question = ++questions;
  clearTimeout(timer);
  if (document.hidden) return showConnection('Paused', '');
  timer = setTimeout(showNoAnswer, PATIENCE_MS);
  const status = await get('dashboard', { rule: byId('shown-rule').value }).catch((error) => error);
  if (question !== questions) return;
  clearTimeout(timer);
  if (status instanceof ApiError && status.status === 401) return askForToken();
  timer = setTimeout(refresh, Math.max(REFRESH_MS, byId('rules').children.length * REFRESH_MS_PER_RULE));
  if (status instanceof Error) showNoAnswer();
  else show(status);
}

byId('sign-in').addEventListener('submit', (event) => {
  event.preventDefault();
  saveToken(byId('token').value);
  refresh();
});
byId('sign-out').addEventListener('click', () => {
  forgetToken();
  // So that nothing that was shown stays in the page.
  location.reload();
});
byId('chart-choices').addEventListener('change', refresh);
document.addEventListener('visibilitychange', refresh);
refresh();
