import { ArgumentError } from '../../common/arguments.js';
import type { Warn } from '../../common/warnings.js';
import { peekWebBody, readWebAhead } from '../../http/body.js';
import { readsCostHeader, settleFromHeaders } from '../../http/cost-headers.js';
import { FLAG_HEADER, markRequest } from '../../http/flag.js';
import { addHeaders, keepExposed } from '../../http/merge.js';
import type { HttpRequest } from '../../http/request.js';
import type { Trail } from '../../http/trail.js';
import type { Answer, HeaderList } from '../../http/types.js';
import type { BodySource } from '../../request/facts.js';
import { mayHoldSlots } from '../../rules/enforce.js';
import type { OwnRefusal } from './middleware.js';
import type { MiddlewareOptions } from './options.js';
import type { Unfinished } from './unfinished.js';

const END_UNSEEN =
  'The handler passed the request on, as Next.js middleware does, so its response cannot be seen from here. ' +
  'countStatuses counts every such request, and a concurrency limit holds no slot. Limit the route handler instead.';

/** These may hold the server's own address, which on one machine is the socket's too. */
const URL_HEADERS = new Set(['host', 'origin', 'referer', 'x-forwarded-host']);

/** A standard `Request`. */
export class WebRequest implements HttpRequest {
  constructor(
    readonly request: Request,
    readonly trail: Trail,
    readonly peerAddress: string | undefined,
    /** Whether the user's `address` gave it, perhaps from a header of their platform. */
    readonly isGiven: boolean,
    readonly hasLostPeer = false,
  ) {}

  get method(): string {
    return this.request.method;
  }

  get target(): string {
    return this.request.url;
  }

  get host(): string {
    return this.header('host') ?? new URL(this.request.url).host;
  }

  get addressRemedy(): string | undefined {
    return this.isGiven ? 'Have the option `address` return one IP address for every request.' : undefined;
  }

  // An address that was read from a header is already the client's, so there is nothing to warn about. The other
  // headers may well disagree: Next.js adds an X-Forwarded-For of its own.
  resolveAddress(): string | undefined {
    const { peerAddress, isGiven } = this;
    if (!isGiven || !peerAddress) return undefined;
    for (const [name, value] of this.request.headers) {
      if (value.includes(peerAddress) && !URL_HEADERS.has(name)) return peerAddress;
    }
    return undefined;
  }

  header(name: string): string | undefined {
    return this.request.headers.get(name) ?? undefined;
  }

  readBody(maxBytes: number, sender: string): Promise<BodySource> {
    return peekWebBody(this.request, maxBytes, sender);
  }

  signal(): AbortSignal {
    readWebAhead(this.request);
    return this.request.signal;
  }
}

/** For a runtime that tells no address, where every client would otherwise share one count. */
export function requireKey<Native>(options: MiddlewareOptions<Native>): void {
  const [name, given] = options.rules ? ['identify', options.identify] : ['key', options.key];
  if (given) return;
  throw new ArgumentError(name, given, `No client address is known here. Give \`${name}\`, or \`address\`.`);
}

/** Some runtimes make headers immutable, and the only way to find out is to try. */
function edited<Message extends { headers: Headers }>(
  message: Message,
  copy: () => Message,
  edit: (headers: Headers) => void,
): Message {
  try {
    edit(message.headers);
    return message;
  } catch {
    const editable = copy();
    edit(editable.headers);
    return editable;
  }
}

/** The request with the flag set, and without any that the client sent. */
export function withFlag(request: Request, flag: string | undefined): Request {
  if (flag === undefined && !request.headers.has(FLAG_HEADER)) return request;
  const value = markRequest(request, flag);
  const flagged = edited(
    request,
    () => new Request(request),
    (headers) => (value === undefined ? headers.delete(FLAG_HEADER) : headers.set(FLAG_HEADER, value)),
  );
  if (flagged !== request) markRequest(flagged, value);
  return flagged;
}

export function withHeaders(response: Response, list: HeaderList): Response {
  return edited(
    response,
    () => new Response(response.body, response),
    (headers) => {
      addHeaders({ getHeader: (name) => headers.get(name), setHeader: (...pair) => headers.set(...pair) }, list);
      keepExposed(headers, 'set', list);
    },
  );
}

/** Completes a new response that has the status and body of `own`. */
export function asRefusal(response: Response, { headers, refusal }: Answer, own: OwnRefusal): Response {
  withHeaders(withHeaders(response, headers), refusal!.headers);
  for (let i = 0; i < own.headers.length; i += 2) {
    const name = own.headers[i]!;
    response.headers[name === 'set-cookie' ? 'append' : 'set'](name, own.headers[i + 1]!);
  }
  return response;
}

/** What `NextResponse.next()` and `NextResponse.rewrite()` give is an instruction, and its 200 is nobody's status. */
const passesOn = ({ headers }: Response): boolean =>
  headers.has('x-middleware-next') || headers.has('x-middleware-rewrite');

/** Ends the reservation: at once, unless it holds a concurrency slot, which is kept until the body has been sent. */
export function ending<Sent extends Response | undefined>(
  response: Sent,
  request: Request,
  { reservation, decision }: Answer,
  warn: Warn,
  unfinished: Unfinished,
): Sent | Response {
  if (!reservation) return response;
  if (!response || passesOn(response)) {
    warn(END_UNSEEN);
    unfinished.add(reservation.end(undefined));
    return response;
  }
  const { status, headers, body } = response;
  if (readsCostHeader(reservation)) unfinished.add(settleFromHeaders(reservation, status, (name) => headers.get(name)));
  // A shadow rule has no part in the decision.
  const holdsSlots =
    reservation.charges.some(({ policy }) => policy.holdsSlots) || (decision && mayHoldSlots(decision));
  if (!holdsSlots || request.method === 'HEAD' || !body) {
    unfinished.add(reservation.end(status));
    return response;
  }

  reservation.responseBegan(status);
  let hasEnded = false;
  const end = (): Promise<unknown> | undefined => {
    if (!hasEnded) unfinished.add(reservation.end(status));
    hasEnded = true;
    return unfinished.done();
  };
  const { readable, writable } = endingStream(Number(headers.get('content-length') ?? Infinity), end);
  unfinished.offer(body.pipeTo(writable, { signal: request.signal }).then(end, end));
  return new Response(readable, response);
}

/** Waits for `end` before the reader can tell that a body is over: by its close, its failure, or its last byte. */
function endingStream(length: number, end: () => Promise<unknown> | undefined): TransformStream {
  let left = length;
  const finish = async (): Promise<void> => void (await end());
  const transformer = {
    async transform(chunk: Uint8Array, controller: TransformStreamDefaultController) {
      left -= chunk.byteLength;
      if (left <= 0) await end();
      controller.enqueue(chunk);
    },
    flush: finish,
    cancel: finish,
  };
  return new TransformStream(transformer);
}
