import { Agent, get } from 'node:http';
import { setTimeout as pause } from 'node:timers/promises';
import { OTHER_CORE } from '../support/cores.js';
import { freePort, startServe, startServer, untilListening } from '../support/processes.js';
import { rounded } from '../support/tables.js';

const WORK = 'Overload, through the gateway';
const WORK_MS = 40;
const PHASE_WORKERS = [16, 8];
const PHASE_SECONDS = 11;
const SETTLING_SECONDS = 5;
const GIVE_UP_MS = 2000;
const CLIENTS = [{ id: 'greedy', perSecond: 1000 }, ...[1, 2, 3, 4].map((n) => ({ id: `modest-${n}`, perSecond: 25 }))];

const ADAPTIVE = 'adaptive, with share';
const waiting = { name: 'backend', by: 'global', action: 'delay', maxWait: '500ms' };
// A few more than the workers, so that none stands idle while an answer travels.
const fixed = { ...waiting, limits: { algorithm: 'concurrency', limit: 20 } };
const RULES = {
  [ADAPTIVE]: [{ ...waiting, limits: { algorithm: 'adaptive-concurrency' }, share: { by: 'client' } }],
  'fixed at 20, with share': [{ ...fixed, share: { by: 'client' } }],
  'fixed at 20': [fixed],
  'no limiter': [],
};

async function startGateway(upstream, rules) {
  const port = await freePort();
  const settings = {
    gateway: { listen: port, upstream },
    trustedProxies: 'loopback',
    clients: { idHeader: 'X-Client' },
  };
  const gateway = startServe({ ...settings, rules });
  await untilListening(port);
  return { port, stop: () => gateway.stop('SIGKILL') };
}

/**
 * Sends on a schedule, whatever comes back, and times each request from when it was due.
 * Gives, for each second, the useful answers that came in it, and what became of the modest requests due in it.
 */
async function offerLoad(port, server) {
  const agent = new Agent({ keepAlive: true });
  const seconds = PHASE_WORKERS.flatMap((workers) =>
    Array.from({ length: PHASE_SECONDS }, () => ({
      capacity: (1000 * workers) / WORK_MS,
      useful: 0,
      modest: 0,
      prompt: 0,
    })),
  );
  const startedAt = performance.now();
  const send = (id, dueMs) => {
    const second = seconds[Math.floor(dueMs / 1000)];
    if (id !== 'greedy') second.modest++;
    const request = get({ host: '127.0.0.1', port, agent, headers: { 'x-client': id } }, (response) => {
      const tookMs = response.statusCode === 200 ? performance.now() - startedAt - dueMs : Infinity;
      const answeredIn = seconds[Math.floor((dueMs + tookMs) / 1000)];
      if (tookMs <= 1000 && answeredIn) answeredIn.useful++;
      if (tookMs <= 250 && id !== 'greedy') second.prompt++;
      clearTimeout(timer);
      response.resume();
    }).on('error', () => {});
    const timer = setTimeout(() => request.destroy(), GIVE_UP_MS);
  };
  const changes = PHASE_WORKERS.map(async (workers, i) => {
    await pause(1000 * PHASE_SECONDS * i);
    await fetch(`${server.url}/workers/${workers}`);
  });
  const sending = CLIENTS.map(async ({ id, perSecond }) => {
    const gap = () => (-1000 * Math.log(1 - Math.random())) / perSecond;
    for (let dueMs = gap(); dueMs < 1000 * seconds.length; dueMs += gap()) {
      const earlyMs = dueMs - (performance.now() - startedAt);
      if (earlyMs > 0) await pause(earlyMs);
      send(id, dueMs);
    }
  });
  await Promise.all([...changes, ...sending]);
  await pause(1000);
  agent.destroy();
  return seconds;
}

function sharesOf(seconds) {
  const total = (name) => seconds.reduce((sum, second) => sum + second[name], 0);
  return { useful: (100 * total('useful')) / total('capacity'), prompt: (100 * total('prompt')) / total('modest') };
}

const settledPhases = (seconds) =>
  PHASE_WORKERS.map((workers, i) => ({
    workers,
    ...sharesOf(seconds.slice(i * PHASE_SECONDS + SETTLING_SECONDS, (i + 1) * PHASE_SECONDS)),
  }));

export async function* run({ wants, chosen }) {
  if (!wants(WORK)) return;
  const [figures, series, result] = [{}, {}, []];
  for (const name of chosen(Object.keys(RULES))) {
    const server = await startServer('overload.js', { workers: PHASE_WORKERS[0] }, OTHER_CORE);
    const gateway = await startGateway(server.url, RULES[name]);
    series[name] = await offerLoad(gateway.port, server);
    await Promise.all([gateway.stop(), server.stop()]);
    figures[name] = {};
    for (const { workers, useful, prompt } of settledPhases(series[name])) {
      figures[name][`${workers} workers: % of capacity within 1 s`] = useful;
      figures[name][`${workers} workers: % of modest within 250 ms`] = prompt;
      if (name !== ADAPTIVE) continue;
      result.push(
        `${workers} workers: ${rounded(useful)}% of capacity answers within 1 s`,
        `${workers} workers: ${rounded(prompt)}% of modest clients' requests succeed within 250 ms`,
      );
    }
  }
  yield { work: WORK, result, figures, series };
}
