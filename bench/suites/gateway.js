import { OWN_CORE } from '../support/cores.js';
import { withCpu } from '../support/cpu.js';
import { QUOTA } from '../support/limits.js';
import { freePort, startRedis, startServe, startServer, wrk } from '../support/processes.js';
import { ratioOf } from '../support/ratios.js';
import { interleave } from '../support/rounds.js';
import { listening, overHttp, startApi, startNginx } from '../support/servers.js';

const CONNECTIONS = 64;
const ADMIT_ALL = { algorithm: 'token-bucket', capacity: QUOTA, refill: '1/s' };
const ADMIT_ONE = { algorithm: 'token-bucket', capacity: 1, refill: '1/h' };
const NGINX = 'nginx limit_req';
const ON_REDIS = 'Sluicegate on Redis';

const startLimitReq = (api, rate, burst) =>
  startNginx(
    OWN_CORE,
    `limit_req_zone $binary_remote_addr zone=api:1m rate=${rate}; upstream api { server 127.0.0.1:${api.port}; keepalive ${CONNECTIONS}; }`,
    `limit_req zone=api ${burst}; limit_req_status 429; proxy_pass http://api; proxy_http_version 1.1; proxy_set_header Connection "";`,
  );

async function startBare(settings) {
  const server = await startServer('gateway.js', settings);
  return listening(server, server.port);
}

async function startGateway(api, limit, { store = 'memory', admin, accessLog } = {}) {
  const port = await freePort();
  const rule = { name: `api-${port}`, match: { path: '/api/**' }, limits: [limit] };
  const gateway = { listen: port, upstream: `http://127.0.0.1:${api.port}`, accessLog };
  return listening(startServe({ store, gateway, admin, rules: [rule] }), port);
}

/** Throws unless every response was of the expected kind, and a gateway charged for each that it admitted. */
async function measure(name, { url, pid }, isAdmitting, seconds) {
  const remaining = async () => {
    const response = await fetch(url);
    await response.arrayBuffer();
    return Number(response.headers.get('x-ratelimit-remaining') ?? Number.NaN);
  };
  const startedAt = performance.now();
  const before = await remaining();
  const { calls, refused, figures } = await withCpu({ pid }, () => wrk(url, { seconds, connections: CONNECTIONS }));
  const charged = before - (await remaining());
  const refilled = Math.ceil((performance.now() - startedAt) / 1000);
  // nginx lets one request a minute through.
  if (isAdmitting ? refused > 0 : calls - refused > 1) throw new Error(`${name} refused ${refused} of ${calls}.`);
  if (isAdmitting && name.startsWith('Sluicegate') && !(charged >= calls - refilled)) {
    throw new Error(`${name} admitted ${calls} requests, but charged for ${charged}.`);
  }
  return figures;
}

const rowsFor = (api, redis) => [
  {
    work: 'Gateway, admitting',
    isAdmitting: true,
    baselines: ['bare undici proxy', NGINX],
    contenders: {
      Sluicegate: () => startGateway(api, ADMIT_ALL),
      [ON_REDIS]: () => startGateway(api, ADMIT_ALL, { store: redis.url }),
      'Sluicegate with an access log': () => startGateway(api, ADMIT_ALL, { accessLog: 'access.log' }),
      'bare undici proxy': () => startBare({ upstream: `http://127.0.0.1:${api.port}` }),
      [NGINX]: () => startLimitReq(api, '1000000r/s', 'burst=1000000 nodelay'),
    },
  },
  {
    work: 'Gateway, refusing',
    isAdmitting: false,
    baselines: ['bare node:http 429', NGINX],
    contenders: {
      Sluicegate: () => startGateway(api, ADMIT_ONE),
      [ON_REDIS]: () => startGateway(api, ADMIT_ONE, { store: redis.url }),
      'bare node:http 429': () => startBare({}),
      [NGINX]: () => startLimitReq(api, '1r/m', ''),
    },
  },
  {
    work: 'Gateway, the cost of metrics',
    isAdmitting: true,
    baselines: ['Sluicegate, metrics off'],
    contenders: {
      Sluicegate: () => startGateway(api, ADMIT_ALL, { admin: { listen: 0 } }),
      'Sluicegate, metrics off': () => startGateway(api, ADMIT_ALL, { admin: { listen: 0, metrics: false } }),
    },
  },
];

export async function* run({ rounds, wants, chosen, ...timing }) {
  const { seconds, warmUpSeconds } = overHttp(timing);
  const api = await startApi();
  const redis = await startRedis();
  for (const { work, isAdmitting, baselines, contenders } of rowsFor(api, redis)) {
    if (!wants(work)) continue;
    const servers = {};
    const names = chosen(Object.keys(contenders));
    for (const name of names) {
      servers[name] = await contenders[name]();
      await measure(name, servers[name], isAdmitting, warmUpSeconds);
    }
    const figures = await interleave(names, rounds, (name) => measure(name, servers[name], isAdmitting, seconds));
    await Promise.all(names.map((name) => servers[name].stop()));
    yield { work, ratios: baselines.flatMap((name) => ratioOf(figures, 'Sluicegate', name)), figures };
  }
  await Promise.all([api.stop(), redis.stop()]);
}
