// The thread that a ThreadedReader starts.
import { parentPort, workerData } from 'node:worker_threads';
import { pack } from './parcel.js';
import { LogReader } from './reader.js';
import type { Delivery, Order } from './threaded-reader.js';

const PARCEL_ENTRIES = 1000;
/** Enough for the rules to work on while the reader fills its buffer again. */
const MAX_PARCELS_AHEAD = 64;

const { files, ahead } = workerData as Order;
const reader = new LogReader(files);
const deliver = (delivery: Delivery): void => parentPort!.postMessage(delivery);

for await (const entries of reader.batches()) {
  const { lines, bytes } = reader;
  // A batch of long lines is short, and then fewer parcels may wait.
  const maxAhead = Math.min(MAX_PARCELS_AHEAD, Math.ceil(entries.length / PARCEL_ENTRIES));
  for (let start = 0; start < entries.length; start += PARCEL_ENTRIES) {
    for (let count = Atomics.load(ahead, 0); count >= maxAhead; count = Atomics.load(ahead, 0)) {
      Atomics.wait(ahead, 0, count);
    }
    Atomics.add(ahead, 0, 1);
    deliver({ lines, bytes, parcel: pack(entries.slice(start, start + PARCEL_ENTRIES)) });
  }
}
deliver({ lines: reader.lines, bytes: reader.bytes, skipped: reader.skipped });
