import { Pool } from 'undici';
import type { Logger } from '../log.js';

const MAX_CONNECT_MS = 10_000;
const LOG_EVERY_MS = 1000;

/** A server behind the gateway, and the connections that are kept open to it. */
export class Upstream {
  readonly pool: Pool;
  /** The `Host` to send in place of the client's. TLS checks the certificate against it, so no client may choose it. */
  readonly ownHost: string | undefined;
  readonly #log: Logger;
  #loggedAt = -Infinity;
  #failures = 0;

  constructor(
    readonly url: string,
    readonly timeoutMs: number,
    log: Logger,
  ) {
    // An event stream may be quiet for any length of time, so a body has no timeout.
    const connectTimeout = Math.min(timeoutMs, MAX_CONNECT_MS);
    this.pool = new Pool(url, { connectTimeout, headersTimeout: timeoutMs, bodyTimeout: 0 });
    this.ownHost = url.startsWith('https:') ? new URL(url).host : undefined;
    this.#log = log;
  }

  /** An outage under load gives one line a second, with the number of failures since the last line. */
  failed(error: NodeJS.ErrnoException): void {
    this.#failures++;
    const now = performance.now();
    if (now - this.#loggedAt < LOG_EVERY_MS) return;
    this.#log.error(
      { upstream: this.url, error: error.message || error.code, failures: this.#failures },
      'upstream failed',
    );
    this.#loggedAt = now;
    this.#failures = 0;
  }
}
