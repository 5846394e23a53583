import type { Request, RequestHandler } from 'express';
import type { Decision } from '../model/decision.js';
import { actOnConnect, decideThen } from './shared/callbacks.js';
import { Middleware } from './shared/middleware.js';
import type { MiddlewareOptions } from './shared/options.js';
import { RequestOnExpress } from './shared/requests.js';

declare global {
  namespace Express {
    interface Request {
      /** What the last rate limit decided. Undefined if none applied. */
      rateLimit?: Decision;
    }
  }
}

export type RateLimitOptions = MiddlewareOptions<Request>;

/** Middleware for Express 4 and 5: `app.use(rateLimit({ limits: '100/min' }))`, or the same on a router or a route. */
export function rateLimit(options: RateLimitOptions): RequestHandler {
  const middleware = new Middleware(options);
  return (request, response, next) =>
    decideThen(middleware, new RequestOnExpress(request, response), request, next, actOnConnect);
}
