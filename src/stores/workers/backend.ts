import { wireScope } from '../../model/keys.js';
import { checkedPrefix } from '../records/keys.js';
import { Health } from '../remote/health.js';
import { Lane } from '../remote/lane.js';
import { RemoteBackend } from '../remote/remote-backend.js';
import type { Clock, ServerRun } from '../store.js';
import { isOneOfSeveral } from './app.js';
import { folderMaker } from './folder.js';
import { LogTransport } from './transport.js';

export interface WorkerStoreOptions {
  /** Stores of one app share counts only if they have the same one. Default: `'sluicegate:'`. */
  prefix?: string | undefined;
  /** The most keys held, as in `memoryStore`. Give every worker the same. Default: 1,000,000. */
  maxKeys?: number | undefined;
  /** Returns epoch milliseconds, for tests. */
  clock?: Clock | undefined;
}

export class WorkerBackend extends RemoteBackend {
  readonly kind = 'workers';
  protected readonly health: Health = new Health('The worker store', this.observers);
  protected readonly lanes: readonly [Lane];
  readonly #transport: LogTransport;

  constructor({ prefix, maxKeys, clock }: WorkerStoreOptions) {
    super(clock);
    const makeFolder = folderMaker(checkedPrefix(prefix));
    const onProblem = (cause: unknown): void => void this.health.callFailure(cause);
    this.#transport = new LogTransport(
      { makeFolder, maxKeys, isClockInjected: Boolean(clock), onProblem },
      this.health,
    );
    this.lanes = [new Lane(this.#transport, this.health)];
    // A new worker reads the counts before it takes requests. A primary that makes no call never does.
    if (isOneOfSeveral()) this.#transport.follow();
  }

  override async runOf(): Promise<ServerRun | undefined> {
    const id = this.#transport.runId;
    return id === undefined ? undefined : { id, evictions: 0 };
  }

  protected laneOf(): Lane {
    return this.lanes[0];
  }

  protected groupOf(): Lane {
    return this.lanes[0];
  }

  // The listing follows a ping, which has brought this copy up to date.
  protected async *recordNames(): AsyncGenerator<string> {
    for await (const [scope, key] of this.#transport.use((log) => log.replica.records())) {
      yield `${wireScope(scope)}:${key}`;
    }
  }

  protected async removeAll(): Promise<void> {
    this.#transport.use((log) => log.clear());
  }

  protected disconnect(): void {
    this.#transport.close();
  }
}
