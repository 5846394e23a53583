import { asBuffer } from './bytes.js';
import type { Driver, RedisLink, ScriptCommand } from './link.js';
import type { Request } from './request.js';
import { slotOf } from './shards.js';

/** The type byte of a bulk string. */
const BLOB_STRING = 36;

type Evaluate = <Reply>(script: string, options: { keys: string[]; arguments: Buffer[] }) => Promise<Reply>;

/** What we use of node-redis's client, cluster, sentinel and pool. */
interface NodeRedis {
  readonly isOpen: boolean;
  readonly isReady?: boolean;
  readonly slots?: readonly ({ master: { client?: NodeRedis } } | undefined)[];
  withTypeMapping(mapping: object): { eval: Evaluate; evalSha: Evaluate };
}

export const isNodeRedis = (client: object): client is NodeRedis => 'evalSha' in client && 'withTypeMapping' in client;

export function nodeRedisDriver(client: NodeRedis): Driver {
  return {
    name: 'Redis',
    isCluster: 'slots' in client,
    linkTo: (stem) => new NodeRedisLink(client, slotOf(stem)),
    close() {},
  };
}

class NodeRedisLink implements RedisLink {
  readonly #client: NodeRedis;
  readonly #commands: ReturnType<NodeRedis['withTypeMapping']>;
  readonly #slot: number;
  #hasBeenReady = false;

  constructor(client: NodeRedis, slot: number) {
    this.#client = client;
    this.#commands = client.withTypeMapping({ [BLOB_STRING]: Buffer });
    this.#slot = slot;
  }

  get state(): RedisLink['state'] {
    const { isOpen, isReady = isOpen, slots } = this.#client;
    if (!isReady || slots?.[this.#slot]?.master.client?.isReady === false) {
      return this.#hasBeenReady ? 'down' : 'starting';
    }
    this.#hasBeenReady = true;
    return 'ready';
  }

  get lastError(): Error | undefined {
    return this.#client.isOpen ? undefined : new Error('the client is closed. Call its connect().');
  }

  evaluate<Reply>(command: ScriptCommand, script: string, { keys, input }: Request): Promise<Reply> {
    return this.#commands[command === 'eval' ? 'eval' : 'evalSha'](script, { keys, arguments: [asBuffer(input)] });
  }

  // Connecting is for the client's owner, and for the client's own strategy.
  connect(): void {}

  reconnect(): void {}

  renew(): void {}
}
