import { json } from 'node:stream/consumers';
import { afterAll, beforeAll, onTestFinished } from 'vitest';
import { send, startApi } from '../gateway/setup.js';
import { listen } from '../support/listen.js';
import { startRedis } from '../support/redis.js';
import { START } from '../support/rules.js';
import { startServer } from '../support/server.js';

/** A lookup endpoint on `customers`, by key. While `fault` is set, it answers instead. */
export async function startEndpoint(customers = {}) {
  const endpoint = { customers, asked: [], fault: undefined, open: 0, mostOpen: 0, url: '' };
  endpoint.url = await listen(async (request, response) => {
    endpoint.mostOpen = Math.max(endpoint.mostOpen, ++endpoint.open);
    response.on('close', () => endpoint.open--);
    const { key } = await json(request);
    endpoint.asked.push(key);
    const body = JSON.stringify(customers[key]);
    const answer = () => response.writeHead(body ? 200 : 404).end(body);
    if (request.headers.authorization !== 'Bearer lookup-secret') response.writeHead(401).end();
    else if (endpoint.fault) endpoint.fault(response, answer);
    else answer();
  });
  return Object.assign(endpoint, { setting: `lookup: { url: "${endpoint.url}/keys", token: lookup-secret }` });
}

export const RULES = `
rules:
  - name: api
    match: { path: /api/** }
    limits: { algorithm: fixed-window, limit: 2, window: 1d }
    overrides: [{ tier: pro, limits: { algorithm: fixed-window, limit: 5, window: 1d } }]
`;

/** Gives a function that starts two gateways on the file's one Redis, with a clock that the test moves. */
export function useGateways() {
  let redis;
  beforeAll(async () => {
    redis = await startRedis();
  });
  afterAll(() => redis.stop());

  return async (clients, { rules = RULES, folders = [] } = {}) => {
    await redis.command('FLUSHALL');
    const api = await startApi();
    const time = { now: START };
    const fileWith = (clients, rules) => `
store: ${redis.url}
storeTimeout: 20s
gateway: { listen: 0, upstream: "${api.url}", accessLog: stdout }
service: { listen: 0 }
admin: { listen: 0 }
trustedProxies: [127.0.0.1]
clients: { ${clients} }
${rules}`;

    async function startOne(folder) {
      const server = await startServer(fileWith(clients, rules), { clock: () => time.now, folder });
      onTestFinished(server.stop);
      const call = (key, { path = '/api/x', headers = {}, ...more } = {}) =>
        send(server.url(), path, { headers: { ...(key && { authorization: `Bearer ${key}` }), ...headers }, ...more });
      return {
        ...server,
        call,
        /** The status, and what is left of which limit, as in `200 4/5`. */
        async brief(key, more = undefined) {
          const { status, headers } = await call(key, more);
          const limit = headers['x-ratelimit-limit'];
          return limit ? `${status} ${headers['x-ratelimit-remaining']}/${limit}` : `${status}`;
        },
        reload: (nextClients, nextRules = rules) => server.rewrite(fileWith(nextClients, nextRules)),
        failures: () => server.logs.filter(({ msg }) => msg === 'lookup failed').map(({ error }) => error),
      };
    }
    const [a, b] = [await startOne(folders[0]), await startOne(folders[1])];
    // Those with no scope are the engine's own.
    const storedKeys = async () => (await redis.command('KEYS', '*')).filter((key) => !key.includes('::')).sort();
    return { a, b, api, time, storedKeys };
  };
}
