import { createServer } from 'node:http';
import { isLoopback } from '../../config/sections/admin.js';
import { router } from '../router.js';
import type { Runtime } from '../runtime.js';
import { type AdminPanel, assetRoutes } from './assets.js';
import { checkCaller, PROTECTIVE_HEADERS } from './guard.js';
import { apiRoutes } from './routes.js';

const REQUEST_TIMEOUT_MS = 30_000;

/** Opens the admin listener: health checks, metrics, the dashboard and the API behind it. */
export async function startAdmin(runtime: Runtime, panel?: AdminPanel): Promise<void> {
  const { listen, metrics } = runtime.config.admin!;
  keepGuarded(runtime, listen.host);
  const routes = { ...apiRoutes(runtime, metrics), ...(await assetRoutes(panel)), ...panel?.routes(runtime) };

  const serve = router(routes, {
    log: runtime.log,
    guard: (request) => checkCaller(request, runtime.config.admin!.token),
    notFound: 'There is nothing at this path. The dashboard is at /.',
  });
  const server = createServer({ requestTimeout: REQUEST_TIMEOUT_MS }, (request, response) => {
    for (const [name, value] of Object.entries(PROTECTIVE_HEADERS)) response.setHeader(name, value);
    serve(request, response);
  });
  await runtime.listen('admin', server, listen);
}

/** A reload may change the token. It cannot move the listener, so it may not leave an exposed one unguarded. */
function keepGuarded(runtime: Runtime, host: string): void {
  runtime.beforeReload(({ admin }) => {
    if (admin!.token !== undefined || isLoopback(host)) return () => {};
    throw new Error(`The admin listener is on ${host} until a restart, so it needs admin.token.`);
  });
}
