import { on } from 'node:events';
import { deserialize } from 'node:v8';
import { Worker } from 'node:worker_threads';
import { storedSize } from './lines.js';
import { LoggedRequest } from './requests.js';
import { type LogFindings, type Logs, type ReadProgress, type RequestBatch, readRequests } from './source.js';

/** Below this size, starting a thread costs more than it saves. */
export const THREAD_FROM_BYTES = 4 * 1024 * 1024;
/** About how much gzip shrinks an access log. */
const GZIP_RATIO = 10;

export interface Order {
  readonly logs: Logs;
  /** The bytes of the parcels that are sent and not yet replayed, in memory that both threads see. */
  readonly ahead: Int32Array;
}

/** What the reader's thread sends: parcels, and at last its findings. */
export type ReaderMessage = (ReadProgress & { readonly parcel: Uint8Array }) | LogFindings;

/** Large files are read on another core, while this one applies the rules. Pipes have no size, and are read here. */
export function readLogs(logs: Logs, take: (batch: RequestBatch) => unknown): Promise<LogFindings> {
  const size = logs.files.reduce((sum, file) => sum + storedSize([file]) * (file.endsWith('.gz') ? GZIP_RATIO : 1), 0);
  return size >= THREAD_FROM_BYTES ? readOnThread(logs, take) : readRequests(logs, take);
}

async function readOnThread(logs: Logs, take: (batch: RequestBatch) => unknown): Promise<LogFindings> {
  const order: Order = { logs, ahead: new Int32Array(new SharedArrayBuffer(4)) };
  const thread = new Worker(new URL('./thread.js', import.meta.url), { workerData: order });
  const messages = on(thread, 'message');
  try {
    for (;;) {
      const [message]: [ReaderMessage] = (await messages.next()).value;
      if (!('parcel' in message)) return message;
      const { lines, bytes, parcel } = message;
      await take({ lines, bytes, requests: LoggedRequest.unpack(deserialize(parcel)) });
      Atomics.sub(order.ahead, 0, parcel.length);
      Atomics.notify(order.ahead, 0);
    }
  } finally {
    await thread.terminate();
  }
}
