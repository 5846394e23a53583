import type { FastifyInstance, FastifyPluginAsync, FastifyReply, FastifyRequest } from 'fastify';
import { oneOf } from '../algorithms/arguments.js';
import type { Answer } from '../http/types.js';
import type { Decision } from '../stores/decision.js';
import { addReplyHeaders, applyAnswer } from './shared/node-server.js';
import type { MiddlewareOptions, RouteOptions } from './shared/options.js';
import { isFirstMeeting, RouteShells, standsAlone } from './shared/routes.js';
import { asError, type Shell } from './shared/shell.js';
import { FastifyView } from './shared/views.js';
import { warner } from './shared/warnings.js';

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

type Done = (error?: Error) => void;

async function plugin(app: FastifyInstance, options: RateLimitOptions): Promise<void> {
  const { hook = 'onRequest', global = true, ...base } = options;
  // Fastify logs nothing unless it is asked to, and these warnings must be seen.
  const warn = warner(app.log.level ? (line) => app.log.warn(line) : undefined);
  const routes = new RouteShells(base, warn);
  const fallback = global || standsAlone(base) ? routes.of({}) : undefined;

  function shellFor(request: FastifyRequest): Shell<FastifyRequest> | undefined {
    const route = request.routeOptions.config.rateLimit;
    if (route === undefined) return global ? fallback : undefined;
    if (route === false) return undefined;
    const shell = routes.of(route);
    return standsAlone(route) && !isFirstMeeting(request, route) ? undefined : shell;
  }

  if (!app.hasRequestDecorator('rateLimit')) app.decorateRequest('rateLimit', undefined);
  // Only to report a mistake at start-up. This hook misses routes that were declared before the plugin loaded.
  app.addHook('onRoute', ({ config }) => {
    if (config?.rateLimit) routes.of(config.rateLimit);
  });
  const stage = oneOf('hook', hook, ['onRequest', 'preValidation', 'preHandler']) as 'onRequest';
  app.addHook(stage, (request, reply, done) => {
    const shell = shellFor(request);
    if (shell) limit(shell, request, reply, done);
    else done();
  });
}

function limit(shell: Shell<FastifyRequest>, request: FastifyRequest, reply: FastifyReply, done: Done): void {
  const view = new FastifyView(request, reply, shell.warn);
  const fail = (error: unknown): void => done(asError(error));
  const act = (answer: Answer): void => {
    applyAnswer(answer, view, view, request);
    if (answer.refusal) refuse(answer).catch(fail);
    else done();
  };
  const refuse = async (answer: Answer): Promise<void> => {
    const own = await shell.replyFor(answer, request);
    if (reply.sent) return;
    addReplyHeaders(own, view);
    reply.code(own.status).send(Buffer.from(own.body as Uint8Array));
  };

  let answer: Answer | Promise<Answer>;
  try {
    answer = shell.gate.decide(view, request);
  } catch (error) {
    fail(error);
    return;
  }
  if (answer instanceof Promise) answer.then(act, fail);
  else act(answer);
}

/** A plugin: `app.register(rateLimit, { limiter })`. It covers the context that registers it, and those within. */
export const rateLimit: FastifyPluginAsync<RateLimitOptions> = Object.assign(plugin, {
  [Symbol.for('skip-override')]: true,
  [Symbol.for('fastify.display-name')]: 'sluicegate',
});
