import { startContender } from '../support/contenders.js';
import { OTHER_CORE } from '../support/cores.js';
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
import { interleave } from '../support/rounds.js';
import { rounded, times } from '../support/tables.js';

const IN_FLIGHT = 64;
const WARM_UP_SECONDS = 2;
const SPEED = 'per second';
const BARE = 'bare node:http';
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

async function startService(redis) {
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
  const service = startServe(rules);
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
    return [...limits, ...statuses].reduce((sum, own) => sum + QUOTA - (own.remaining ?? own.limitRemaining), 0);
  });
}

async function loadHttp(url, args, seconds) {
  const { calls, refused, figures } = await wrk(url, { seconds, connections: IN_FLIGHT, args });
  if (refused > 0) throw new Error(`${url} refused ${refused} of ${calls} requests.`);
  return { calls, figures };
}

export async function* run({ rounds, seconds, wants }) {
  const redis = await startRedis();
  const service = await startService(redis);

  /** The contenders' medians. The service must have charged for the `calls` that their rounds report. */
  async function compare(contenders) {
    const before = await chargesIn(service);
    let [sent, unanswered] = [0, 0];
    async function measure(name, seconds) {
      const { calls, figures } = await contenders[name](seconds);
      if (name === BARE) return figures;
      // wrk does not count the requests that are under way when it stops.
      unanswered += IN_FLIGHT;
      sent += calls;
      return figures;
    }
    const names = Object.keys(contenders);
    for (const name of names) await measure(name, WARM_UP_SECONDS);
    const figures = await interleave(names, rounds, (name) => measure(name, Math.ceil(seconds)));
    checkCharges('The service', sent + unanswered, (await chargesIn(service)) - before, unanswered);
    return figures;
  }
  const overHttp = (url, args) => (seconds) => loadHttp(url, args, seconds);
  async function overGrpc(perSecond) {
    const client = await startContender(
      'grpc.js',
      { url: service.grpcUrl, inFlight: IN_FLIGHT, perSecond },
      OTHER_CORE,
    );
    const { Sluicegate } = await compare({ Sluicegate: client.round });
    await client.finish();
    return Sluicegate;
  }
  const speedOf = (own) => `${rounded(own[SPEED])} a second, p99 ${rounded(own['p99 ms'])} ms`;

  const rows = {
    'Service on Redis, /v1/auth': async () => {
      const bare = await startServer('service.js');
      const figures = await compare({
        Sluicegate: overHttp(service.url, AUTH),
        [BARE]: overHttp(bare.url, AUTH),
      });
      await bare.stop();
      const ratio = figures.Sluicegate[SPEED] / figures[BARE][SPEED];
      const result = `${times(ratio)} a ${BARE} server; ${speedOf(figures.Sluicegate)}`;
      return { result, figures };
    },
    'Service on Redis, /v1/check': async () => {
      const figures = await compare({ Sluicegate: overHttp(service.url, CHECK) });
      return { result: speedOf(figures.Sluicegate), figures };
    },
    'Service on Redis, gRPC': async () => {
      const peak = await overGrpc();
      const half = await overGrpc(peak[SPEED] / 2);
      return {
        result: `${rounded(peak[SPEED])} a second; p99 ${rounded(half['p99 ms'])} ms at half of that`,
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
