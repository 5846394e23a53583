// The thread that `readLogs` starts.
import { serialize } from 'node:v8';
import { parentPort, workerData } from 'node:worker_threads';
import { LoggedRequest } from './requests.js';
import { readRequests } from './source.js';
import type { Order, ReaderMessage } from './threaded-reader.js';

/** How far the reader may run ahead: enough for the rules to work on while it fills its buffer again. */
const MAX_BYTES_AHEAD = 8 * 1024 * 1024;

const { logs, ahead } = workerData as Order;
const deliver = (message: ReaderMessage): void => parentPort!.postMessage(message);

const findings = await readRequests(logs, ({ requests, lines, bytes }) => {
  for (let size = Atomics.load(ahead, 0); size >= MAX_BYTES_AHEAD; size = Atomics.load(ahead, 0)) {
    Atomics.wait(ahead, 0, size);
  }
  const parcel = serialize(LoggedRequest.pack(requests));
  Atomics.add(ahead, 0, parcel.length);
  deliver({ lines, bytes, parcel });
});
deliver(findings);
