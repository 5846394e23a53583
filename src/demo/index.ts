import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Pool } from 'undici';
import { loadsOf } from '../server/admin/load.js';
import { startServer } from '../server/index.js';
import { logDestination } from '../server/log.js';
import type { Runtime } from '../server/runtime.js';
import { Overload, REPORTS_PATH, Reports } from './overload.js';
import { demoPanel } from './panel.js';
import { StoppableStore } from './store.js';

const LOOPBACK = '127.0.0.1';
const BUCKET = { name: 'api', path: '/api/hello' };
const QUOTA = { name: 'exports', path: '/exports' };

const rules = (apiPort: number, gatewayPort: number, adminPort: number): string => `
gateway: { listen: ${gatewayPort}, upstream: "http://${LOOPBACK}:${apiPort}" }
admin: { listen: ${adminPort} }
trustedProxies: [${LOOPBACK}]
clients: { idHeader: X-Client-Id, tierHeader: X-Client-Tier }
rules:
  - name: api
    match: { path: /api/** }
    limits: [{ algorithm: token-bucket, capacity: 10, refill: 2/s }]
    overrides:
      - { tier: pro, limits: [{ algorithm: token-bucket, capacity: 100, refill: 20/s }] }
  - name: login
    match: { path: /login, method: POST }
    by: ip
    limits: [{ algorithm: sliding-log, limit: 5, window: 1m }]
    countStatuses: [401]
    ban: { after: 3, within: 1m, for: 15m }
  - name: monthly
    match: { path: /api/** }
    limits: { algorithm: calendar-quota, name: calls, limit: 1000, per: month, overage: unlimited }
    overrides:
      - { tier: pro, limits: { algorithm: calendar-quota, name: calls, limit: 100000, per: month } }
  - name: exports
    match: { path: ${QUOTA.path} }
    limits: { algorithm: calendar-quota, limit: 10, per: day }
  - name: search-trial
    match: { path: /api/search }
    limits: [20/10s]
    shadow: true
  - name: backend
    match: { path: ${REPORTS_PATH} }
    by: global
    limits: { algorithm: adaptive-concurrency }
    action: delay
    maxWait: 500ms
    share: { by: client, weights: { pro: 4 } }
`;

/** Clients that give the dashboard something to show. One is greedy, and one is guessing passwords. */
const SAMPLE_CLIENTS = [
  { perSecond: 5, path: '/api/orders', headers: { 'x-client-id': 'acme', 'x-client-tier': 'pro' } },
  { perSecond: 3, path: '/api/search', headers: { 'x-client-id': 'globex', 'x-client-tier': 'pro' } },
  { perSecond: 1, path: '/api/orders', headers: { 'x-client-id': 'initech' } },
  { perSecond: 5, path: '/api/search', headers: { 'x-forwarded-for': '203.0.113.7' } },
  { perSecond: 2, path: REPORTS_PATH, headers: { 'x-client-id': 'initech' } },
  { perSecond: 0.5, path: '/login', method: 'POST', headers: { 'x-forwarded-for': '198.51.100.23' } },
];

export interface DemoPorts {
  readonly port?: number | undefined;
  readonly adminPort?: number | undefined;
}

export interface RunningDemo {
  readonly apiUrl: string;
  readonly dashboardUrl: string;
  /** Overloads the sample API, and reports on it once a second. */
  overload(onSecond: (figures: Record<string, number>) => void): Promise<void>;
}

/** Starts a sample API, a gateway and dashboard in front of it, and a trickle of requests. */
export async function startDemo({ port, adminPort }: DemoPorts = {}): Promise<RunningDemo> {
  const reports = new Reports();
  const apiPort = await startSampleApi(reports);
  const startOverload = (): { seconds: number } => {
    void overload.run();
    return { seconds: overload.secondsLeft };
  };
  const store = new StoppableStore();
  const start = (gatewayPort: number, dashboardPort: number): Promise<Runtime> =>
    startServer({
      file: 'demo.yaml',
      text: rules(apiPort, gatewayPort, dashboardPort),
      output: logDestination(),
      logLevel: 'error',
      store: store.connect(),
      panel: demoPanel({ bucket: BUCKET, quota: QUOTA, store, startOverload }),
    });
  // If a usual port is taken, any free ones will do. One that was chosen must be had.
  const runtime = await start(port ?? 8080, adminPort ?? 9090).catch(() => start(port ?? 0, adminPort ?? 0));
  const gatewayUrl = runtime.urlOf('gateway');
  const gateway = new Pool(gatewayUrl);
  const overload = new Overload(gateway, reports);
  sendSampleTraffic(gateway);
  return {
    apiUrl: gatewayUrl + BUCKET.path,
    dashboardUrl: `${runtime.urlOf('admin')}/`,
    async overload(onSecond) {
      const timer = setInterval(() => {
        const { waiting, adaptive } = loadsOf(runtime)[0]!;
        onSecond({ workers: reports.workers, limit: adaptive!.limit, 'in flight': adaptive!.inFlight, waiting });
      }, 1000);
      await overload.run();
      clearInterval(timer);
    },
  };
}

async function startSampleApi(reports: Reports): Promise<number> {
  const api = createServer((request, response) => {
    if (request.url === REPORTS_PATH) return reports.handle(response);
    const [status, message] = request.url === '/login' ? [401, 'Wrong password.'] : [200, 'Hello from the sample API.'];
    response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify({ message }));
  });
  await once(api.listen(0, LOOPBACK).unref(), 'listening');
  return (api.address() as AddressInfo).port;
}

function sendSampleTraffic(gateway: Pool): void {
  for (const { perSecond, ...request } of SAMPLE_CLIENTS) {
    const send = (): void => {
      gateway.request({ method: 'GET', ...request }, (_error, response) => response.body?.dump());
      setTimeout(send, (Math.random() * 2000) / perSecond).unref();
    };
    send();
  }
}
