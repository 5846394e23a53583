import { buildConnector } from 'undici';
import { throttle } from '../../common/timers.js';
import type { GatewayConfig } from '../../config/sections/gateway.js';
import type { Logger } from '../log.js';
import { Connection } from './connection.js';
import { UsageOption } from './usage-option.js';

const MAX_CONNECT_MS = 10_000;

/** A server behind the gateway, and the connections that are kept open to it. */
export class Upstream {
  /** The `Host` to send in place of the client's. TLS checks the certificate against it, so no client may choose it. */
  readonly ownHost: string | undefined;
  readonly usageOption = new UsageOption();
  readonly #url: string;
  readonly #log: Logger;
  /** The last one used is used next, so that those left over from a burst time out. */
  readonly #idle: Connection[] = [];
  #connector = buildConnector({});
  #isClosed = false;
  readonly #mayLog = throttle();
  #failures = 0;

  constructor(url: string, log: Logger) {
    this.ownHost = url.startsWith('https:') ? new URL(url).host : undefined;
    this.#url = url;
    this.#log = log;
  }

  setConnectTimeout(timeoutMs: number): void {
    this.#connector = buildConnector({ timeout: Math.min(timeoutMs, MAX_CONNECT_MS) });
  }

  acquire(): Connection {
    return this.#idle.pop() ?? this.connect();
  }

  connect(): Connection {
    return new Connection(this.#url, (options, callback) => this.#connector(options, callback));
  }

  release(connection: Connection): void {
    // Not at once, since undici is still in the middle of the response's end.
    if (this.#isClosed) queueMicrotask(() => connection.destroy());
    else this.#idle.push(connection);
  }

  /** Keeps no more connections. Requests that are under way or delayed still get their responses. */
  close(): void {
    this.#isClosed = true;
    for (const connection of this.#idle.splice(0)) connection.destroy();
  }

  /** An outage under load gives one line a second, with the number of failures since the last line. */
  logFailure({ message, code }: NodeJS.ErrnoException): void {
    this.#failures++;
    if (!this.#mayLog()) return;
    this.#log.error({ upstream: this.#url, error: message || code, failures: this.#failures }, 'upstream failed');
    this.#failures = 0;
  }
}

/** The upstreams in force, by URL. Each keeps its connections for as long as reloads keep its URL. */
export class Upstreams {
  readonly #log: Logger;
  #inForce: ReadonlyMap<string, Upstream> = new Map();

  constructor(log: Logger) {
    this.#log = log;
  }

  /** Changes nothing until the result is given to `commit`. */
  prepare({ upstream: routes }: GatewayConfig): ReadonlyMap<string, Upstream> {
    return new Map(routes.map(({ url }) => [url, this.#inForce.get(url) ?? new Upstream(url, this.#log)]));
  }

  commit(next: ReadonlyMap<string, Upstream>, timeoutMs: number): void {
    for (const [url, upstream] of this.#inForce) if (!next.has(url)) upstream.close();
    for (const upstream of next.values()) upstream.setConnectTimeout(timeoutMs);
    this.#inForce = next;
  }

  close(): void {
    for (const upstream of this.#inForce.values()) upstream.close();
  }
}
