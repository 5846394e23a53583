import { get, NO_ANSWER, post } from './api.js';
import { byId, fill, setLevel, setText } from './dom.js';

const BURST_SIZE = 30;
/** Slow enough for the eye to follow. */
const PAUSE_MS = 60;
const REFILL_POLL_MS = 200;
const QUOTA_POLL_MS = 1000;

const button = byId('burst');
const shots = Array.from({ length: BURST_SIZE }, () => byId('shots').appendChild(document.createElement('span')));
const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));
let isSending = false;

/** @param {import('../panel.js').DemoBucket} bucket */
function showBucket({ limit, remaining, description }) {
  fill(document, { '#tokens': String(remaining), '#capacity': `of ${limit} tokens`, '#bucket-terms': description });
  byId('tank').style.setProperty('--capacity', limit);
  setLevel(byId('tank'), remaining, limit);
}

setInterval(async () => {
  if (isSending || document.hidden) return;
  const bucket = await get('demo').catch(() => undefined);
  if (!bucket || isSending) return;
  showBucket(bucket);
  if (byId('burst-result').textContent === NO_ANSWER) setText(byId('burst-result'), '');
}, REFILL_POLL_MS);

async function sendBurst() {
  let admitted = 0;
  for (const shot of shots) shot.className = '';
  for (const shot of shots) {
    const { status, ...bucket } = await post('demo');
    if (status !== 429) admitted++;
    shot.className = status === 429 ? 'refused' : 'admitted';
    showBucket(bucket);
    await pause(PAUSE_MS);
  }
  return `${admitted} admitted, ${BURST_SIZE - admitted} got a 429`;
}

// Not `disabled`, which would take the keyboard's focus away.
button.addEventListener('click', async () => {
  if (isSending) return;
  isSending = true;
  button.ariaDisabled = 'true';
  setText(byId('burst-result'), '');
  setText(byId('burst-result'), await sendBurst().catch((error) => error.message));
  isSending = false;
  button.ariaDisabled = 'false';
});

byId('overload').addEventListener('click', async () => {
  const result = byId('burst-result');
  const flood = await post('demo/overload').catch((error) => error);
  if (flood instanceof Error) return setText(result, flood.message);
  const notice = `Flooding for ${flood.seconds} s. Watch the load, at the top.`;
  setText(result, notice);
  await pause(1000 * flood.seconds);
  if (result.textContent === notice) setText(result, 'The flood is over.');
});

let isStoreRunning = true;

async function showQuota() {
  const { limit, remaining, isRunning } = await get('demo/quota');
  isStoreRunning = isRunning;
  fill(document, {
    '#exports': String(remaining),
    '#exports-terms': `of ${limit} exports left today`,
    '#store-switch': isRunning ? 'Stop the store' : 'Start it again, empty',
    '#store-state': isRunning
      ? 'Use a few, then stop the store. It loses all its counts.'
      : 'The store is down. The gateway goes on from the last count that it saw.',
  });
}

const ignore = () => {};
setInterval(() => document.hidden || showQuota().catch(ignore), QUOTA_POLL_MS);
showQuota().catch(ignore);

byId('export').addEventListener('click', () => post('demo/quota').then(showQuota).catch(ignore));
byId('store-switch').addEventListener('click', () => {
  post(`demo/store/${isStoreRunning ? 'stop' : 'start'}`)
    .then(showQuota)
    .catch(ignore);
});
