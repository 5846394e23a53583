import type { IncomingMessage, ServerResponse } from 'node:http';
import { BoundedBody } from '../common/bounded-body.js';
import type { BodySource } from '../request/facts.js';
import { CUT_SHORT, Problem, tooLarge } from '../request/problem.js';
import { BodyBudget, type BodyClaim } from './body-budget.js';
import { whenClosed } from './closing.js';

// A body is left in its request's own buffer, so whoever reads it next gets it as it came. Asking a stream for more
// than it has makes it buffer that much, and takes nothing.

/** A departure is noticed only once all that the client sent before it has been read. */
const READ_AHEAD_BYTES = 1024 * 1024;

const TIMEOUT_MS = 60_000;

export const BODY_TAKEN =
  'A rule needs the body, and something has read it without leaving it parsed. Put rateLimit before that.';

const TOO_SLOW = new Problem(408, `The body did not arrive within ${TIMEOUT_MS / 1000} s.`);
const NO_ROOM = new Problem(503, 'Too many large requests are under way. Try again later.');

const forRules = new BodyBudget(256 * 1024 * 1024);
const forReadAhead = new BodyBudget(64 * 1024 * 1024);

function claimUntilClosed(budget: BodyBudget, sender: string, response: ServerResponse): BodyClaim {
  const claim = budget.claimFor(sender);
  whenClosed(response, claim.release);
  return claim;
}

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
  if (!claimUntilClosed(forReadAhead, request.socket.remoteAddress ?? '', response).resize(bytes)) return;
  dropIfUnread(request, response);
  const early = request.read(bytes + 1);
  if (early) request.unshift(early);
}

/** The same for a standard `Request`. */
export function readWebAhead(request: Request): void {
  if (!request.body || request.bodyUsed || request.body.locked) return;
  if (Number(request.headers.get('content-length')) > READ_AHEAD_BYTES) return;
  new BoundedBody(READ_AHEAD_BYTES).read(request.clone().body).catch(() => {});
}

/** Waits for the whole body, and gives it without using it up. */
export function peekBody(
  request: IncomingMessage,
  response: ServerResponse,
  maxBytes: number,
  sender: string,
): Promise<BodySource> {
  if (Number(request.headers['content-length']) > maxBytes) return Promise.resolve(tooLarge(maxBytes));
  if (request.destroyed) return Promise.resolve(CUT_SHORT);
  askForBody(response);
  dropIfUnread(request, response);
  const claim = claimUntilClosed(forRules, sender, response);
  let unparsedSize = 0;
  const hold = (size: number, parsedSize = 0): Problem | undefined => {
    unparsedSize = size;
    if (claim.resize(size + parsedSize)) return undefined;
    // Bodies that are being parsed side by side must not all be refused for each other.
    claim.release();
    return NO_ROOM;
  };
  request.once('end', () => claim.resize(unparsedSize));
  return new Promise((resolve) => {
    const timer = setTimeout(() => end(TOO_SLOW), TIMEOUT_MS).unref();
    const onClose = (): void => end(CUT_SHORT);
    const onEmpty = (): void => end(undefined);
    const end = (source: BodySource): void => {
      clearTimeout(timer);
      claim.whileArriving(undefined);
      request.off('readable', onReadable).off('end', onEmpty).off('close', onClose);
      resolve(source);
    };
    const look = (): BodySource | 'pending' => {
      // Reading the end of an empty body would emit 'end' before the application listens for it.
      if (request.complete && request.readableLength === 0) return undefined;
      if (request.socket.destroyed) return CUT_SHORT;
      if (hold(request.readableLength)) return NO_ROOM;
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
    claim.whileArriving(() => end(NO_ROOM));
    if (!onReadable()) request.on('readable', onReadable).on('end', onEmpty).on('close', onClose);
  });
}

/** The same for a standard `Request`, whose copy shares what has been read. */
export async function peekWebBody(request: Request, maxBytes: number, sender: string): Promise<BodySource> {
  if (request.bodyUsed) throw new Error(BODY_TAKEN);
  if (Number(request.headers.get('content-length')) > maxBytes) return tooLarge(maxBytes);
  if (!request.body) return undefined;
  const reader = request.clone().body!.getReader();
  const claim = forRules.claimFor(sender);
  const body = new BoundedBody(maxBytes);
  let problem: Problem | undefined;
  // Cancelling is not awaited, since a cloned stream is only cancelled once its twin has ended too.
  const stop = (why: Problem): void => {
    problem ??= why;
    reader.cancel().catch(() => {});
  };
  const timer = setTimeout(() => stop(TOO_SLOW), TIMEOUT_MS);
  claim.whileArriving(() => stop(NO_ROOM));
  try {
    for (let size = 0, next = await reader.read(); !next.done; next = await reader.read()) {
      size += next.value.length;
      if (!body.add(next.value)) stop(tooLarge(maxBytes));
      else if (!claim.resize(size)) stop(NO_ROOM);
    }
  } catch {
    problem ??= CUT_SHORT;
  }
  clearTimeout(timer);
  claim.whileArriving(undefined);
  if (!problem)
    return {
      bytes: body.bytes()!,
      hold: (size, parsedSize = 0) => (claim.resize(size + parsedSize) ? undefined : NO_ROOM),
      release: claim.release,
    };
  claim.release();
  return problem;
}
