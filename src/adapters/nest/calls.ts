// The three kinds of call that Nest puts before a guard, each as a request.

import type { ServerResponse } from 'node:http';
import type { ExecutionContext } from '@nestjs/common';
import type { Request } from 'express';
import type { FastifyReply, FastifyRequest } from 'fastify';
import type { Warn } from '../../common/warnings.js';
import { whenClosed } from '../../http/closing.js';
import type { HttpRequest } from '../../http/request.js';
import { attachTrail, Trail, trailOn } from '../../http/trail.js';
import type { Answer } from '../../http/types.js';
import type { OwnRefusal } from '../shared/middleware.js';
import { RequestOnExpress, RequestOnFastify, type RequestOnNode } from '../shared/requests.js';
import { graphqlError, httpException, wsException } from './exceptions.js';
import { type Handshake, handshakeOf, MessageRequest } from './handshakes.js';

export interface GuardedCall {
  readonly request: HttpRequest;
  /** What the user's functions get. */
  readonly native: object;
  apply(answer: Answer, warn: Warn): void;
  exceptionFor(refusal: OwnRefusal): unknown;
}

const END_UNSEEN =
  'A guard cannot see a WebSocket message end, so countStatuses counts every one, and a concurrency limit holds no slot.';

export function httpCall(context: ExecutionContext): GuardedCall {
  const [native, response] = context.getArgs();
  const request = response.raw ? new RequestOnFastify(native, response) : new RequestOnExpress(native, response);
  return {
    request,
    native,
    apply: (answer) => request.apply(answer, native),
    exceptionFor: (refusal) => httpException(refusal, request, response),
  };
}

export function messageCall(context: ExecutionContext): GuardedCall {
  const [client, data] = context.getArgs();
  const call = callOnSocket(context, handshakeOf(client), { client, data });
  return { ...call, exceptionFor: (refusal) => wsException(refusal, client, context.switchToWs().getPattern()) };
}

function callOnSocket(context: ExecutionContext, handshake: Handshake, extras: object): GuardedCall {
  return {
    request: new MessageRequest(handshake, attachTrail(context)),
    native: Object.assign(Object.create(handshake), extras),
    apply({ reservation }, warn) {
      if (!reservation) return;
      warn(END_UNSEEN);
      void reservation.end(undefined);
    },
    exceptionFor: graphqlError,
  };
}

// A resolver's last two arguments are the operation's context and the field's place in it.
export const isRootField = (context: ExecutionContext): boolean => context.getArgs().at(-1).path?.prev === undefined;

/** What the fields of one HTTP request have in common. */
interface Operations {
  /** The least that any field has had left. The response's headers are that field's. */
  remaining: number;
  /** The list headers as earlier middleware left them, since a list would grow with every field. */
  readonly lists: readonly (readonly [name: string, value: string])[];
}

const operationsByRequest = new WeakMap<object, Operations>();

/** Each field is a call, or one request could hold any number under aliases. */
export function resolverCall(context: ExecutionContext): GuardedCall {
  const operation = context.getArgs().at(-2);
  const native = operation.req ?? operation.reply?.request ?? operation.request;
  const request = requestWithResponse(native, operation.reply);
  if (!request) return callOnSocket(context, handshakeOf(native?.extra ?? native ?? operation), { client: native });

  const known = operationsByRequest.get(native);
  const lists = ['ratelimit', 'ratelimit-policy'].map((name) => [name, `${request.getHeader(name) ?? ''}`] as const);
  const operations = known ?? { remaining: Infinity, lists };
  operationsByRequest.set(native, operations);
  // What middleware has charged for the request pays for its first field.
  const trail = attachTrail(context, trailOn(context) ?? (known ? new Trail() : request.trail));

  return {
    request: Object.assign(request, { trail }),
    native,
    apply(answer) {
      const { decision, reservation } = answer;
      // The response's status is 200 whatever became of the field, so it gives nothing back.
      if (reservation) whenClosed(request.response, () => reservation.end(undefined));
      if (!decision || decision.remaining > operations.remaining || request.response.headersSent) return;
      operations.remaining = decision.remaining;
      for (const [name, value] of operations.lists) if (answer.headers.includes(name)) request.setHeader(name, value);
      request.apply({ ...answer, reservation: undefined, refusal: undefined }, native);
    },
    exceptionFor: graphqlError,
  };
}

/** Undefined for an operation that came over a WebSocket. */
function requestWithResponse(
  native: Partial<Request & FastifyRequest> | undefined,
  reply: FastifyReply | undefined,
): RequestOnNode | undefined {
  if (native?.res) return new RequestOnExpress(native as Request, native.res);
  // Apollo passes on Fastify's request without its reply. The socket knows which response it is to send.
  const raw = (native?.raw?.socket as { _httpMessage?: ServerResponse } | undefined)?._httpMessage;
  const own = raw && { raw, getHeader: raw.getHeader.bind(raw), header: raw.setHeader.bind(raw) };
  const found = native?.headers?.upgrade === undefined && (reply?.raw ? reply : own);
  return found ? new RequestOnFastify(native as FastifyRequest, found as FastifyReply) : undefined;
}
