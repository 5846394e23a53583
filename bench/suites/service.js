import { builtRelease, RELEASE } from '../../scripts/release.js';
import { startContender } from '../support/contenders.js';
import { OTHER_CORE } from '../support/cores.js';
import { withCpu } from '../support/cpu.js';
import { checkCharges, QUOTA, sumOver } from '../support/limits.js';
import {
  freePort,
  scratchFile,
  startRedis,
  startServe,
  startServer,
  untilListening,
  wrk,
} from '../support/processes.js';
import { ratioOf, SPEED } from '../support/ratios.js';
import { interleave } from '../support/rounds.js';
import { overHttp } from '../support/servers.js';
import { rounded } from '../support/tables.js';

const CONNECTIONS = 64;
/** With fewer calls in flight, the service waits for its client and for Redis part of the time. */
const PEAK = { inFlight: 256 };
const STEADY = { perSecond: 5000, lateAfterMs: 20 };
const [OURS, BARE, RELEASED] = ['Sluicegate', 'bare node:http', `release ${RELEASE}`];
const ADDRESSES = Array.from({ length: 10_000 }, (_, i) => `10.0.${i >> 8}.${i & 255}`);

/** Arguments for wrk that send, for each address in turn, the request that the Lua expression makes. */
function eachAddress(name, request) {
  const script = `local requests, sent = {}, 0
    function init()
      for i, address in ipairs({ "${ADDRESSES.join('", "')}" }) do requests[i] = ${request} end
    end
    function request()
      sent = sent + 1
      return requests[sent % #requests + 1]
    end`;
  return ['--script', scratchFile(`${name}.lua`, script)];
}

const AUTH = eachAddress(
  'auth',
  `wrk.format("GET", "/v1/auth", { ["X-Forwarded-For"] = address, ["X-Forwarded-Method"] = "GET",
    ["X-Forwarded-Host"] = "example.com", ["X-Forwarded-Uri"] = "/api/items" })`,
);
const CHECK = eachAddress('check', `wrk.format("POST", "/v1/check", {}, '{"rule":"api","key":"' .. address .. '"}')`);

/** The package that is built in `folder`, on a Redis of its own. */
async function startService(folder) {
  const redis = await startRedis();
  const [listen, grpc] = [await freePort(), await freePort()];
  const limit = { unit: 'year', requests_per_unit: QUOTA };
  const envoy = scratchFile(
    'envoy.yaml',
    JSON.stringify({ domain: 'bench', descriptors: [{ key: 'ip', rate_limit: limit }] }),
  );
  const rules = {
    store: redis.url,
    // Nothing may be decided without Redis.
    storeTimeout: '5s',
    onStoreFailure: 'deny',
    service: { listen, grpc, envoy },
    trustedProxies: '127.0.0.1',
    rules: [
      { name: 'api', match: { path: '/api/**' }, limits: { algorithm: 'fixed-window', limit: QUOTA, window: '365d' } },
    ],
  };
  const service = startServe(rules, folder);
  await Promise.all([listen, grpc].map(untilListening));
  return {
    url: `http://127.0.0.1:${listen}`,
    grpcUrl: `http://127.0.0.1:${grpc}`,
    pid: service.child.pid,
    storePids: [redis.child.pid],
    stop: () => Promise.all([service.stop(), redis.stop()]),
  };
}

/** The units that Redis holds for all addresses, under the rule and under the Envoy descriptor. */
function chargesIn({ url }) {
  const post = async (path, body) => (await fetch(url + path, { method: 'POST', body: JSON.stringify(body) })).json();
  const lists = Array.from({ length: ADDRESSES.length / 100 }, (_, i) => ADDRESSES.slice(i * 100, i * 100 + 100));
  return sumOver(lists, async (list) => {
    const { limits } = await post(
      '/v1/peek',
      list.map((key) => ({ rule: 'api', key })),
    );
    const descriptors = list.map((value) => ({ entries: [{ key: 'ip', value }], hitsAddend: 0 }));
    const { statuses } = await post('/json', { domain: 'bench', descriptors });
    return [...limits, ...statuses].reduce((sum, own) => sum + QUOTA - (own.remaining ?? own.limitRemaining), 0);
  });
}

const httpLoad = (url, args) => async (seconds) => {
  const { calls, refused, figures } = await wrk(url, { seconds, connections: CONNECTIONS, args });
  if (refused > 0) throw new Error(`${url} refused ${refused} of ${calls} requests.`);
  // wrk does not count the requests that are under way when it stops.
  return { calls, unanswered: CONNECTIONS, figures };
};

/** The contenders' medians. Each has a `load(seconds)`, and its `service` must have charged for the calls of that. */
async function compare(contenders, { rounds, seconds, warmUpSeconds }) {
  const names = Object.keys(contenders);
  const tallies = {};
  for (const name of names) {
    const { service } = contenders[name];
    tallies[name] = { before: service && (await chargesIn(service)), sent: 0, unanswered: 0 };
  }
  async function measure(name, seconds) {
    const { service, pid = service.pid, load } = contenders[name];
    const {
      calls,
      unanswered = 0,
      figures,
    } = await withCpu({ pid, storePids: service?.storePids }, () => load(seconds));
    tallies[name].sent += calls + unanswered;
    tallies[name].unanswered += unanswered;
    return figures;
  }
  for (const name of names) await measure(name, warmUpSeconds);
  const figures = await interleave(names, rounds, (name) => measure(name, seconds));
  for (const [name, { before, sent, unanswered }] of Object.entries(tallies)) {
    if (before !== undefined)
      checkCharges(name, sent, (await chargesIn(contenders[name].service)) - before, unanswered);
  }
  return figures;
}

async function compareGrpc(services, load, timing) {
  const contenders = {};
  const clients = [];
  for (const [name, service] of Object.entries(services)) {
    const client = await startContender('grpc.js', { ...load, url: service.grpcUrl }, OTHER_CORE);
    clients.push(client);
    contenders[name] = { service, load: client.round };
  }
  const figures = await compare(contenders, timing);
  await Promise.all(clients.map((client) => client.finish()));
  return figures;
}

const speedOf = (own) => `${rounded(own[SPEED])} a second, p99 ${rounded(own['p99 ms'])} ms`;

/** A service lasts for one use, since an idle one collects its garbage on the core of the one that is measured. */
async function withServices(names, use) {
  const start = async (name) => [name, await startService(name === RELEASED ? builtRelease() : undefined)];
  const services = Object.fromEntries(await Promise.all(names.map(start)));
  return use(services).finally(() => Promise.all(Object.values(services).map((service) => service.stop())));
}

export async function* run(settings) {
  const { rounds, wants, chosen } = settings;
  const timing = { rounds, ...overHttp(settings) };
  const versions = [OURS, ...chosen([RELEASED])];

  const rows = {
    'Service on Redis, gRPC at its peak': async () => {
      // node:http2 is much code, and its compiler shares the one core.
      const longer = { ...timing, warmUpSeconds: 1.5 * timing.warmUpSeconds };
      const figures = await withServices(versions, (all) => compareGrpc(all, PEAK, longer));
      return { figures, ratios: ratioOf(figures, OURS, RELEASED), result: speedOf(figures[OURS]) };
    },
    'Service on Redis, gRPC at a steady 5,000 a second': async () => {
      // One long round, since the median of short ones would hide a pause that comes every few seconds.
      const once = { ...timing, rounds: 1, seconds: 2 * rounds * timing.seconds };
      const figures = {};
      for (const name of versions)
        Object.assign(figures, await withServices([name], (one) => compareGrpc(one, STEADY, once)));
      const lateness = (name) => `${name}: ${rounded(figures[name]['% late'])}% later than ${STEADY.lateAfterMs} ms`;
      return { figures, result: versions.map(lateness) };
    },
    'Service on Redis, /v1/auth': () =>
      withServices([OURS], async ({ [OURS]: service }) => {
        const bare = await startServer('service.js');
        const contenders = {
          [OURS]: { service, load: httpLoad(service.url, AUTH) },
          [BARE]: { pid: bare.child.pid, load: httpLoad(bare.url, AUTH) },
        };
        const figures = await compare(contenders, timing).finally(() => bare.stop());
        return { figures, ratios: ratioOf(figures, OURS, BARE), result: speedOf(figures[OURS]) };
      }),
    'Service on Redis, /v1/check': () =>
      withServices([OURS], async ({ [OURS]: service }) => {
        const figures = await compare({ [OURS]: { service, load: httpLoad(service.url, CHECK) } }, timing);
        return { figures, result: speedOf(figures[OURS]) };
      }),
  };
  for (const [work, measure] of Object.entries(rows)) if (wants(work)) yield { work, ...(await measure()) };
}
