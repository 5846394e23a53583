// gRPC's own part of a request, beyond HTTP/2: the message's prefix, its compression and the timeout.
import { gunzipSync, inflateSync } from 'node:zlib';
import { CallFailure, GRPC_STATUS } from './protocol.js';

/** A byte that says whether the message is compressed, and four for its length. */
const PREFIX_BYTES = 5;

const INFLATERS = new Map([
  ['gzip', gunzipSync],
  ['deflate', inflateSync],
]);
export const ENCODINGS: string = ['identity', ...INFLATERS.keys()].join();

const MS_PER_UNIT = { H: 3_600_000, M: 60_000, S: 1000, m: 1, u: 1e-3, n: 1e-6 };

const NOT_ONE_MESSAGE = new CallFailure(GRPC_STATUS.unimplemented, 'Send exactly one message in a call.');
const CUT_SHORT = new CallFailure(GRPC_STATUS.internal, 'The message was cut short.');

const tooLarge = (maxBytes: number): CallFailure =>
  new CallFailure(
    GRPC_STATUS.resourceExhausted,
    `The message is larger than ${maxBytes} bytes. Send less in one call.`,
  );

/** Gathers the one message of a call. It keeps text, since a chunk would keep alive all that was read along with it. */
export class MessageReader {
  readonly #maxBytes: number;
  #body = '';
  /** That of the whole body, once its prefix has come. */
  #length: number | undefined;

  constructor(maxBytes: number) {
    this.#maxBytes = maxBytes;
  }

  /** Says what is wrong as soon as that shows, so that no more is kept. */
  add(chunk: Buffer): CallFailure | undefined {
    this.#body += chunk.toString('latin1');
    if (this.#body.length < PREFIX_BYTES) return undefined;
    this.#length ??= PREFIX_BYTES + lengthIn(this.#body);
    if (this.#length > PREFIX_BYTES + this.#maxBytes) return tooLarge(this.#maxBytes);
    return this.#body.length > this.#length ? NOT_ONE_MESSAGE : undefined;
  }

  end(encoding: string | undefined): string | CallFailure {
    const body = this.#body;
    if (body.length !== this.#length) return body === '' ? NOT_ONE_MESSAGE : CUT_SHORT;
    const message = body.slice(PREFIX_BYTES);
    return body[0] === '\0' ? message : inflated(message, encoding ?? 'identity', this.#maxBytes);
  }
}

function lengthIn(prefix: string): number {
  let length = 0;
  for (let i = 1; i < PREFIX_BYTES; i++) length = length * 256 + prefix.charCodeAt(i);
  return length;
}

function inflated(message: string, encoding: string, maxBytes: number): string | CallFailure {
  const inflate = INFLATERS.get(encoding);
  if (!inflate) {
    const status = encoding === 'identity' ? GRPC_STATUS.internal : GRPC_STATUS.unimplemented;
    return new CallFailure(status, 'The message is compressed, so its grpc-encoding must be gzip or deflate.');
  }
  try {
    return inflate(Buffer.from(message, 'latin1'), { maxOutputLength: maxBytes }).toString('latin1');
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE') return tooLarge(maxBytes);
    return new CallFailure(GRPC_STATUS.internal, `The message is not valid ${encoding}.`);
  }
}

export function framed(message: string): string {
  const { length } = message;
  return String.fromCharCode(0, length >>> 24, (length >>> 16) & 255, (length >>> 8) & 255, length & 255) + message;
}

/** Reads a `grpc-timeout`, such as `20m`, in whole milliseconds. */
export function timeoutOf(header: string): number | CallFailure {
  if (!/^\d{1,8}[HMSmun]$/.test(header)) {
    return new CallFailure(GRPC_STATUS.internal, 'grpc-timeout is not a number and a unit, such as 20m.');
  }
  return Math.ceil(Number.parseInt(header, 10) * MS_PER_UNIT[header.at(-1) as keyof typeof MS_PER_UNIT]);
}
