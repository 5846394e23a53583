// Which of an application's methods a limit can be enforced on, by the metadata of Nest's own decorators.

import type { Type } from '@nestjs/common';
import { Reflector } from '@nestjs/core';
import { parseLimits } from '../../algorithms/parse-limits.js';
import type { LimiterRuleOptions } from '../../http/options.js';
import { builtInOf } from '../../limiter/limiter.js';

export type HandlerKind = 'route' | 'operation' | 'field' | 'message' | 'other';

const reflector = new Reflector();
const read = (key: string, target: object): unknown => reflector.get(key, target as never);

export const isGateway = (type: Type): boolean => Boolean(read('websockets:is_gateway', type));

export function kindOf(type: Type, method: object): HandlerKind {
  if (read('path', method) !== undefined) return 'route';
  if (read('websockets:message_mapping', method)) return 'message';
  const parent = read('graphql:resolver_type', method) ?? read('graphql:resolver_type', type);
  if (['Query', 'Mutation', 'Subscription'].includes(parent as string)) return 'operation';
  return read('graphql:resolve_property', method) || read('graphql:resolve_reference', method) ? 'field' : 'other';
}

/** Why a method of this kind cannot have these options, if it cannot. */
export function obstacleTo(
  { limiter, limits, countStatuses, action }: Partial<LimiterRuleOptions<never>>,
  kind: HandlerKind,
  guardsFields: boolean,
): string | undefined {
  if (kind === 'route') return undefined;
  if (kind === 'other') return 'It is no route, resolver or WebSocket message. Call a limiter in it.';
  if (kind === 'field' && !guardsFields)
    return "Nest runs no guard on a field. Give GraphQLModule fieldResolverEnhancers: ['guards'].";
  if (countStatuses !== undefined) return 'It has no status for countStatuses. Call a limiter in it, and refund.';
  if (kind !== 'message') return undefined;
  if (action === 'flag') return 'A message has no header to flag. Call a limiter in it.';
  const own = limiter && builtInOf(limiter)?.policy.limits;
  const meters = limits === undefined || typeof limits === 'function' ? own : parseLimits(limits);
  return meters?.some(({ isHeld }) => isHeld)
    ? 'A guard cannot see a message end. Call a concurrency limiter in it, and release.'
    : undefined;
}
