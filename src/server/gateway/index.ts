import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { DestinationStream } from 'pino';
import type { Config } from '../../config/config.js';
import type { Runtime } from '../runtime.js';
import { AccessLog } from './access-log.js';
import { Departures } from './departures.js';
import { Gateway } from './gateway.js';
import { inTurn } from './pipelining.js';
import { acceptWebSockets } from './upgrade.js';
import { Upstreams } from './upstream.js';

const SERVER_OPTIONS = {
  // Node would show the rules only the first of two Host or Authorization headers, and the upstream might use the last.
  joinDuplicateHeaders: true,
  headersTimeout: 60_000,
  // Long uploads are welcome. The relay cuts off those that stall.
  requestTimeout: 3_600_000,
  // Finds out when the client of a quiet stream has vanished.
  keepAlive: true,
  keepAliveInitialDelay: 60_000,
};

/** Opens the reverse proxy. Each reload gives new requests a new `Gateway`, and leaves those under way with theirs. */
export async function startGateway(runtime: Runtime, output: DestinationStream): Promise<void> {
  const accessLog = new AccessLog(runtime, output);
  const upstreams = new Upstreams(runtime.log);
  const departures = new Departures();
  let gateway: Gateway;
  const prepare = (config: Config): (() => void) => {
    const nextUpstreams = upstreams.prepare(config.gateway!);
    const next = new Gateway(runtime, config, nextUpstreams, accessLog, departures, gateway);
    const openLog = accessLog.prepare(config);
    return () => {
      gateway = next;
      upstreams.commit(nextUpstreams, config.gateway!.timeout);
      openLog();
    };
  };
  prepare(runtime.config)();
  runtime.beforeReload(prepare);
  runtime.onStop(() => upstreams.close());
  runtime.onStop(() => departures.close());

  const handle = (request: IncomingMessage, response: ServerResponse): void => gateway.handle(request, response);
  const server = createServer(SERVER_OPTIONS, inTurn(handle));
  // Node would otherwise ask for the body, even of a request that is then refused.
  server.on('checkContinue', (request, response) => server.emit('request', request, response));
  acceptWebSockets(server, handle);
  await runtime.listen('gateway', server, runtime.config.gateway!.listen);
}
