import type { Charge, Operation } from '../../model/charge.js';
import type { OnOutcome } from '../../model/outcome.js';
import { StoredRecord } from '../../model/stored-record.js';
import { MemoryBackend } from '../memory/index.js';
import type { LineFile } from './line-file.js';

/** Entries are a little out of order, since a worker reads the clock before it writes. More is a clock that was set. */
const DISORDER_MS = 1000;
const LINES_PER_WRITE = 1000;

/** One worker's copy of the counts. Its time is the log's, so that every copy decides alike. */
export class Replica extends MemoryBackend {
  #time = 0;

  constructor(maxKeys: number | undefined) {
    super({ maxKeys });
  }

  override now(): number {
    return this.#time;
  }

  moveTo(time: number, isInjected: boolean): void {
    if (isInjected || time > this.#time || time < this.#time - DISORDER_MS) this.#time = time;
  }

  /** For this worker's own calls. The shortcut leaves out a key's books, and the engine would take them for lost. */
  runInFull(operation: Operation, charges: readonly Charge[], reply: OnOutcome): void {
    if (operation === 'consume') reply(this.applyInFull(operation, charges, this.#time));
    else this.run(operation, charges, reply);
  }

  /** Writes its time, and then a line for each record. */
  saveTo(file: LineFile): void {
    const lines = [String(this.#time)];
    for (const [scope, key] of this.table.records()) {
      const record = new StoredRecord(undefined);
      for (const { id, state, keepUntil } of this.table.countsOf(scope, key)) record.write(id, state, keepUntil);
      const bytes = Buffer.from(record.encode(this.#time).bytes).toString('base64');
      if (lines.push(JSON.stringify([scope, key, bytes])) === LINES_PER_WRITE) file.append(lines.splice(0).join('\n'));
    }
    file.append(lines.join('\n'));
  }

  loadFrom(file: LineFile): void {
    for (let lines = file.read(); lines.length > 0; lines = file.read()) {
      for (const saved of lines.filter(Boolean).map((line) => JSON.parse(line))) {
        if (typeof saved === 'number') this.table.now = this.#time = saved;
        else this.table.replace(saved[0], saved[1], new StoredRecord(Buffer.from(saved[2], 'base64')).counts);
      }
    }
  }
}
