import { type EventEmitter, errorMonitor } from 'node:events';
import type { Cluster, Redis } from 'ioredis';
import { throttle } from '../../common/timers.js';
import type { Driver, RedisLink, ScriptCommand } from './link.js';
import type { Request } from './request.js';
import { ScriptCall } from './script-call.js';
import { slotOf } from './shards.js';

const CONNECT_EVERY_MS = 25;
const REFRESH_SLOTS_EVERY_MS = 500;

type IoredisClient = Redis | Cluster;

/** A private part of ioredis, used only on the store's own client, whose version is pinned. */
interface PooledCluster {
  readonly connectionPool: { recreate(node: { host: string; port: number }): void };
}

const ignore = (): void => {};

export const isIoredis = (client: object): client is IoredisClient => 'callBuffer' in client && 'status' in client;

/** For ioredis and iovalkey. Only a client that has an `ownName` is ours to disconnect. */
export function ioredisDriver(client: IoredisClient, ownName?: string): Driver {
  const isOwn = ownName !== undefined;
  return {
    name: ownName ?? 'Redis',
    isCluster: client.isCluster,
    linkTo: (stem) => (client.isCluster ? new SlotLink(client as Cluster, isOwn, stem) : new ServerLink(client, isOwn)),
    close() {
      if (isOwn) client.disconnect();
    },
  };
}

/** What a client has been through. There is one for each client, however many stores share it. */
class Watch {
  static readonly #all = new WeakMap<IoredisClient, Watch>();
  readonly unanswered: Request[] = [];
  lastError: Error | undefined;
  hasLostConnection = false;
  readonly mayConnect = throttle(CONNECT_EVERY_MS);
  readonly mayRefreshSlots = throttle(REFRESH_SLOTS_EVERY_MS);

  static of(client: IoredisClient): Watch {
    if (!Watch.#all.has(client)) Watch.#all.set(client, new Watch(client));
    return Watch.#all.get(client)!;
  }

  private constructor(client: IoredisClient) {
    this.#follow(client);
    if (!client.isCluster) return;
    for (const node of (client as Cluster).nodes()) this.#follow(node);
    client.on('+node', (node) => this.#follow(node));
  }

  #follow(connection: EventEmitter): void {
    connection.on(errorMonitor, (error) => (this.lastError = error.lastNodeError ?? error));
    // What was written is not affected. What the client would now send again is.
    connection.on('close', () => {
      this.hasLostConnection = true;
      for (const request of this.unanswered.splice(0)) request.withdraw();
    });
  }
}

class ServerLink<Kind extends IoredisClient> implements RedisLink {
  protected readonly watch: Watch;
  protected readonly keyPrefix: string;
  /** Resolves when the next reply may be handed on. */
  #handOver = Promise.resolve();

  constructor(
    protected readonly client: Kind,
    protected readonly isOwn: boolean,
  ) {
    this.watch = Watch.of(client);
    this.keyPrefix = (client as Redis).options.keyPrefix ?? '';
  }

  get state(): RedisLink['state'] {
    if (this.isReady) return 'ready';
    return this.watch.hasLostConnection || this.client.status === 'end' ? 'down' : 'starting';
  }

  get lastError(): Error | undefined {
    return this.watch.lastError;
  }

  protected get isReady(): boolean {
    return isWritable(this.client as Redis);
  }

  // The client's own methods go through its auto-pipelining, which in some versions misroutes a script.
  async evaluate<Reply>(command: ScriptCommand, script: string, request: Request): Promise<Reply> {
    const { unanswered } = this.watch;
    unanswered.push(request);
    try {
      const reply = await this.client.sendCommand(new ScriptCall(command, script, request, this.keyPrefix));
      this.watch.lastError = undefined;
      return reply as Reply;
    } catch (error) {
      this.noteFailure();
      throw error;
    } finally {
      const index = unanswered.indexOf(request);
      if (index >= 0) unanswered.splice(index, 1);
      await this.#inOrder();
    }
  }

  // Replies that were read together are handed on in order, two microtasks apart. So the callers that one reply frees
  // give Redis its next batch before the other replies are worked through.
  #inOrder(): Promise<void> {
    const own = this.#handOver;
    this.#handOver = own.then().then();
    return own;
  }

  // A lazy client would connect at its first command, and we send none until it has.
  connect(): void {
    const { client, watch } = this;
    const isIdle = client.status === 'wait' || (client.status === 'end' && this.isOwn);
    if (isIdle && watch.mayConnect()) client.connect().catch(ignore);
  }

  reconnect(): void {
    if (this.isOwn) this.client.disconnect();
  }

  renew(isSilent: boolean): void {
    if (isSilent) this.reconnect();
  }

  protected noteFailure(): void {}
}

/** Minds the node that holds one slot, so that losing another node does not concern it. */
class SlotLink extends ServerLink<Cluster> {
  readonly #slot: number;
  /** Links share a node, and each finds it dead in its own time. A late one must spare the node that has replaced it. */
  #usedNode: Redis | undefined;

  constructor(cluster: Cluster, isOwn: boolean, stem: string) {
    super(cluster, isOwn);
    this.#slot = slotOf(this.keyPrefix + stem);
  }

  // The client forgets a node that it has lost, and then asks another, which says who holds the slot now.
  protected override get isReady(): boolean {
    const node = this.#node;
    return this.client.status === 'ready' && (!node || isWritable(node));
  }

  override evaluate<Reply>(command: ScriptCommand, script: string, request: Request): Promise<Reply> {
    this.#usedNode = this.#node;
    return super.evaluate(command, script, request);
  }

  override connect(): void {
    super.connect();
    const node = this.#node;
    if (node?.status === 'wait') node.connect().catch(ignore);
    else this.#refreshSlots();
  }

  override reconnect(): void {
    if (this.isOwn) this.#usedNode?.disconnect();
    this.#refreshSlots();
  }

  // Without its node, the client would ask another one, whose connection has been idle for as long.
  override renew(isSilent: boolean): void {
    const node = this.#node;
    const [, host, port] = /(.*):(\d+)/.exec(this.client.slots[this.#slot]?.[0] ?? '') ?? [];
    const isDead = !node || node.status === 'close' || (isSilent && node === this.#usedNode);
    if (!this.isOwn || !host || this.client.status !== 'ready' || !isDead) return;
    (this.client as unknown as PooledCluster).connectionPool.recreate({ host, port: Number(port) });
  }

  protected override noteFailure(): void {
    if (!this.#node) this.#refreshSlots();
  }

  get #node(): Redis | undefined {
    const address = this.client.slots[this.#slot]?.[0];
    return this.client.nodes().find(({ options }) => `${options.host}:${options.port}` === address);
  }

  #refreshSlots(): void {
    if (this.client.status !== 'ready' || !this.watch.mayRefreshSlots()) return;
    this.client.refreshSlotsCache((error) => {
      // No node that we know of answers, but the addresses that we started from may lead to new ones.
      if (error && this.isOwn && this.client.status === 'ready') this.client.disconnect();
    });
  }
}

const isWritable = (client: Redis): boolean => client.status === 'ready' && client.stream.writable;
