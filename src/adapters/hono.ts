import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Context, Env, HonoRequest, MiddlewareHandler } from 'hono';
import type { StatusCode } from 'hono/utils/http-status';
import { optionalFunction } from '../common/arguments.js';
import { endWith } from '../http/ending.js';
import { keepExposed } from '../http/merge.js';
import { hasLostPeer } from '../http/node.js';
import { attachTrail, type Trail } from '../http/trail.js';
import type { Decision } from '../model/decision.js';
import type { BodySource } from '../request/facts.js';
import { Middleware, statusOfThrown } from './shared/middleware.js';
import type { HostOptions, MiddlewareOptions } from './shared/options.js';
import { Unfinished } from './shared/unfinished.js';
import { asRefusal, ending, requireKey, WebRequest, withFlag, withHeaders } from './shared/web.js';

declare module 'hono' {
  interface ContextVariableMap {
    /** What the last rate limit decided. Undefined if none applied. */
    rateLimit: Decision | undefined;
  }
}

// biome-ignore lint/suspicious/noExplicitAny: Hono's own default, which lets middleware fit any application.
type AnyEnv = any;

export type RateLimitOptions<E extends Env = AnyEnv> = MiddlewareOptions<Context<E>> &
  HostOptions<[context: Context<E>]>;

/** What @hono/node-server passes as the environment. */
interface NodeBindings {
  readonly incoming?: IncomingMessage;
  readonly outgoing?: ServerResponse;
}

class RequestOnHono extends WebRequest {
  constructor(
    readonly native: HonoRequest,
    trail: Trail,
    address: string | undefined,
    isGiven: boolean,
    isLost: boolean,
  ) {
    super(native.raw, trail, address, isGiven, isLost);
  }

  /** Hono keeps a body that has been read through it. */
  override async readBody(maxBytes: number, sender: string): Promise<BodySource> {
    const { native } = this;
    if (Object.keys(native.bodyCache).length === 0) return super.readBody(maxBytes, sender);
    return { parsed: await (native.bodyCache.formData ?? native.arrayBuffer().then((bytes) => new Uint8Array(bytes))) };
  }
}

/**
 * Middleware for Hono: `app.use(rateLimit({ limits: '100/min' }))`. Your functions are given the context. Only on Node is the
 * client's address known, so on other runtimes give `key` or `address`.
 */
export function rateLimit<E extends Env = AnyEnv>(options: RateLimitOptions<E>): MiddlewareHandler<E> {
  const middleware = new Middleware<Context<E>>(options, ['address', 'waitUntil']);
  const addressOf = optionalFunction('address', options.address);
  const waitUntil = optionalFunction('waitUntil', options.waitUntil);

  return async (context, next) => {
    const { incoming, outgoing } = (context.env ?? {}) as NodeBindings;
    if (!addressOf && !incoming) requireKey(options);
    const address = (addressOf ? addressOf(context) : incoming?.socket.remoteAddress) ?? undefined;
    const isLost = address === undefined && incoming !== undefined && hasLostPeer(incoming.socket);
    const request = new RequestOnHono(
      context.req,
      attachTrail(incoming ?? context),
      address,
      addressOf !== undefined,
      isLost,
    );
    const answer = await middleware.decide(request, context);
    if (outgoing && answer.reservation) endWith(outgoing, answer.reservation);
    context.req.raw = withFlag(context.req.raw, answer.flag);
    if (answer.decision) (context as Context).set('rateLimit', answer.decision);
    keepExposed(context, 'header', answer.headers);
    const unfinished = new Unfinished(() => waitUntil ?? ((work) => context.executionCtx.waitUntil(work)));
    if (answer.refusal) {
      if (!outgoing && answer.givingBack && !unfinished.offer(answer.givingBack)) await answer.givingBack;
      context.status(answer.refusal.status as StatusCode);
      const own = await middleware.ownRefusal(answer, context);
      return replace(context, asRefusal(context.newResponse(own.body, own.status as StatusCode), answer, own));
    }
    if (!outgoing) request.trail.keepAlive = unfinished.add;
    try {
      await next();
      const response = withHeaders(context.res, answer.headers);
      const last = outgoing ? response : ending(response, context.req.raw, answer, middleware.warn, unfinished);
      if (last !== context.res) replace(context, last);
    } catch (error) {
      if (!outgoing && answer.reservation) unfinished.add(answer.reservation.end(statusOfThrown(error)));
      throw error;
    } finally {
      await unfinished.done();
    }
  };
}

// Hono would copy the old response's headers over those of the new one.
function replace(context: Context, response: Response): void {
  context.res = undefined;
  context.res = response;
}
