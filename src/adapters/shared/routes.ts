import { ArgumentError, isMapping } from '../../common/arguments.js';
import type { Warn } from '../../common/warnings.js';
import { builtInOf } from '../../limiter/limiter.js';
import type { RuleSet } from '../../rules/rule-set.js';
import { Middleware } from './middleware.js';
import { type RouteOptions, withSource } from './options.js';

/** The last route whose own limiter a request met. */
const lastMet = new WeakMap<object, object>();

/** The middleware for each route that has settings of its own, in frameworks where one hook serves all routes. */
export class Routes<Request> {
  readonly #base: RouteOptions<Request>;
  readonly #warn: Warn;
  readonly #middleware = new WeakMap<object, Middleware<Request>>();

  constructor(base: RouteOptions<Request>, warn: Warn) {
    // The limiter is made once, so that the routes share its counts.
    this.#base = this.#standsAlone(base, {}) ? withSource(base) : base;
    this.#warn = warn;
  }

  /** Whether the application has limits of its own, beside its routes'. */
  get hasBase(): boolean {
    return (this.#base.limiter ?? this.#base.rules) !== undefined;
  }

  /** `placeOf` names the route alike in every worker, since each may first meet the routes in another order. */
  of(route: RouteOptions<Request>, placeOf?: () => string): Middleware<Request> {
    const known = this.#middleware.get(route);
    if (known) return known;
    if (!isMapping(route))
      throw new ArgumentError('rateLimit of a route', route, 'Use options such as { limits } or { cost }, or false.');
    const inherited = this.#standsAlone(route) ? this.#common(route) : this.#base;
    const middleware = new Middleware({ ...inherited, ...route } as RouteOptions<Request>, [], this.#warn, placeOf?.());
    this.#middleware.set(route, middleware);
    return middleware;
  }

  /** Every hook or guard finds a route's own limiter, and only the first applies it: they may differ on the client. */
  meet(route: RouteOptions<Request>, request: object, placeOf: () => string): Middleware<Request> | undefined {
    const middleware = this.of(route, placeOf);
    if (!this.#standsAlone(route)) return middleware;
    if (lastMet.get(request) === route) return undefined;
    lastMet.set(request, route);
    return middleware;
  }

  /** A route's `limits` with no `name` replace those of the application's limiter, if there is one. */
  #standsAlone(route: RouteOptions<Request>, base = this.#base): boolean {
    return (route.limiter ?? route.rules) !== undefined || ('limits' in route && ('name' in route || !base.limiter));
  }

  // Only what concerns the whole application. Its `limits` or `key` could quietly defeat a route's stricter limiter.
  #common(route: RouteOptions<Request>): object {
    const { limiter, rules } = this.#base;
    const file = (rules as RuleSet | undefined)?.config;
    const listed = file?.trustedProxies.length ? file.trustedProxies : undefined;
    const { trustedProxies = listed, headers, cors, contact = file?.contact, skip, respond } = this.#base;
    const own = rules?.store ?? (limiter && builtInOf(limiter)?.engine.store) ?? Reflect.get(this.#base, 'store');
    const store = (route.limiter ?? route.rules) ? undefined : own;
    return { trustedProxies, headers, cors, contact, skip, respond, store };
  }
}
