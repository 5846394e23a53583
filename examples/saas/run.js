// node examples/saas/run.js
import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { EventEmitter, on } from 'node:events';
import { createServer } from 'node:http';
import { setTimeout as pause } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { Webhook } from 'standardwebhooks';
import { freePort, listen, Processes, SLUICEGATE } from '../processes.js';
import { createApp } from './app.js';
import { playLastMonth } from './last-month.js';

const RULES = fileURLToPath(new URL('rules.yaml', import.meta.url));
const urlAt = (port) => `http://127.0.0.1:${port}`;

const gateways = [];
const lookupToken = randomBytes(32).toString('hex');
const [hookSecret, paymentSecret] = [1, 2].map(() => `whsec_${randomBytes(32).toString('base64')}`);
const mailer = new EventEmitter();
const inbox = on(mailer, 'email', { signal: AbortSignal.timeout(120_000) });
const sendEmail = (to, text) => mailer.emit('email', `  Email to ${to}: ${text}`);
const app = createServer(createApp({ gateways, lookupToken, hookSecret, paymentSecret, sendEmail }));
const processes = new Processes();

let turn = 0;
let key;

/** Takes the gateways in turn, as a load balancer would. */
async function call(method, path, body) {
  const headers = { 'content-type': 'application/json', ...(key && { 'x-api-key': key }) };
  const response = await fetch(gateways[turn++ % 2].url + path, { method, headers, body: JSON.stringify(body) });
  return { status: response.status, body: await response.json() };
}

async function useApi(times, expectedEmails = 0) {
  const statuses = {};
  for (let i = 0; i < times; i++) {
    const { status } = await call('GET', '/v1/forecast');
    statuses[status] = (statuses[status] ?? 0) + 1;
  }
  console.log(`${times} calls:`, statuses);
  for (let i = 0; i < expectedEmails; i++) console.log((await inbox.next()).value[0]);
}

async function showUsage() {
  const [{ used, limit, credit, resetAt }] = (await call('GET', '/account/usage')).body;
  console.log(
    `Ada sees: ${used} of ${limit} calls used, and ${credit} in credit, until ${new Date(resetAt).toDateString()}.\n`,
  );
}

/** Plays the payment provider. */
async function sendPayment(appUrl, event) {
  const [body, now] = [JSON.stringify(event), new Date()];
  const headers = {
    'content-type': 'application/json',
    'webhook-id': event.id,
    'webhook-timestamp': `${Math.floor(now / 1000)}`,
    'webhook-signature': new Webhook(paymentSecret).sign(event.id, now, body),
  };
  return (await fetch(`${appUrl}/internal/payments`, { method: 'POST', headers, body })).json();
}

function runCommand(settings, command, ...args) {
  console.log(`$ sluicegate ${command} examples/saas/rules.yaml ${args.join(' ')}`);
  const env = { ...process.env, ...settings };
  console.log(
    execFileSync(process.execPath, [SLUICEGATE, command, RULES, ...args], { env, encoding: 'utf8', stdio: 'pipe' }),
  );
}

try {
  const settings = {
    REDIS_URL: await processes.redis(),
    APP_URL: urlAt(await listen(app)),
    LOOKUP_TOKEN: lookupToken,
    HOOK_SECRET: hookSecret,
  };
  await playLastMonth(settings.REDIS_URL);
  while (gateways.length < 2) {
    const ports = { GATEWAY_PORT: await freePort(), SERVICE_PORT: await freePort() };
    const admin = await processes.sluicegate(RULES, { ...settings, ...ports });
    gateways.push({ url: urlAt(ports.GATEWAY_PORT), service: urlAt(ports.SERVICE_PORT), admin: urlAt(admin) });
  }

  console.log(`Without a key: ${(await call('GET', '/v1/forecast')).status}\n`);
  ({ key } = (await call('POST', '/signup', { email: 'ada@example.com' })).body);
  console.log('Ada signs up, on the free plan.');
  await useApi(8, 1);
  await useApi(4, 1);
  await showUsage();

  await call('POST', '/account/upgrade');
  console.log('Ada upgrades. Nothing is reloaded.');
  await useApi(30, 1);
  await showUsage();
  await useApi(20, 1);
  await showUsage();

  console.log('Ada buys 20 credits. The webhook arrives twice, and reaches both gateways.');
  const payment = { id: 'payment-1', customer: 'customer-1', credits: 20 };
  const answers = await Promise.all([1, 2].map(() => sendPayment(settings.APP_URL, payment)));
  console.log(`Times credited: ${answers.filter(({ credited }) => credited).length}`);
  await showUsage();
  await useApi(25);

  console.log('\nSupport gives her 10 more, for a day.');
  runCommand(settings, 'client', 'customer-1', 'grant', '10', '--id', 'ticket-7', '--for', '24h');
  // A gateway remembers a refusal for a second.
  await pause(1000);
  await useApi(4);
  await showUsage();

  runCommand(settings, 'client', 'customer-1');
  console.log("Last month's bill:");
  runCommand(settings, 'usage', '--period', 'previous', '--csv');
} finally {
  await processes.stop();
  app.close();
}
