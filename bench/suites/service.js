import { checkCharges, ROOMY, sumOver } from '../support/limits.js';
import {
  freePort,
  runWorker,
  scratchFile,
  start,
  startRedis,
  startServer,
  untilListening,
  wrk,
} from '../support/processes.js';
import { HTTP_ROUNDS, HTTP_SECONDS, interleave } from '../support/rounds.js';
import { rounded, times } from '../support/tables.js';

const IN_FLIGHT = 64;
const WARM_UP_SECONDS = 2;
const SPEED = 'per second';
const BARE = 'bare node:http';
const ADDRESSES = Array.from({ length: 10_000 }, (_, i) => `10.0.${i >> 8}.${i & 255}`);
const AUTH_TARGET = 0.6;
const ENVOY_TIMEOUT_MS = 20;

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

async function startService(redis) {
  const [listen, grpc] = [await freePort(), await freePort()];
  const limit = { unit: 'year', requests_per_unit: ROOMY };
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
      { name: 'api', match: { path: '/api/**' }, limits: { algorithm: 'fixed-window', limit: ROOMY, window: '365d' } },
    ],
  };
  const service = start(process.execPath, [
    'dist/esm/cli/main.js',
    'serve',
    scratchFile('rules.yaml', JSON.stringify(rules)),
  ]);
  await Promise.all([listen, grpc].map(untilListening));
  return { ...service, url: `http://127.0.0.1:${listen}`, grpcUrl: `http://127.0.0.1:${grpc}` };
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
    return [...limits, ...statuses].reduce((sum, own) => sum + ROOMY - (own.remaining ?? own.limitRemaining), 0);
  });
}

async function loadHttp(url, args, seconds) {
  const { requests, refused, figures } = await wrk(url, { seconds, connections: IN_FLIGHT, args });
  if (refused > 0) throw new Error(`${url} refused ${refused} of ${requests} requests.`);
  return { calls: requests, figures };
}

export async function* run({ rounds, seconds, wants }) {
  const redis = await startRedis();
  const service = await startService(redis);

  /** wrk does not count the requests that are under way when it stops. */
  async function verified(load) {
    const before = await chargesIn(service);
    const { calls, figures } = await load();
    checkCharges('The service', calls + IN_FLIGHT, (await chargesIn(service)) - before, IN_FLIGHT);
    return figures;
  }
  async function compare(contenders) {
    for (const measure of Object.values(contenders)) await measure(WARM_UP_SECONDS);
    return interleave(Object.keys(contenders), rounds * HTTP_ROUNDS, (name) =>
      contenders[name](seconds * HTTP_SECONDS),
    );
  }
  const overHttp = (args) => (seconds) => verified(() => loadHttp(service.url, args, seconds));
  const overGrpc = (perSecond) => (seconds) =>
    verified(() => runWorker('grpc.js', { url: service.grpcUrl, inFlight: IN_FLIGHT, perSecond, seconds }));
  const speedOf = (own) => `${rounded(own[SPEED])} a second, p99 ${rounded(own['p99 ms'])} ms`;

  const rows = {
    'Service on Redis, /v1/auth': async () => {
      const bare = await startServer('service.js');
      const figures = await compare({
        Sluicegate: overHttp(AUTH),
        [BARE]: async (seconds) => (await loadHttp(bare.url, AUTH, seconds)).figures,
      });
      await bare.stop();
      const ratio = figures.Sluicegate[SPEED] / figures[BARE][SPEED];
      const result = `${times(ratio)} a ${BARE} server; ${speedOf(figures.Sluicegate)}`;
      return { result, target: times(AUTH_TARGET), met: ratio >= AUTH_TARGET, figures };
    },
    'Service on Redis, /v1/check': async () => {
      const figures = await compare({ Sluicegate: overHttp(CHECK) });
      return { result: speedOf(figures.Sluicegate), figures };
    },
    'Service on Redis, gRPC': async () => {
      const { peak } = await compare({ peak: overGrpc() });
      const { half } = await compare({ half: overGrpc(peak[SPEED] / 2) });
      return {
        result: `${rounded(peak[SPEED])} a second; p99 ${rounded(half['p99 ms'])} ms at half of that`,
        target: `p99 under ${ENVOY_TIMEOUT_MS} ms`,
        met: half['p99 ms'] < ENVOY_TIMEOUT_MS,
        figures: { 'At its peak': peak, 'At half its peak': half },
      };
    },
  };
  try {
    for (const [work, measure] of Object.entries(rows)) if (wants(work)) yield { work, ...(await measure()) };
  } finally {
    await Promise.all([service.stop(), redis.stop()]);
  }
}
