import type { IncomingHttpHeaders } from 'node:http';
import { BoundedBody } from '../../common/bounded-body.js';
import { decompressed } from '../../request/body.js';
import type { BodySink } from './decoding.js';
import { watchingFor } from './key-watch.js';

// Providers quote the key that they were sent, mostly in errors.

const MAX_ERROR_BYTES = 1024 * 1024;
/** Shorter text turns up by chance. */
const MIN_SECRET_LENGTH = 8;
/** A local server's key is often a phrase, such as `sk-no-key-required`, which a good answer may hold too. */
const MIN_WATCHED_LENGTH = 24;

/** The keys that an upstream's own headers hold. */
export class Secrets {
  readonly #keys: readonly string[];
  readonly #watched: readonly Buffer[];

  constructor(headerValues: readonly string[]) {
    const keys = headerValues.map((value) => value.replace(/^\w+ +/, ''));
    this.#keys = keys.filter(({ length }) => length >= MIN_SECRET_LENGTH);
    this.#watched = keys.filter(({ length }) => length >= MIN_WATCHED_LENGTH).map((key) => Buffer.from(key));
  }

  areIn(text: string | Buffer): boolean {
    return this.#keys.some((key) => text.includes(key));
  }

  removeFrom(headers: IncomingHttpHeaders): void {
    for (const name in headers) if (this.areIn(`${headers[name]}`)) delete headers[name];
  }

  /** For a successful body, which may be long or streamed, and so cannot be held. */
  watch(encoding: string | undefined, sink: BodySink, onFound: () => void): BodySink {
    return this.#watched.length > 0 ? watchingFor(this.#watched, encoding, sink, onFound) : sink;
  }

  /** Holds an error's body until it ends. It goes to the sink that `pass` gives, unless it has a key or cannot be read. */
  screen(encoding: string | undefined, pass: () => BodySink, withhold: () => void): BodySink {
    const held = new BoundedBody(MAX_ERROR_BYTES);
    return {
      write: (chunk) => held.add(chunk) || true,
      end: () => {
        const body = held.chunks && Buffer.concat(held.chunks);
        const plain = body && decompressed(body, encoding, MAX_ERROR_BYTES);
        if (!body || !Buffer.isBuffer(plain) || this.areIn(plain)) return withhold();
        const sink = pass();
        sink.write(body);
        sink.end();
      },
      on() {},
    };
  }
}
