import type { Context, Middleware as KoaMiddleware } from 'koa';
import type { Warn } from '../common/warnings.js';
import { addHeaders } from '../http/merge.js';
import type { Answer, HeaderList } from '../http/types.js';
import type { Decision } from '../model/decision.js';
import { asError, Middleware } from './shared/middleware.js';
import type { MiddlewareOptions } from './shared/options.js';
import { RequestOnNode, trustsEveryProxy } from './shared/requests.js';

declare module 'koa' {
  interface DefaultState {
    /** What the last rate limit decided. Undefined if none applied. */
    rateLimit?: Decision;
  }
}

export type RateLimitOptions = MiddlewareOptions<Context>;

const KOA_TRUSTS_ALL = trustsEveryProxy("Koa's proxy without maxIpsCount", 'Set maxIpsCount to their number');

class RequestOnKoa extends RequestOnNode {
  constructor(readonly context: Context) {
    super(context.req, context.res, context.originalUrl);
  }

  protected override get parsedBody(): unknown {
    return (this.context.request as { body?: unknown }).body;
  }

  resolveAddress(warn: Warn): string | undefined {
    const { proxy, maxIpsCount } = this.context.app;
    if (proxy && !maxIpsCount) warn(KOA_TRUSTS_ALL);
    return proxy ? this.context.ip : undefined;
  }
}

/** Middleware for Koa: `app.use(rateLimit({ limits: '100/min' }))`. Your functions are given the context. */
export function rateLimit(options: RateLimitOptions): KoaMiddleware {
  const middleware = new Middleware(options);
  return async (context, next) => {
    const request = new RequestOnKoa(context);
    let answer: Answer | undefined;
    try {
      answer = await middleware.decide(request, context);
      request.apply(answer, context.state);
      if (!answer.refusal) return await next();
      const { body } = context;
      context.status = answer.refusal.status;
      const refusal = await middleware.ownRefusal(answer, context);
      // In Koa, the natural way for `respond` to answer is to set the body.
      if (context.body !== body) return;
      context.body = Buffer.from(refusal.body as Uint8Array);
      context.status = refusal.status;
      request.setHeaders(refusal.headers);
    } catch (error) {
      throw carrying(asError(error), context, [...(answer?.headers ?? []), ...(answer?.refusal?.headers ?? [])]);
    }
  };
}

/** Some applications throw one error object again and again, and it must not keep another request's figures. */
const carriers = new WeakMap<Error, { request: WeakRef<Context>; ownHeaders: object | undefined }>();

/** Koa drops every header when it handles an error, but those that the error carries. */
function carrying(error: Error & { headers?: object }, context: Context, list: HeaderList): Error {
  const { request, ownHeaders } = carriers.get(error) ?? { ownHeaders: error.headers };
  carriers.set(error, { request: new WeakRef(context), ownHeaders });
  const headers = new Map(Object.entries((request?.deref() === context ? error.headers : ownHeaders) ?? {}));
  addHeaders({ getHeader: (name) => headers.get(name), setHeader: (name, value) => headers.set(name, value) }, list);
  Reflect.set(error, 'headers', Object.fromEntries(headers));
  return error;
}
