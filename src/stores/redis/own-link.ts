import { Redis } from 'ioredis';
import { ArgumentError } from '../../algorithms/arguments.js';
import type { Request } from './codec.js';
import type { Link } from './link.js';

const RECONNECT_EVERY_MS = 100;

/** Our own connection, set up so that the client never queues a command or sends one twice. */
export class OwnLink implements Link {
  readonly name: string;
  readonly isCluster = false;
  lastError: Error | undefined;
  readonly #client: Redis;
  #isStarting = true;

  constructor(url: string) {
    const parsed = URL.parse(url);
    if (!parsed || !['redis:', 'rediss:'].includes(parsed.protocol)) {
      throw new ArgumentError(
        'url',
        String(url).replace(/\/\/.*@/s, '//***@'),
        'Use redis://host:port, or rediss:// for TLS.',
      );
    }
    this.name = `${parsed.protocol}//${parsed.host}`;
    this.#client = new Redis(url, {
      enableOfflineQueue: false,
      autoResendUnfulfilledCommands: false,
      maxRetriesPerRequest: 0,
      retryStrategy: () => RECONNECT_EVERY_MS,
      disconnectTimeout: 0,
    });
    this.#client.on('error', (error) => {
      this.lastError = error;
    });
    this.#client.once('close', () => {
      this.#isStarting = false;
    });
  }

  get state(): Link['state'] {
    if (this.#client.status === 'ready') return 'ready';
    return this.#isStarting ? 'starting' : 'down';
  }

  evaluate(command: 'evalsha' | 'eval', script: string, { keys, input }: Request): Promise<Buffer[]> {
    return this.#client.callBuffer(command, [script, keys.length, ...keys, input]) as Promise<Buffer[]>;
  }

  recover(): void {
    this.#client.disconnect(true);
  }

  close(): void {
    this.#client.disconnect();
  }
}
