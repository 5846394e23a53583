import { ApiError, get, savedToken, saveToken } from './api.js';
import { showTimeline } from './chart.js';
import { refreshClient, showRankings } from './clients.js';
import { watchBucket } from './demo.js';
import { byId, setText } from './dom.js';
import { showRules } from './rules.js';
import { showSummary } from './summary.js';

const REFRESH_MS = 1000;
/** An answer costs the server time for each rule, so a page with hundreds of them asks less often. */
const REFRESH_MS_PER_RULE = 10;

let timer;

function showConnection(text, tone) {
  setText(byId('connection'), text);
  byId('connection').className = `pill ${tone}`;
  byId('dashboard').classList.toggle('stale', tone !== 'good');
}

function show(status) {
  byId('sign-in').hidden = true;
  byId('dashboard').hidden = false;
  showConnection('Live', 'good');
  if (status.isDemo) watchBucket();
  showSummary(status);
  showTimeline(status.timeline);
  showRankings(status);
  showRules(status);
  refreshClient();
}

function askForToken() {
  byId('dashboard').hidden = true;
  byId('sign-in').hidden = false;
  showConnection('Signed out', '');
  setText(byId('token-error'), savedToken() ? 'That is not the token.' : '');
  byId('token').select();
  byId('token').focus();
}

async function refresh() {
  try {
    if (!document.hidden) show(await get('dashboard', { rule: byId('shown-rule').value }));
  } catch (error) {
    if (error instanceof ApiError && error.status === 401) return askForToken();
    console.error(error);
    showConnection('No answer, retrying', 'refused');
  }
  clearTimeout(timer);
  timer = setTimeout(refresh, Math.max(REFRESH_MS, byId('rules').children.length * REFRESH_MS_PER_RULE));
}

byId('sign-in').addEventListener('submit', (event) => {
  event.preventDefault();
  // No token holds anything but ASCII, and `fetch` would throw on what a header cannot carry.
  saveToken(
    byId('token')
      .value.trim()
      .replace(/[^!-~]/g, '?'),
  );
  refresh();
});
byId('chart-choices').addEventListener('change', refresh);
refresh();
