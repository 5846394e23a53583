import type { FastifyInstance, FastifyPluginAsync, FastifyRequest } from 'fastify';
import { oneOf } from '../common/arguments.js';
import { warner } from '../common/warnings.js';
import type { Answer } from '../http/types.js';
import type { Decision } from '../model/decision.js';
import { decideThen, type Next } from './shared/callbacks.js';
import { asError, type Middleware } from './shared/middleware.js';
import type { MiddlewareOptions, RouteOptions } from './shared/options.js';
import { RequestOnFastify } from './shared/requests.js';
import { Routes } from './shared/routes.js';

declare module 'fastify' {
  interface FastifyRequest {
    /** What the last rate limit decided. Undefined if none applied. */
    rateLimit?: Decision;
  }
  interface FastifyContextConfig {
    /** This route's own limiter, what it changes about the plugin's options, or `false` for no limit. */
    rateLimit?: RouteOptions<FastifyRequest> | false;
  }
}

export type RateLimitOptions = {
  /** When to decide. Choose `preHandler` if your functions need the body or the user. Default: `'onRequest'`. */
  hook?: 'onRequest' | 'preValidation' | 'preHandler';
} & (
  | (MiddlewareOptions<FastifyRequest> & { global?: true })
  | (RouteOptions<FastifyRequest> & {
      /** Limits only the routes that have `config.rateLimit`. */
      global: false;
    })
);

async function plugin(app: FastifyInstance, options: RateLimitOptions): Promise<void> {
  const { hook = 'onRequest', global = true, ...base } = options;
  // Fastify logs nothing unless it is asked to, and these warnings must be seen.
  const warn = warner(app.log.level ? (line) => app.log.warn(line) : undefined);
  const routes = new Routes(base, warn);
  const fallback = global || routes.hasBase ? routes.of({}) : undefined;

  function middlewareFor(request: FastifyRequest): Middleware<FastifyRequest> | undefined {
    const route = request.routeOptions.config.rateLimit;
    if (route === undefined) return global ? fallback : undefined;
    return route === false ? undefined : routes.meet(route, request, () => placeOf(request.routeOptions));
  }

  if (!app.hasRequestDecorator('rateLimit')) app.decorateRequest('rateLimit', undefined);
  // Only to report a mistake at start-up. This hook misses routes that were declared before the plugin loaded.
  app.addHook('onRoute', (route) => {
    if (route.config?.rateLimit) routes.of(route.config.rateLimit, () => placeOf(route));
  });
  const stage = oneOf('hook', hook, ['onRequest', 'preValidation', 'preHandler']) as 'onRequest';
  app.addHook(stage, (request, reply, done) => {
    const middleware = middlewareFor(request);
    if (middleware) decideThen(middleware, new RequestOnFastify(request, reply), request, done, act);
    else done();
  });
}

function act(middleware: Middleware<FastifyRequest>, request: RequestOnFastify, answer: Answer, done: Next): void {
  request.apply(answer, request.native);
  if (answer.refusal) refuse(middleware, request, answer).catch((error) => done(asError(error)));
  else done();
}

async function refuse(
  middleware: Middleware<FastifyRequest>,
  request: RequestOnFastify,
  answer: Answer,
): Promise<void> {
  const { status, headers, body } = await middleware.ownRefusal(answer, request.native);
  if (request.reply.sent) return;
  request.setHeaders(headers);
  request.reply.code(status).send(Buffer.from(body as Uint8Array));
}

/** A plugin: `app.register(rateLimit, { limits: '100/min' })`. It covers the context that registers it, and those within. */
export const rateLimit: FastifyPluginAsync<RateLimitOptions> = Object.assign(plugin, {
  [Symbol.for('skip-override')]: true,
  [Symbol.for('fastify.display-name')]: 'sluicegate',
});

/** Fastify answers HEAD with a GET route's settings. */
function placeOf({ method, url }: { method: string | string[]; url?: string | undefined }): string {
  return `${method === 'HEAD' ? 'GET' : method} ${url}`;
}
