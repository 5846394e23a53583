import { once } from 'node:events';
import { setTimeout as pause } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import type { MaybePromise } from '../../../common/promises.js';
import type { ListenAddress } from '../../../config/fields.js';
import { BACKLOG, cannotListen } from '../../listener.js';
import type { Logger } from '../../log.js';
import { TOKEN_HEADERS } from '../../token.js';
import { MAX_BODY_BYTES } from '../bounds.js';
import type {
  BindResult,
  CallBounds,
  CallMetadata,
  FromThread,
  RelayedAnswer,
  RelayedCall,
  ThreadSettings,
  ToThread,
} from './protocol.js';
import { batching, CallFailure, GRPC_STATUS } from './protocol.js';

export interface GrpcMethod {
  readonly path: string;
  /** Gives the reply to a message, or throws a `CallFailure`. */
  readonly answer: (message: Buffer, metadata: CallMetadata | undefined) => MaybePromise<Buffer>;
  /** Makes the reply the first of a stream, which ends with this message when the listener stops. */
  readonly farewell?: Buffer;
}

const MIB = 1024 * 1024;
const BOUNDS: CallBounds = {
  messageBytes: MAX_BODY_BYTES,
  arrivalMs: 10_000,
  sharedBytes: 128 * MIB,
  ownBytes: MIB,
  mostBytes: 512 * MIB,
};
/** Well above what the thread lets its calls hold. V8 lets a heap with a higher cap grow further between collections. */
const HEAP = { maxYoungGenerationSizeMb: 24, maxOldGenerationSizeMb: 1024 };
const REOPEN_EVERY_MS = 1000;

/**
 * Serves gRPC methods on this thread, while another holds the port and speaks HTTP/2. Each call leaves garbage that only
 * a full collection frees, and only a small heap can have those often and briefly.
 */
export class GrpcListener {
  readonly #methods: readonly GrpcMethod[];
  readonly #log: Logger;
  readonly #bounds: CallBounds;
  readonly #stopping = new AbortController();
  #thread: Worker | undefined;

  constructor(methods: readonly GrpcMethod[], log: Logger, bounds: Partial<CallBounds> = {}) {
    this.#bounds = { ...BOUNDS, ...bounds };
    this.#methods = methods;
    this.#log = log;
  }

  /** Resolves to the address with the real port, which matters if it was given as 0. */
  async open(address: ListenAddress): Promise<ListenAddress> {
    const thread = this.#startThread(address);
    const [result] = (await once(thread, 'message')) as [BindResult];
    if (!('port' in result)) throw cannotListen(address, 'service.grpc', result);
    const bound = { host: address.host, port: result.port };
    const send = batching<RelayedAnswer>((answers) => thread.postMessage(answers satisfies ToThread));
    thread.on('message', (message: FromThread) => {
      if (Array.isArray(message)) for (const call of message) void this.#answer(call, send);
      else if (message === 'busy') this.#log.warn({ listener: 'grpc' }, 'calls refused, since too many are open');
      else this.#logFailure(message.error);
    });
    thread.once('exit', () => this.#reopen(bound));
    return bound;
  }

  /** Takes no more calls, and lets those that are open finish until the deadline. */
  async drain(deadline: AbortSignal): Promise<void> {
    this.#stopping.abort();
    const thread = this.#thread;
    if (!thread) return;
    const close = (): void => thread.postMessage('close' satisfies ToThread);
    thread.postMessage('drain' satisfies ToThread);
    deadline.addEventListener('abort', close);
    await new Promise((resolve) => thread.once('exit', resolve));
  }

  #startThread(address: ListenAddress): Worker {
    const workerData: ThreadSettings = {
      address,
      backlog: BACKLOG,
      paths: this.#methods.map(({ path }) => path),
      metadataNames: TOKEN_HEADERS,
      bounds: this.#bounds,
    };
    const thread = new Worker(new URL('./thread.js', import.meta.url), {
      workerData,
      execArgv: [],
      resourceLimits: HEAP,
    });
    thread.on('error', (error) => this.#logFailure(error.message));
    thread.once('exit', () => {
      if (this.#thread === thread) this.#thread = undefined;
    });
    this.#thread = thread;
    return thread;
  }

  async #answer([id, index, message, metadata]: RelayedCall, send: (answer: RelayedAnswer) => void): Promise<void> {
    const { answer, farewell } = this.#methods[index]!;
    try {
      const reply = (await answer(Buffer.from(message, 'latin1'), metadata)).toString('latin1');
      send(farewell ? [id, GRPC_STATUS.ok, reply, farewell.toString('latin1')] : [id, GRPC_STATUS.ok, reply]);
    } catch (error) {
      send(error instanceof CallFailure ? [id, error.status, error.detail] : [id, GRPC_STATUS.internal, `${error}`]);
    }
  }

  /** A thread's connections close with it, so its callers hear at once, and connect again. */
  async #reopen(address: ListenAddress): Promise<void> {
    const { signal } = this.#stopping;
    while (!signal.aborted) {
      try {
        await this.open(address);
        this.#log.warn({ listener: 'grpc' }, 'listener reopened');
        return;
      } catch (error) {
        this.#logFailure((error as Error).message);
        await pause(REOPEN_EVERY_MS, undefined, { signal }).catch(() => {});
      }
    }
  }

  #logFailure(error: string): void {
    this.#log.error({ listener: 'grpc', error }, 'listener failed');
  }
}
