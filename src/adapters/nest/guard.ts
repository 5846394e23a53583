import { type CanActivate, type ExecutionContext, Inject, Injectable, Logger } from '@nestjs/common';
import { Reflector } from '@nestjs/core';
import { warner } from '../../common/warnings.js';
import type { Middleware } from '../shared/middleware.js';
import type { MiddlewareOptions, RouteOptions } from '../shared/options.js';
import { Routes } from '../shared/routes.js';
import { type GuardedCall, httpCall, isRootField, messageCall, resolverCall } from './calls.js';

/** What the requests of both platforms have. Annotate a function's parameter to get your platform's own type. */
export interface NestRequest {
  readonly method: string;
  readonly url: string;
  readonly headers: Readonly<Record<string, string | string[] | undefined>>;
}

export const OPTIONS = 'sluicegate:options';
export const ROUTE = 'sluicegate:route';

const UNGUARDED = {
  ws: 'The guard let a WebSocket message through. Put @RateLimit or @SkipRateLimit on its gateway.',
  other: 'The guard limits HTTP, GraphQL and WebSockets, and let another kind of call through. Call a limiter there.',
};

const reflector = new Reflector();

/** The setting of the first of these methods and classes that has one. */
export const routeOn = <Request>(targets: readonly object[]): RouteOptions<Request> | false | undefined =>
  reflector.getAllAndOverride(ROUTE, targets as never);

/** Names the class, and the method too if the setting is its own. */
export const placeOf = (targets: readonly object[]): string =>
  targets
    .slice(targets.findIndex((target) => routeOn([target])))
    .map((target) => Reflect.get(target, 'name'))
    .join(' ');

/** What `@UseGuards` has put on these methods and classes: guards, and their classes. */
export const guardsOn = (targets: readonly object[]): object[] =>
  targets.flatMap((target) => reflector.get<object[] | undefined>('__guards__', target as never) ?? []);

export const isOurs = (guard: unknown): boolean =>
  guard === RateLimitGuard || guard instanceof RateLimitGuard || Object(guard).prototype instanceof RateLimitGuard;

export const warnThroughNest = () => warner((line) => new Logger(RateLimitGuard.name).warn(line));

/** Refuses with an exception, so exception filters see it. The handler reads `request.rateLimit`. */
export class RateLimitGuard<Request = NestRequest> implements CanActivate {
  /** @internal */
  readonly routes: Routes<Request>;
  readonly #fallback: Middleware<Request>;
  readonly #warn = warnThroughNest();

  constructor(options: MiddlewareOptions<Request>) {
    this.routes = new Routes(options, this.#warn);
    this.#fallback = this.routes.of({});
  }

  async canActivate(context: ExecutionContext): Promise<boolean> {
    const targets = [context.getHandler(), context.getClass()];
    const route = routeOn<Request>(targets);
    if (route === false || !this.#covers(context, targets)) return true;
    return guard(
      context,
      route === undefined ? this.#fallback : this.routes.meet(route, context, () => placeOf(targets)),
    );
  }

  // A limit that was sized for requests would be spent by the fields of one query, or the messages of one chat.
  #covers(context: ExecutionContext, targets: readonly object[]): boolean {
    const type = context.getType<string>();
    if (type === 'http') return true;
    const isAskedFor = (where: readonly object[]): boolean =>
      routeOn(where) !== undefined || guardsOn(where).some((each) => each === this || each === this.constructor);
    if (type === 'graphql') return isRootField(context) || isAskedFor([context.getHandler()]);
    if (type === 'ws' && isAskedFor(targets)) return true;
    if (type !== 'ws') this.#warn(UNGUARDED.other);
    else if (!guardsOn(targets).some(isOurs)) this.#warn(UNGUARDED.ws);
    return false;
  }
}

// Decorators as calls, so that this compiles with no flag.
Inject(OPTIONS)(RateLimitGuard, undefined, 0);
Injectable()(RateLimitGuard);

const CALLS: Readonly<Record<string, (context: ExecutionContext) => GuardedCall>> = {
  http: httpCall,
  graphql: resolverCall,
  ws: messageCall,
};

/** Resolves if the call may go on, and throws its refusal if not. */
export async function guard<Request>(
  context: ExecutionContext,
  middleware: Middleware<Request> | undefined,
): Promise<true> {
  const call = middleware && CALLS[context.getType()]?.(context);
  if (!call) return true;
  const answer = await middleware.decide(call.request, call.native as Request);
  call.apply(answer, middleware.warn);
  if (answer.refusal) throw await call.exceptionFor(await middleware.ownRefusal(answer, call.native as Request));
  return true;
}
