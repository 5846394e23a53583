import type { IncomingMessage } from 'node:http';
import { PassThrough, type Readable } from 'node:stream';
import { BoundedBody } from '../../common/bounded-body.js';

const MAX_KEPT_BYTES = 64 * 1024;

/** A request's body on its way to the upstream. */
export class Upload {
  readonly #request: IncomingMessage;
  /** All that has been read from the client, for as long as that is kept. */
  readonly #kept: BoundedBody | undefined;
  #stream: PassThrough | undefined;

  constructor(request: IncomingMessage, mayBeRetried: boolean) {
    this.#request = request;
    if (!mayBeRetried) return;
    this.#kept = new BoundedBody(MAX_KEPT_BYTES);
    request.on('data', (chunk: Buffer) => this.#kept!.add(chunk));
  }

  get canRestart(): boolean {
    return this.#kept?.chunks !== undefined;
  }

  /**
   * The body from its first byte. undici destroys the stream when the upstream fails or answers early, so it is not
   * the request itself, whose rest is then dropped: a client that sends before it reads still gets its response.
   */
  start(): Readable {
    const request = this.#request;
    if (this.#stream) request.unpipe(this.#stream);
    const stream = new PassThrough().on('error', () => {});
    this.#stream = stream.on('close', () => stream === this.#stream && request.unpipe(stream).resume());
    for (const chunk of this.#kept?.chunks ?? []) stream.write(chunk);
    return request.pipe(stream);
  }
}
