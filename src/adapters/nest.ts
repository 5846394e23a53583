import {
  applyDecorators,
  type CanActivate,
  type DynamicModule,
  type FactoryProvider,
  Module,
  type ModuleMetadata,
  SetMetadata,
  UseGuards,
} from '@nestjs/common';
import { APP_GUARD } from '@nestjs/core';
import { Backstop } from './nest/backstop.js';
import { type NestRequest, OPTIONS, RateLimitGuard, ROUTE } from './nest/guard.js';
import type { MiddlewareOptions, RouteOptions } from './shared/options.js';

export { RateLimitGuard };

export type RateLimitOptions<Request = NestRequest> = MiddlewareOptions<Request>;

export interface RateLimitAsyncOptions<Request = NestRequest>
  extends Pick<ModuleMetadata, 'imports'>,
    Pick<FactoryProvider<RateLimitOptions<Request>>, 'inject' | 'useFactory'> {}

/** A guard with options of its own, for `@UseGuards(...)` or `app.useGlobalGuards(...)`. */
export function rateLimit<Request = NestRequest>(options: RateLimitOptions<Request>): CanActivate {
  return new RateLimitGuard(options);
}

/** Guards every HTTP route of the application, and every GraphQL query, mutation and subscription. */
// biome-ignore lint/complexity/noStaticOnlyClass: a Nest module is a class.
export class RateLimitModule {
  static forRoot<Request = NestRequest>(options: RateLimitOptions<Request>): DynamicModule {
    return RateLimitModule.forRootAsync({ useFactory: () => options });
  }

  static forRootAsync<Request = NestRequest>({ imports, ...factory }: RateLimitAsyncOptions<Request>): DynamicModule {
    return {
      module: RateLimitModule,
      global: true,
      imports,
      providers: [{ provide: OPTIONS, ...factory }, { provide: APP_GUARD, useClass: RateLimitGuard }, Backstop],
      exports: [OPTIONS],
    };
  }
}

Module({})(RateLimitModule);

/** Gives a controller, a resolver, a gateway or one of their methods its own limiter, or changes the guard's options. */
export function RateLimit<Request = NestRequest>(options: RouteOptions<Request>): ClassDecorator & MethodDecorator {
  return applyDecorators(SetMetadata(ROUTE, options), UseGuards(Backstop));
}

/** Lets the calls of a class or a method through uncounted. */
export function SkipRateLimit(): ClassDecorator & MethodDecorator {
  return SetMetadata(ROUTE, false);
}
