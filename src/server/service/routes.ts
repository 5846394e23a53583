import { readFile } from 'node:fs/promises';
import { load } from 'js-yaml';
import { NodeRequest } from '../../http/node.js';
import { Problem } from '../../request/problem.js';
import { readJson } from '../json.js';
import { json, type PathHandlers } from '../router.js';
import type { Runtime } from '../runtime.js';
import { check, preview, settle, usage } from './api.js';
import { AuthRoute } from './auth.js';
import { MAX_BODY_BYTES } from './bounds.js';
import { OK, requestFromJson, responseToJson } from './envoy/messages.js';
import type { EnvoyService } from './envoy/service.js';

export async function routesFor(runtime: Runtime, envoy: EnvoyService): Promise<Record<string, PathHandlers>> {
  const openApi: unknown = load(await readFile(new URL('openapi.yaml', import.meta.url), 'utf8'));
  const auth = new AuthRoute(runtime);
  const api = (answer: typeof check): PathHandlers => ({
    POST: async (request, _, response) =>
      json(await answer(runtime, await readJson(request, MAX_BODY_BYTES), new NodeRequest(request, response))),
  });

  return {
    '/v1/auth': { ANY: (request, query, response) => auth.handle(request, query, response) },
    '/v1/check': api(check),
    '/v1/peek': api(preview),
    '/v1/usage': api(usage),
    '/v1/settle': api(settle),
    '/json': {
      async POST(request) {
        const reply = await envoy.shouldRateLimit(requestFromJson(await readJson(request, MAX_BODY_BYTES)));
        return json(responseToJson(reply), reply.overallCode === OK ? 200 : 429);
      },
    },
    '/healthcheck': {
      isOpen: true,
      GET() {
        if (!runtime.ready) throw new Problem(503, 'The service is starting or stopping.');
        return { type: 'text/plain', body: 'OK' };
      },
    },
    '/openapi.json': { isOpen: true, GET: () => json(openApi) },
  };
}
