import { on } from 'node:events';
import { Worker } from 'node:worker_threads';
import type { LogEntry } from './entry.js';
import { storedSize } from './lines.js';
import { type Parcel, unpack } from './parcel.js';
import { LogReader } from './reader.js';

/** Below this, starting a thread costs more than it saves. */
export const THREAD_FROM_BYTES = 4 * 1024 * 1024;

type Reader = Pick<LogReader, 'lines' | 'bytes' | 'skipped' | 'batches'>;

export interface Order {
  readonly files: readonly string[];
  /** Shared: how many parcels are sent and not yet replayed. */
  readonly ahead: Int32Array;
}

/** The last one brings the skipped lines. */
export type Delivery = Pick<Reader, 'lines' | 'bytes'> & ({ parcel: Parcel } | Pick<Reader, 'skipped'>);

/** Large files are read on another core, while this one applies the rules. Pipes have no size, and are read here. */
export function openLogs(files: readonly string[]): Reader {
  // A thread cannot load this project from its TypeScript source.
  const isBuilt = import.meta.url.endsWith('.js');
  return isBuilt && storedSize(files) >= THREAD_FROM_BYTES ? new ThreadedReader(files) : new LogReader(files);
}

class ThreadedReader implements Reader {
  lines = 0;
  bytes = 0;
  skipped: Reader['skipped'] = new Map();
  readonly #files: readonly string[];

  constructor(files: readonly string[]) {
    this.#files = files;
  }

  async *batches(): AsyncGenerator<LogEntry[]> {
    const order: Order = { files: this.#files, ahead: new Int32Array(new SharedArrayBuffer(4)) };
    const thread = new Worker(new URL('./thread.js', import.meta.url), { workerData: order });
    try {
      for await (const [delivery] of on(thread, 'message') as AsyncIterable<[Delivery]>) {
        this.lines = delivery.lines;
        this.bytes = delivery.bytes;
        if ('skipped' in delivery) {
          this.skipped = delivery.skipped;
          return;
        }
        yield unpack(delivery.parcel);
        Atomics.sub(order.ahead, 0, 1);
        Atomics.notify(order.ahead, 0);
      }
    } finally {
      await thread.terminate();
    }
  }
}
