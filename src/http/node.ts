import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { BodySource } from '../request/facts.js';
import { hasBody, peekBody, readAhead } from './body.js';
import { whenClosed } from './closing.js';
import type { Refusal } from './dialects.js';
import { FLAG_HEADER, isFlagHeader, markRequest } from './flag.js';
import { addHeaders } from './merge.js';
import type { HttpRequest } from './request.js';
import type { HeaderList } from './types.js';

/** A TCP socket that was reset has no peer, like a Unix socket. Unlike one, it still has an address of its own. */
export const hasLostPeer = (socket: Socket): boolean =>
  socket.remoteAddress === undefined && (socket.destroyed || socket.localAddress !== undefined);

/** A request of `node:http`, or of a framework that is built on it. */
export class NodeRequest implements HttpRequest {
  constructor(
    readonly request: IncomingMessage,
    readonly response: ServerResponse,
    /** Pass the original, where a router cuts its mount point off `url`. */
    readonly target: string = request.url ?? '/',
  ) {}

  get method(): string {
    return this.request.method ?? 'GET';
  }

  get host(): string | undefined {
    return this.request.headers.host ?? this.header(':authority');
  }

  get peerAddress(): string | undefined {
    return this.request.socket.remoteAddress;
  }

  get hasLostPeer(): boolean {
    return hasLostPeer(this.request.socket);
  }

  header(name: string): string | undefined {
    const value = this.request.headers[name];
    return typeof value === 'string' ? value : Array.isArray(value) ? value.join(', ') : undefined;
  }

  async readBody(maxBytes: number, sender: string): Promise<BodySource> {
    // In HTTP/2, no header need announce a body.
    const { stream } = this.request as { stream?: { endAfterHeaders: boolean } };
    const mayHaveBody = hasBody(this.request) || stream?.endAfterHeaders === false;
    return mayHaveBody ? peekBody(this.request, this.response, maxBytes, sender) : undefined;
  }

  signal(): AbortSignal {
    readAhead(this.request, this.response);
    const departure = new AbortController();
    whenClosed(this.response, () => this.response.writableEnded || departure.abort());
    return departure.signal;
  }
}

/** Ends the response. `headers` are the rate limit headers. */
export function sendRefusal(response: ServerResponse, refusal: Refusal, headers: HeaderList = []): void {
  writeHeadOf(response, refusal, headers);
  response.end(refusal.body);
}

/**
 * The same, for a response that no framework has wrapped. Given the body, `end` follows it with an empty write, and
 * gathering the two costs a flooded server several percent.
 */
export function sendRefusalInOneWrite(response: ServerResponse, refusal: Refusal, headers: HeaderList): void {
  writeHeadOf(response, refusal, headers);
  response.cork();
  response.write(refusal.body, 'latin1');
  response.uncork();
  response.end();
}

function writeHeadOf(response: ServerResponse, refusal: Refusal, headers: HeaderList): void {
  const { status, body, type } = refusal;
  const all = headers.concat(refusal.headers);
  all.push('content-type', type, 'content-length', `${body.length}`);
  // One list is much faster than a call for each header, and is right unless there is something to merge with.
  if (response.getHeaderNames().length === 0) response.writeHead(status, all);
  else {
    addHeaders(response, all);
    response.writeHead(status);
  }
}

/** Sets the flag on the request, and drops any that the client sent. */
export function flagRequest(request: IncomingMessage, flag: string | undefined): void {
  const { headers, rawHeaders } = request;
  if (flag === undefined && headers[FLAG_HEADER] === undefined) return;
  const value = markRequest(request, flag);
  // Node builds `headersDistinct` from `rawHeaders` when it is first read, and expects the list to be as long as it was.
  const views = [headers, request.headersDistinct ?? {}];
  for (const view of views) delete view[FLAG_HEADER];
  for (let i = rawHeaders.length - 2; i >= 0; i -= 2) if (isFlagHeader(rawHeaders[i]!)) rawHeaders.splice(i, 2);
  if (value === undefined) return;
  headers[FLAG_HEADER] = value;
  views[1]![FLAG_HEADER] = [value];
  rawHeaders.push(FLAG_HEADER, value);
}
