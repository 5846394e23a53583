import { createServer } from 'node:http';
import { router } from '../router.js';
import type { Runtime } from '../runtime.js';
import { type AdminPanel, assetRoutes } from './assets.js';
import { checkCaller, PROTECTIVE_HEADERS } from './guard.js';
import { apiRoutes } from './routes.js';

const REQUEST_TIMEOUT_MS = 30_000;

/** Opens the admin listener: health checks, metrics, the dashboard and the API behind it. */
export async function startAdmin(runtime: Runtime, panel?: AdminPanel): Promise<void> {
  const { listen, metrics } = runtime.config.admin!;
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
