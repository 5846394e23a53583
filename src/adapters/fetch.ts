import { optionalFunction } from '../common/arguments.js';
import { attachTrail, type KeepAlive, Trail } from '../http/trail.js';
import type { Decision } from '../model/decision.js';
import { Middleware, statusOfThrown } from './shared/middleware.js';
import type { HostOptions, MiddlewareOptions } from './shared/options.js';
import { Unfinished } from './shared/unfinished.js';
import { asRefusal, ending, requireKey, WebRequest, withFlag, withHeaders } from './shared/web.js';

/** `Rest` is whatever the runtime passes after the request, which `address` is given too. */
export type RateLimitOptions<Incoming = Request, Rest extends unknown[] = []> = MiddlewareOptions<Incoming> &
  HostOptions<[request: Incoming, ...rest: Rest]>;

// biome-ignore lint/suspicious/noConfusingVoidType: a function with no return statement gives void, not undefined.
type Nothing = void | undefined | null;

type Handler<Incoming, Rest extends unknown[], Result> = (
  request: Incoming & { rateLimit?: Decision },
  ...rest: Rest
) => Result | Promise<Result>;

interface HandlerWrapper<Base, Known extends unknown[]> {
  <Incoming extends Base = Base, Rest extends [...Known, ...unknown[]] | Known = Known>(
    handler: Handler<Incoming, Rest, Response>,
  ): (request: Incoming, ...rest: Rest) => Promise<Response>;
  /** For Next.js middleware and the like, where returning nothing passes the request on. */
  <Incoming extends Base = Base, Rest extends [...Known, ...unknown[]] | Known = Known>(
    handler: Handler<Incoming, Rest, Response | Nothing>,
  ): (request: Incoming, ...rest: Rest) => Promise<Response | undefined>;
}

/** A request's trail, while its handler runs. The same object may be sent again, and is then a new one. */
const running = new WeakMap<Request, { handler: unknown; trail: Trail } | undefined>();

/** What Next.js makes of middleware that returns nothing. Only as a response can it carry our headers. */
const passOn = (request: Request): Response | undefined =>
  'nextUrl' in request ? new Response(null, { headers: { 'x-middleware-next': '1' } }) : undefined;

/** A Worker's context, or the event of Next.js middleware. */
const isExecutionContext = (value: unknown): value is { waitUntil: KeepAlive } =>
  typeof (value as { waitUntil?: unknown } | undefined)?.waitUntil === 'function';

function waitUntilIn(args: readonly unknown[]): KeepAlive | undefined {
  const context = args.find(isExecutionContext);
  return context?.waitUntil.bind(context);
}

/**
 * Gives a wrapper for handlers that take a `Request` and return a `Response`, such as Next.js routes:
 * `export const GET = rateLimit({ limiter, key })(handler)`. A `Request` has no address, so give `key` or `address`.
 */
export function rateLimit<Base extends Request = Request, Known extends unknown[] = []>(
  options: RateLimitOptions<Base, Known>,
): HandlerWrapper<Base, Known> {
  const middleware = new Middleware<Base>(options, ['address', 'waitUntil']);
  const addressOf = optionalFunction('address', options.address);
  const waitUntil = optionalFunction('waitUntil', options.waitUntil);
  if (!addressOf) requireKey(options);

  const limit =
    (handler: Handler<Base, Known, Response | Nothing>) =>
    async (native: Base, ...rest: Known): Promise<Response | undefined> => {
      const mark = running.get(native);
      const outer = mark?.handler === handler ? undefined : mark;
      const request = new WebRequest(native, new Trail(outer?.trail), addressOf?.(native, ...rest) ?? undefined, true);
      const answer = await middleware.decide(request, native);
      const flagged = withFlag(native, answer.flag) as Base & { rateLimit?: Decision };
      if (flagged !== native) attachTrail(flagged, request.trail);
      if (answer.decision) flagged.rateLimit = answer.decision;
      const unfinished = new Unfinished(() => waitUntil ?? waitUntilIn(rest));
      if (answer.refusal) {
        if (answer.givingBack && !unfinished.offer(answer.givingBack)) await answer.givingBack;
        const own = await middleware.ownRefusal(answer, flagged);
        return asRefusal(new Response(own.body, { status: own.status }), answer, own);
      }
      request.trail.keepAlive = unfinished.add;
      running.set(flagged, { handler, trail: request.trail });
      try {
        const response = (await handler(flagged, ...rest)) ?? passOn(native);
        return ending(response && withHeaders(response, answer.headers), native, answer, middleware.warn, unfinished);
      } catch (error) {
        if (answer.reservation) unfinished.add(answer.reservation.end(statusOfThrown(error)));
        throw error;
      } finally {
        running.set(flagged, outer);
        await unfinished.done();
      }
    };
  return limit as HandlerWrapper<Base, Known>;
}
