import type { IncomingHttpHeaders, ServerHttp2Stream } from 'node:http2';
import { ENCODINGS, framed, MessageReader, timeoutOf } from './framing.js';
import type { Holdings } from './holdings.js';
import type { CallMetadata, RelayedAnswer, RelayedCall, ThreadSettings } from './protocol.js';
import { CallFailure, GRPC_STATUS } from './protocol.js';

/** About what a call takes without its headers and message, and a header or a chunk without its bytes. */
const CALL_BYTES = 4096;
const PIECE_BYTES = 64;
const MAX_TIMER_MS = 2 ** 31 - 1;

const RESPONSE = { ':status': 200, 'content-type': 'application/grpc+proto' };
const WITH_TRAILERS = { waitForTrailers: true, sendDate: false };
const WITHOUT_BODY = { endStream: true, sendDate: false };
const SUCCESS = { 'grpc-status': `${GRPC_STATUS.ok}` };

const NO_SUCH_METHOD = new CallFailure(GRPC_STATUS.unimplemented, 'There is no such method.');
const TOO_LATE = new CallFailure(GRPC_STATUS.deadlineExceeded, 'The deadline has passed.');
const TOO_SLOW = new CallFailure(GRPC_STATUS.deadlineExceeded, 'The message took too long to arrive.');
const TOO_BUSY = new CallFailure(GRPC_STATUS.unavailable, 'Too many calls are open. Try again.');

const ignore = (): void => {};

/** False once the caller has left, or has had its answer. */
const awaitsAnswer = (stream: ServerHttp2Stream): boolean => !(stream.headersSent || stream.closed || stream.destroyed);

function sendSuccess(this: ServerHttp2Stream): void {
  this.sendTrailers(SUCCESS);
}

function fail(stream: ServerHttp2Stream, { status, detail }: CallFailure): void {
  if (!awaitsAnswer(stream)) return;
  // A detail may quote the call, and be cut in the middle of a character.
  const message = encodeURI(Buffer.from(detail).toString());
  const headers = { ...RESPONSE, 'grpc-accept-encoding': ENCODINGS, 'grpc-status': status, 'grpc-message': message };
  stream.respond(headers, WITHOUT_BODY);
  // A caller that is still sending is told to stop.
  if (stream.state.remoteClose === 0) stream.close();
}

interface IncomingCall {
  readonly stream: ServerHttp2Stream;
  readonly headers: IncomingHttpHeaders;
  readonly namesAndValues: readonly string[];
  /** Those of its connection. */
  readonly holdings: Holdings;
}

interface AwaitedCall {
  readonly call: IncomingCall;
  readonly bytes: number;
}

/** Reads each stream's one message, relays it, and writes the answer that comes back. */
export class GrpcCalls {
  readonly #settings: ThreadSettings;
  readonly #relay: (call: RelayedCall) => void;
  readonly #onBusy: () => void;
  // By id. Not a Map, whose discarded tables would keep finished calls alive past young garbage collections.
  readonly #awaited: (AwaitedCall | undefined)[] = [];
  readonly #freeIds: number[] = [];
  readonly #farewells = new Map<ServerHttp2Stream, string>();
  #isStopping = false;

  constructor(settings: ThreadSettings, relay: (call: RelayedCall) => void, onBusy: () => void) {
    this.#onBusy = onBusy;
    this.#settings = settings;
    this.#relay = relay;
  }

  /** Whether every call that was relayed has had its answer. */
  get areAnswered(): boolean {
    return this.#freeIds.length === this.#awaited.length;
  }

  accept(call: IncomingCall): void {
    const { stream, headers } = call;
    stream.on('error', ignore);
    const method = this.#settings.paths.indexOf(headers[':path']!);
    const timeout = headers['grpc-timeout'] ? timeoutOf(`${headers['grpc-timeout']}`) : Infinity;
    if (headers[':method'] !== 'POST' || !headers['content-type']?.startsWith('application/grpc')) {
      if (awaitsAnswer(stream)) stream.respond({ ':status': 415 }, WITHOUT_BODY);
    } else if (method < 0) fail(stream, NO_SUCH_METHOD);
    else if (timeout instanceof CallFailure) fail(stream, timeout);
    else this.#read(call, method, timeout);
  }

  answer([id, status, text, farewell]: RelayedAnswer): void {
    const { call, bytes } = this.#awaited[id]!;
    const { stream, holdings } = call;
    this.#awaited[id] = undefined;
    this.#freeIds.push(id);
    holdings.release(bytes);
    if (status !== GRPC_STATUS.ok) fail(stream, new CallFailure(status, text));
    if (!awaitsAnswer(stream)) return;
    stream.respond(RESPONSE, WITH_TRAILERS);
    stream.on('wantTrailers', sendSuccess);
    if (farewell === undefined) stream.end(framed(text), 'latin1');
    else this.#keepOpen(stream, text, farewell);
  }

  /** Ends the calls that stay open, now and from now on. */
  sayFarewell(): void {
    this.#isStopping = true;
    for (const [stream, farewell] of this.#farewells) stream.end(framed(farewell), 'latin1');
    this.#farewells.clear();
  }

  #read(call: IncomingCall, method: number, timeoutMs: number): void {
    const { stream, headers, namesAndValues, holdings } = call;
    const { messageBytes, arrivalMs } = this.#settings.bounds;
    const bareBytes = namesAndValues.reduce((sum, text) => sum + PIECE_BYTES + text.length, CALL_BYTES);
    if (!this.#hold(call, bareBytes)) return;
    let bytes = bareBytes;
    const reader = new MessageReader(messageBytes);
    const deadline = timeoutMs <= MAX_TIMER_MS ? setTimeout(fail, timeoutMs, stream, TOO_LATE) : undefined;
    const arrival = timeoutMs > arrivalMs ? setTimeout(fail, arrivalMs, stream, TOO_SLOW) : undefined;
    stream.on('data', (chunk: Buffer) => {
      if (!awaitsAnswer(stream) || !this.#hold(call, PIECE_BYTES + chunk.length)) return;
      bytes += PIECE_BYTES + chunk.length;
      const failure = reader.add(chunk);
      if (failure) fail(stream, failure);
    });
    stream.on('end', () => {
      clearTimeout(arrival);
      if (!awaitsAnswer(stream)) return;
      const message = reader.end(headers['grpc-encoding']?.toString());
      if (message instanceof CallFailure) fail(stream, message);
      else this.#await({ call, bytes: bareBytes + message.length }, method, message);
    });
    stream.on('close', () => {
      clearTimeout(arrival);
      clearTimeout(deadline);
      holdings.release(bytes);
    });
  }

  /** Refuses the call if there is no room. */
  #hold({ stream, holdings }: IncomingCall, bytes: number): boolean {
    if (holdings.take(bytes)) return true;
    this.#onBusy();
    fail(stream, TOO_BUSY);
    return false;
  }

  /** The main thread's copy is counted until it is answered, since a caller can leave sooner than that. */
  #await(awaited: AwaitedCall, method: number, message: string): void {
    if (!this.#hold(awaited.call, awaited.bytes)) return;
    const id = this.#freeIds.pop() ?? this.#awaited.length;
    this.#awaited[id] = awaited;
    this.#relay([id, method, message, this.#metadataIn(awaited.call.headers)]);
  }

  #metadataIn(headers: IncomingHttpHeaders): CallMetadata | undefined {
    let metadata: Record<string, string> | undefined;
    for (const name of this.#settings.metadataNames) {
      if (headers[name] === undefined) continue;
      metadata ??= {};
      metadata[name] = `${headers[name]}`;
    }
    return metadata;
  }

  #keepOpen(stream: ServerHttp2Stream, message: string, farewell: string): void {
    stream.write(framed(message), 'latin1');
    this.#farewells.set(stream, farewell);
    stream.on('close', () => this.#farewells.delete(stream));
    if (this.#isStopping) this.sayFarewell();
  }
}
