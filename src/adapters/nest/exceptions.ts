// A refusal as the exception that each kind of call knows how to send.

import { HttpException, HttpStatus } from '@nestjs/common';
import type { OwnRefusal } from '../shared/middleware.js';
import type { RequestOnNode } from '../shared/requests.js';

type BodyWriter = (body: unknown) => unknown;

function contentOf({ headers, body }: OwnRefusal): { type: string; content: unknown } {
  const at = headers.indexOf('content-type');
  const type = at < 0 ? '' : headers[at + 1]!;
  const text = Buffer.from(body as Uint8Array).toString();
  return { type, content: /json/.test(type) ? JSON.parse(text) : text };
}

/** Nest wraps text in JSON of its own. */
export function httpException(
  refusal: OwnRefusal,
  request: RequestOnNode,
  response: { raw?: unknown; send: BodyWriter; json: BodyWriter },
): HttpException {
  const { type, content } = contentOf(refusal);
  request.setHeaders(refusal.headers.filter((_, i, all) => all[i - (i % 2)] !== 'content-type'));
  // Nest 11 warns of any type but plain JSON, and replaces it. So ours is set once Nest has looked.
  const method = response.raw ? 'send' : 'json';
  const send = response[method];
  response[method] = (body) => {
    if (body === content) request.setHeader('content-type', type);
    return send.call(response, body);
  };
  return new HttpException(content as object, refusal.status);
}

function membersOf(refusal: OwnRefusal): { message: string; code: string | undefined } {
  const { content } = contentOf(refusal);
  const { detail, ...others } = typeof content === 'string' ? { detail: content } : Object(content);
  return { message: detail ?? 'Too many requests.', code: HttpStatus[refusal.status], ...others };
}

/** Nest logs no error of this class. It would log any other, and Apollo calls a 429 an internal error. */
const ExpectedError: ErrorConstructor = Object.getPrototypeOf(HttpException);

export function graphqlError(refusal: OwnRefusal): Error {
  const { message, ...extensions } = membersOf(refusal);
  return Object.assign(new ExpectedError(message), { extensions });
}

/** A connection of ws has `readyState`, and one of Socket.IO does not. */
interface MessageClient {
  readonly readyState?: number;
  send(text: string): void;
  on(event: string, listener: (data: object) => void): void;
}

const refusals = new WeakSet<object>();
const relaying = new WeakSet<object>();

export async function wsException(refusal: OwnRefusal, client: MessageClient, pattern: string): Promise<Error> {
  const { WsException } = await import('@nestjs/websockets');
  const data = { ...membersOf(refusal), status: 'error', cause: { pattern } };
  refusals.add(data);
  // Before Nest 12, an exception is only emitted on a connection of ws, and never sent.
  if (client.readyState !== undefined && !relaying.has(client)) {
    relaying.add(client);
    client.on('exception', (data) => refusals.has(data) && client.send(JSON.stringify({ event: 'exception', data })));
  }
  return new WsException(data);
}
