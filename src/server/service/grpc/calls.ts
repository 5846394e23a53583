import type { IncomingHttpHeaders, ServerHttp2Stream } from 'node:http2';
import { ENCODINGS, framed, MessageReader, timeoutOf } from './framing.js';
import {
  CallFailure,
  type CallMetadata,
  GRPC_STATUS,
  type RelayedAnswer,
  type RelayedCall,
  type ThreadSettings,
} from './protocol.js';

/** The most that open calls may hold, on all connections together. */
const MAX_HELD_BYTES = 128 * 1024 * 1024;
/** About what a call takes without its message, and a chunk without its bytes. */
const CALL_BYTES = 4096;
const CHUNK_BYTES = 64;
const MAX_TIMER_MS = 2 ** 31 - 1;

const RESPONSE = { ':status': 200, 'content-type': 'application/grpc+proto' };
const WITH_TRAILERS = { waitForTrailers: true, sendDate: false };
const WITHOUT_BODY = { endStream: true, sendDate: false };
const SUCCESS = { 'grpc-status': `${GRPC_STATUS.ok}` };

const NO_SUCH_METHOD = new CallFailure(GRPC_STATUS.unimplemented, 'There is no such method.');
const TOO_LATE = new CallFailure(GRPC_STATUS.deadlineExceeded, 'The deadline has passed.');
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

interface AwaitedCall {
  readonly stream: ServerHttp2Stream;
  readonly bytes: number;
}

/** Reads each stream's one message, relays it, and writes the answer that comes back. */
export class GrpcCalls {
  readonly #settings: ThreadSettings;
  readonly #relay: (call: RelayedCall) => void;
  // By id. Not a Map, whose discarded tables would keep finished calls alive past young garbage collections.
  readonly #awaited: (AwaitedCall | undefined)[] = [];
  readonly #freeIds: number[] = [];
  readonly #farewells = new Map<ServerHttp2Stream, string>();
  #heldBytes = 0;
  #isStopping = false;

  constructor(settings: ThreadSettings, relay: (call: RelayedCall) => void) {
    this.#settings = settings;
    this.#relay = relay;
  }

  /** Whether every call that was relayed has had its answer. */
  get areAnswered(): boolean {
    return this.#freeIds.length === this.#awaited.length;
  }

  accept(stream: ServerHttp2Stream, headers: IncomingHttpHeaders): void {
    stream.on('error', ignore);
    const method = this.#settings.paths.indexOf(headers[':path']!);
    const timeout = headers['grpc-timeout'] ? timeoutOf(`${headers['grpc-timeout']}`) : Infinity;
    if (headers[':method'] !== 'POST' || !headers['content-type']?.startsWith('application/grpc')) {
      if (awaitsAnswer(stream)) stream.respond({ ':status': 415 }, WITHOUT_BODY);
    } else if (method < 0) fail(stream, NO_SUCH_METHOD);
    else if (timeout instanceof CallFailure) fail(stream, timeout);
    else if (this.#heldBytes >= MAX_HELD_BYTES) fail(stream, TOO_BUSY);
    else this.#read(stream, headers, method, timeout);
  }

  answer([id, status, text, farewell]: RelayedAnswer): void {
    const { stream, bytes } = this.#awaited[id]!;
    this.#awaited[id] = undefined;
    this.#freeIds.push(id);
    this.#heldBytes -= bytes;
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

  #read(stream: ServerHttp2Stream, headers: IncomingHttpHeaders, method: number, timeoutMs: number): void {
    const reader = new MessageReader(this.#settings.maxMessageBytes);
    const timer = timeoutMs <= MAX_TIMER_MS ? setTimeout(fail, timeoutMs, stream, TOO_LATE) : undefined;
    let bytes = CALL_BYTES;
    this.#heldBytes += bytes;
    stream.on('data', (chunk: Buffer) => {
      if (!awaitsAnswer(stream)) return;
      bytes += CHUNK_BYTES + chunk.length;
      this.#heldBytes += CHUNK_BYTES + chunk.length;
      const failure = this.#heldBytes > MAX_HELD_BYTES ? TOO_BUSY : reader.add(chunk);
      if (failure) fail(stream, failure);
    });
    stream.on('end', () => {
      if (!awaitsAnswer(stream)) return;
      const message = reader.end(headers['grpc-encoding']?.toString());
      if (message instanceof CallFailure) fail(stream, message);
      else this.#await(stream, method, message, this.#metadataIn(headers));
    });
    stream.on('close', () => {
      clearTimeout(timer);
      this.#heldBytes -= bytes;
    });
  }

  /** The main thread's copy is counted until it is answered, since a caller can leave sooner than that. */
  #await(stream: ServerHttp2Stream, method: number, message: string, metadata: CallMetadata | undefined): void {
    const bytes = CALL_BYTES + message.length;
    if (this.#heldBytes + bytes > MAX_HELD_BYTES) {
      fail(stream, TOO_BUSY);
      return;
    }
    const id = this.#freeIds.pop() ?? this.#awaited.length;
    this.#awaited[id] = { stream, bytes };
    this.#heldBytes += bytes;
    this.#relay([id, method, message, metadata]);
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
