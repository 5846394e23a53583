import { createServer } from 'node:http';
import { warnOnce } from '../../common/warnings.js';
import { router } from '../router.js';
import type { Runtime } from '../runtime.js';
import { checkToken } from '../token.js';
import { EnvoyService } from './envoy/service.js';
import { routesFor } from './routes.js';

/** A proxy adds its own headers to all of its client's, and may itself accept more than Node's 16 KiB. */
const MAX_HEADER_BYTES = 128 * 1024;

/** Opens the listeners of the `service` section. */
export async function startService(runtime: Runtime): Promise<void> {
  const { listen, grpc } = runtime.config.service!;
  const warn = warnOnce((message) => runtime.log.warn(message));
  const envoy = await EnvoyService.open(runtime, warn);
  if (listen) {
    const routes = await routesFor(runtime, envoy);
    const listener = router(routes, {
      log: runtime.log,
      guard: ({ headers }) => checkToken(runtime.config.service!.token, (name) => headers[name]?.toString()),
      notFound: `There is no such path. Use one of: ${Object.keys(routes).join(', ')}.`,
    });
    await runtime.listen('service', createServer({ maxHeaderSize: MAX_HEADER_BYTES }, listener), listen);
  }
  if (grpc) {
    const { startGrpc } = await import('./envoy/grpc.js');
    await startGrpc(runtime, grpc, envoy, warn);
  }
}
