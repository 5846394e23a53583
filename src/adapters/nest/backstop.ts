import { type CanActivate, type ExecutionContext, Inject, Injectable, type Type } from '@nestjs/common';
import { ApplicationConfig, MetadataScanner, ModulesContainer } from '@nestjs/core';
import { ArgumentError } from '../../common/arguments.js';
import type { RouteOptions } from '../shared/options.js';
import { Routes } from '../shared/routes.js';
import { guard, guardsOn, isOurs, placeOf, RateLimitGuard, routeOn, warnThroughNest } from './guard.js';
import { isGateway, kindOf, obstacleTo } from './handlers.js';
import { watchConnections } from './handshakes.js';

/** Each module that uses `@RateLimit` gets a backstop, and the first looks after the whole application. */
const claimed = new WeakSet<ModulesContainer>();

/** Sees that no `@RateLimit` goes unheeded: it applies one that no guard would, and stops the start if it cannot. */
export class Backstop implements CanActivate {
  readonly #config: ApplicationConfig;
  readonly #modules: ModulesContainer | undefined;
  readonly #routes = new Routes<unknown>({}, warnThroughNest());

  constructor(config: ApplicationConfig, modules: ModulesContainer) {
    this.#config = config;
    this.#modules = claimed.has(modules) ? undefined : modules;
    claimed.add(modules);
    for (const type of this.#classes().filter(isGateway)) watchConnections(type.prototype);
  }

  onModuleInit(): void {
    const guardsFields = this.#wrappers().some(
      ({ token, instance }) =>
        token === 'GqlModuleOptions' && Object(instance).fieldResolverEnhancers?.includes('guards'),
    );
    for (const type of this.#classes()) this.#check(type, guardsFields);
  }

  canActivate(context: ExecutionContext): boolean | Promise<boolean> {
    const targets = [context.getHandler(), context.getClass()];
    const route = routeOn(targets);
    if (!route) return true;
    if (!this.#isGuarded(targets))
      return guard(
        context,
        this.#routes.meet(route, context, () => placeOf(targets)),
      );
    return context.getType() === 'ws' ? this.#runGlobalGuards(context) : true;
  }

  // Before Nest 12, no global guard runs on a gateway. One that has run charges nothing more.
  async #runGlobalGuards(context: ExecutionContext): Promise<boolean> {
    for (const each of this.#config.getGlobalGuards().filter(isOurs)) await each.canActivate(context);
    return true;
  }

  #isGuarded(targets: readonly object[]): boolean {
    return (
      this.#config.getGlobalGuards().some(isOurs) ||
      this.#config.getGlobalRequestGuards().some(({ metatype }) => isOurs(metatype)) ||
      guardsOn(targets).some(isOurs)
    );
  }

  #check(type: Type, guardsFields: boolean): void {
    const methods = new MetadataScanner().getAllMethodNames(type.prototype).map((name) => {
      const method: object = type.prototype[name];
      return { name: `${type.name}.${name}`, method, kind: kindOf(type, method) };
    });
    const isLimited = (target: object): boolean => Boolean(routeOn([target]) ?? guardsOn([target]).some(isOurs));
    const entries = methods.filter(({ kind }) => kind !== 'field' && kind !== 'other');
    if (isLimited(type) && entries.length === 0)
      throw unenforceable(type.name, 'It has no route, query, mutation or WebSocket message. Limit a method.');

    for (const each of methods) {
      const targets = [each.method, type];
      const route = routeOn(targets);
      if (route === false || !(isLimited(each.method) || (isLimited(type) && entries.includes(each)))) continue;
      const obstacle = obstacleTo((route ?? {}) as never, each.kind, guardsFields) ?? this.#mistakeIn(route, targets);
      if (obstacle) throw unenforceable(each.name, obstacle);
    }
  }

  #mistakeIn(route: RouteOptions<unknown> | undefined, targets: readonly object[]): string | undefined {
    const guards = [...this.#config.getGlobalGuards(), ...guardsOn(targets)];
    const known = guards.flatMap((each) => (each instanceof RateLimitGuard ? each.routes : []));
    try {
      if (route)
        for (const routes of this.#isGuarded(targets) ? known : [this.#routes])
          routes.of(route, () => placeOf(targets));
      return undefined;
    } catch (error) {
      return (error as Error).message;
    }
  }

  #wrappers() {
    const modules = [...(this.#modules?.values() ?? [])];
    return modules.flatMap(({ controllers, providers }) => [...controllers.values(), ...providers.values()]);
  }

  #classes(): Type[] {
    return this.#wrappers().flatMap(({ metatype }) => (metatype?.prototype ? (metatype as Type) : []));
  }
}

Inject(ApplicationConfig)(Backstop, undefined, 0);
Inject(ModulesContainer)(Backstop, undefined, 1);
Injectable()(Backstop);

const unenforceable = (place: string, obstacle: string): ArgumentError =>
  new ArgumentError('rate limit on', place, obstacle);
