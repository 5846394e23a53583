import { once } from 'node:events';
import { Agent, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { OTHER_CORE } from '../support/cores.js';
import { withCpu } from '../support/cpu.js';
import { freePort, scratchFile, startServe, startServer, untilListening, wrk } from '../support/processes.js';
import { ratioOf } from '../support/ratios.js';
import { interleave, median } from '../support/rounds.js';
import { overHttp } from '../support/servers.js';
import { rounded } from '../support/tables.js';

const EVENTS = 50;
const FIRST_EVENTS_TIMED = 300;
const USAGE = { prompt_tokens: 250, completion_tokens: 750 };
const CALL = { model: 'large-1', max_tokens: 2000, messages: [{ role: 'user', content: 'A question. '.repeat(85) }] };
const STREAMED = JSON.stringify({ ...CALL, stream: true });
const COSTS = { metered: { tokens: 'total' }, unmetered: 1 };
const FIRST_EVENT = 'first event, p50 ms';

const agent = new Agent({ keepAlive: true });

async function startGateway(provider, cost) {
  const port = await freePort();
  const rules = [{ name: 'api', cost, limits: { algorithm: 'fixed-window', limit: 1e12, window: '52w' } }];
  const program = startServe({ gateway: { listen: port, upstream: provider.url }, rules });
  await untilListening(port);
  return {
    url: `http://127.0.0.1:${port}/v1/chat/completions`,
    pid: program.child.pid,
    stop: () => program.stop('SIGTERM'),
  };
}

async function post(url, body) {
  const startedAt = performance.now();
  const call = request(url, { agent, method: 'POST', headers: { 'content-type': 'application/json' } }).end(body);
  const [response] = await once(call, 'response');
  await once(response, 'readable');
  const firstEventMs = performance.now() - startedAt;
  await text(response);
  return { firstEventMs, remaining: Number(response.headers['x-ratelimit-remaining']) };
}

async function timeFirstEvents({ url }) {
  const delays = [];
  while (delays.length < FIRST_EVENTS_TIMED) delays.push((await post(url, STREAMED)).firstEventMs);
  return { [FIRST_EVENT]: median(delays) };
}

function loadWith(body, connections) {
  const script = `wrk.method = "POST"\nwrk.headers["Content-Type"] = "application/json"\nwrk.body = [==[${body}]==]`;
  const args = ['-s', scratchFile('post.lua', script)];
  return async ({ url, pid }, seconds) => {
    const { refused, figures } = await withCpu({ pid }, () => wrk(url, { seconds, connections, args }));
    if (refused > 0) throw new Error(`The gateway refused ${refused} calls.`);
    return figures;
  };
}

/** A gateway that missed the usage would look faster than it is. */
async function checkCharges(url) {
  for (const body of [JSON.stringify(CALL), STREAMED]) {
    const charged = (await post(url, body)).remaining - (await post(url, body)).remaining;
    if (charged !== USAGE.prompt_tokens + USAGE.completion_tokens) throw new Error(`A call was charged ${charged}.`);
  }
}

const ofRate = (figures) => ({ ratios: ratioOf(figures, 'metered', 'unmetered') });

export async function* run({ rounds, wants, ...timing }) {
  const { seconds, warmUpSeconds } = overHttp(timing);
  const rows = [
    { work: 'Metering, 4 KB answers', measure: loadWith(JSON.stringify(CALL), 64), summarise: ofRate },
    { work: `Metering, 200 parallel streams of ${EVENTS} events`, measure: loadWith(STREAMED, 200), summarise: ofRate },
    {
      work: 'Metering, the first event',
      measure: timeFirstEvents,
      summarise: ({ metered, unmetered }) => ({
        result: `${rounded(metered[FIRST_EVENT] - unmetered[FIRST_EVENT])} ms later`,
      }),
    },
  ].filter(({ work }) => wants(work));
  if (rows.length === 0) return;
  const provider = await startServer('provider.js', { events: EVENTS, usage: USAGE }, OTHER_CORE);
  const names = Object.keys(COSTS);
  const gateways = {};
  for (const name of names) gateways[name] = await startGateway(provider, COSTS[name]);
  await checkCharges(gateways.metered.url);
  for (const { work, measure, summarise } of rows) {
    for (const name of names) await measure(gateways[name], warmUpSeconds);
    const figures = await interleave(names, rounds, (name) => measure(gateways[name], seconds));
    yield { work, ...summarise(figures), figures };
  }
  agent.destroy();
  await Promise.all([provider.stop(), ...names.map((name) => gateways[name].stop())]);
}
