import type { IncomingMessage, ServerResponse } from 'node:http';
import { BoundedBody } from '../common/bounded-body.js';
import type { BodySource } from '../request/facts.js';
import { CUT_SHORT, Problem, tooLarge } from '../request/problem.js';
import { whenClosed } from './closing.js';

// A body is left in its request's own buffer, so whoever reads it next gets it as it came. Asking a stream for more
// than it has makes it buffer that much, and takes nothing.

/** A departure is noticed only once all that the client sent before it has been read. */
export const READ_AHEAD_BYTES = 1024 * 1024;

/** A stream may buffer this much anyway. Such bodies are outside the budgets, so large ones cannot crowd them out. */
const SMALL_BYTES = 64 * 1024;
const TIMEOUT_MS = 60_000;

export const BODY_TAKEN =
  'A rule needs the body, and something has read it without leaving it parsed. Put rateLimit before that.';

const TOO_SLOW = new Problem(408, `The body did not arrive within ${TIMEOUT_MS / 1000} s.`);
const NO_ROOM = new Problem(503, 'Too many large requests are under way. Try again later.');

/** The bytes that the bodies of one process may hold together. */
class Budget {
  #left: number;

  constructor(bytes: number) {
    this.#left = bytes;
  }

  /** Gives the function that resizes one request's share, and says whether there was room. */
  shareFor(response: ServerResponse): (bytes: number) => boolean {
    let held = 0;
    let isOver = false;
    const resize = (bytes: number): boolean => {
      const wanted = bytes > SMALL_BYTES && !isOver ? bytes : 0;
      if (wanted - held > this.#left) return false;
      this.#left -= wanted - held;
      held = wanted;
      return !isOver;
    };
    whenClosed(response, () => {
      isOver = true;
      resize(0);
    });
    return resize;
  }
}

const forRules = new Budget(256 * 1024 * 1024);
const forReadAhead = new Budget(64 * 1024 * 1024);

export function hasBody({ headers }: IncomingMessage): boolean {
  return headers['transfer-encoding'] !== undefined || Number(headers['content-length'] ?? 0) > 0;
}

/** Answers `Expect: 100-continue`, unless Node or an earlier call has. */
export function askForBody(response: ServerResponse & { _sent100?: boolean }): void {
  const { headers, httpVersion } = response.req;
  if (headers.expect !== undefined && httpVersion === '1.1' && !response._sent100) response.writeContinue();
}

/** Node drops a body that nobody wanted only if nothing has begun to read it. */
function dropIfUnread(request: IncomingMessage, response: ServerResponse): void {
  response.once('finish', () => request.readableFlowing === null && request.resume());
}

/** Keeps the connection of a held request being read, so that its end is seen. */
export function readAhead(request: IncomingMessage, response: ServerResponse): void {
  const bytes = Math.min(Number(request.headers['content-length'] ?? Infinity), READ_AHEAD_BYTES);
  if (!hasBody(request) || request.complete || request.readableFlowing !== null || request.readableLength > bytes)
    return;
  if (!forReadAhead.shareFor(response)(bytes)) return;
  dropIfUnread(request, response);
  const early = request.read(bytes + 1);
  if (early) request.unshift(early);
}

/** Waits for the whole body, and gives it without using it up. */
export function peekBody(request: IncomingMessage, response: ServerResponse, maxBytes: number): Promise<BodySource> {
  if (Number(request.headers['content-length']) > maxBytes) return Promise.resolve(tooLarge(maxBytes));
  if (request.destroyed) return Promise.resolve(CUT_SHORT);
  askForBody(response);
  dropIfUnread(request, response);
  const resize = forRules.shareFor(response);
  const hold = (size: number): Problem | undefined => (resize(size) ? undefined : NO_ROOM);
  return new Promise((resolve) => {
    const timer = setTimeout(() => end(TOO_SLOW), TIMEOUT_MS).unref();
    const onClose = (): void => end(CUT_SHORT);
    const onEmpty = (): void => end(undefined);
    const end = (source: BodySource): void => {
      clearTimeout(timer);
      request.off('readable', onReadable).off('end', onEmpty).off('close', onClose);
      resolve(source);
    };
    const look = (): BodySource | 'pending' => {
      // Reading the end of an empty body would emit 'end' before the application listens for it.
      if (request.complete && request.readableLength === 0) return undefined;
      if (request.socket.destroyed) return CUT_SHORT;
      if (!resize(request.readableLength)) return NO_ROOM;
      const bytes: Buffer | null = request.read(maxBytes + 1);
      if (!bytes) return 'pending';
      request.unshift(bytes);
      return bytes.length > maxBytes ? tooLarge(maxBytes) : { bytes, hold };
    };
    const onReadable = (): boolean => {
      const source = look();
      if (source !== 'pending') end(source);
      return source !== 'pending';
    };
    if (!onReadable()) request.on('readable', onReadable).on('end', onEmpty).on('close', onClose);
  });
}

/** The same for a standard `Request`, whose copy shares what has been read. */
export async function peekWebBody(request: Request, maxBytes: number): Promise<BodySource> {
  if (request.bodyUsed) throw new Error(BODY_TAKEN);
  if (Number(request.headers.get('content-length')) > maxBytes) return tooLarge(maxBytes);
  if (!request.body) return undefined;
  return new BoundedBody(maxBytes).read(request.clone().body).then(
    (bytes) => (bytes ? { bytes } : tooLarge(maxBytes)),
    () => CUT_SHORT,
  );
}
