import { request as httpRequest } from 'node:http';
import { json } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { accountOf } from '../../src/accounts/account.js';
import { listen } from '../support/listen.js';
import { START } from '../support/rules.js';
import { startServer } from '../support/server.js';

/** An API that echoes a request's headers. `X-Status` chooses the status, and `X-Hold` waits for `held`. */
export async function startApi() {
  const [seen, held] = [[], []];
  const url = await listen((request, response) => {
    seen.push(request.url);
    const answer = () =>
      response.writeHead(Number(request.headers['x-status'] ?? 200)).end(JSON.stringify(request.headers));
    if (request.headers['x-hold']) held.push(answer);
    else answer();
  });
  return { url, seen, held };
}

/** Unlike `fetch`, it sends any header and leaves the path alone. */
export function send(url, path = '/', { method = 'GET', signal = undefined, ...headers } = {}) {
  return new Promise((resolve, reject) => {
    const onResponse = async (response) =>
      resolve({ status: response.statusCode, headers: response.headers, body: await json(response) });
    httpRequest(url, { path, method, headers, signal, agent: false }, onResponse).on('error', reject).end();
  });
}

/** Sends to each URL in turn. */
export function balancer(urls) {
  let turn = 0;
  const call = (path?, options?) => send(urls[turn++ % urls.length], path, options);
  /** How many of so many parallel requests got each status. */
  async function tally(count, path?, options?) {
    const counts = {};
    for (const { status } of await Promise.all(Array.from({ length: count }, () => call(path, options)))) {
      counts[status] = (counts[status] ?? 0) + 1;
    }
    return counts;
  }
  return { call, tally };
}

let fleets = 0;

/** Two gateways that share only Redis and a clock. */
export async function startFleet(redisUrl, rules, { storeTimeout = '20s' } = {}) {
  const api = await startApi();
  const time = { now: START };
  const prefix = `fleet${++fleets}:`;
  const fileOf = (text) => `
store: { url: "${redisUrl}", prefix: "${prefix}" }
storeTimeout: ${storeTimeout}
gateway: { listen: 0, upstream: "${api.url}", accessLog: stdout }
${text}`;
  const clock = () => time.now;
  const gateways = [await startServer(fileOf(rules), { clock }), await startServer(fileOf(rules), { clock })];
  onTestFinished(() => Promise.all(gateways.map((gateway) => gateway.stop())));
  const outcomes = [];
  for (const { runtime } of gateways)
    runtime.onOutcome(({ rule }, outcome) => outcomes.push(`${rule.name} ${outcome}`));
  const ruleSet = () => gateways[0].runtime.rules;
  return {
    ...balancer(gateways.map((gateway) => gateway.url())),
    api,
    time,
    gateways,
    outcomes,
    ruleSet,
    rewrite: (text) => Promise.all(gateways.map((gateway) => gateway.rewrite(fileOf(text)))),
    /** What Redis has left for this machine's address under the first rule. */
    remaining: async () =>
      (await ruleSet().engine.peek(accountOf(ruleSet(), '127.0.0.1').counts.slice(0, 1))).remaining,
  };
}
