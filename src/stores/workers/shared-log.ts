// Workers share no memory and elect no leader. Each appends its calls to one log, which the kernel puts in order, and
// decides every line up to its own on its own copy of the counts. A call is in the log before it is answered, so no
// death loses one, and no worker waits for another.
//
//   N.log        entries, up to the first seal. A line after that is void, and is written again to the next log.
//   N.snapshot   the counts at the start of N.log, from the worker whose seal came first. 0.log starts with none.

import type { Outcome } from '../../model/outcome.js';
import { builtIn } from './built-ins.js';
import { CallCodec, type LogEntry, type LoggedCall } from './entries.js';
import { LineFile } from './line-file.js';
import { Replica } from './replica.js';

const MIN_LOG_BYTES = 4 * 2 ** 20;
/** A log grows to about the size of its snapshot, so that saving costs each call the same however many keys there are. */
const LOG_BYTES_PER_KEY = 128;

const ignore = (): void => {};

export interface SharedLogOptions {
  readonly makeFolder: () => string;
  readonly maxKeys: number | undefined;
  readonly isClockInjected: boolean;
  readonly onProblem: (cause: unknown) => void;
}

/** An entry that this worker has written, and has yet to meet in the log. */
interface OwnEntry {
  readonly entry: LogEntry;
  readonly line: string;
  readonly calls: readonly LoggedCall[];
  outcomes: Outcome[] | undefined;
}

/** Thrown where the log that comes next may be gone. Nothing was written that counts, and a new `SharedLog` can go on. */
export class LeftBehind extends Error {}

/** One worker's place in its app's log. */
export class SharedLog {
  readonly id: string = crypto.randomUUID().slice(-12);
  readonly replica: Replica;
  readonly #fs = builtIn('fs');
  readonly #options: SharedLogOptions;
  readonly #folder: string;
  #generation: number;
  #file: LineFile;
  #codec = new CallCodec();

  constructor(options: SharedLogOptions) {
    this.#options = options;
    this.#folder = options.makeFolder();
    this.replica = new Replica(options.maxKeys);
    let snapshot: LineFile | undefined;
    // Another worker may replace the snapshot between any two of these steps.
    for (;;) {
      this.#generation = this.#latestSnapshot();
      this.#file = new LineFile(this.#pathOf('log'), 'a+');
      try {
        snapshot = this.#generation > 0 ? new LineFile(this.#pathOf('snapshot'), 'r') : undefined;
        if (this.#latestSnapshot() === this.#generation) break;
        snapshot?.close();
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== 'ENOENT') throw this.#closedBy(error);
      }
      this.#file.close();
    }
    try {
      if (snapshot) this.replica.loadFrom(snapshot);
    } catch (error) {
      throw this.#closedBy(error);
    } finally {
      snapshot?.close();
    }
  }

  get isDeleted(): boolean {
    return this.#file.isDeleted;
  }

  decide(calls: readonly LoggedCall[], time: number): Outcome[] {
    const maxBytes = Math.max(MIN_LOG_BYTES, LOG_BYTES_PER_KEY * this.replica.size);
    if (this.#file.position > maxBytes) this.#write({ by: this.id, type: 'seal' });
    for (;;) {
      const outcomes = this.#write(this.#codec.encode(this.id, time, calls), calls);
      if (outcomes) return outcomes;
    }
  }

  clear(): void {
    while (!this.#write({ by: this.id, type: 'clear' }));
  }

  /** Decides what the others have written, or only as far as `own`. */
  catchUp(own?: OwnEntry): void {
    for (let lines = this.#file.read(); lines.length > 0; lines = this.#file.read()) {
      for (const line of lines) {
        const isOwn = line === own?.line;
        const entry = isOwn ? own.entry : parsed(line);
        if (entry?.type === 'seal') {
          this.#moveOn(entry.by === this.id);
          if (own) return;
          break;
        }
        if (isOwn) own.outcomes = this.#apply(own.entry, own.calls);
        else if (entry) this.#follow(entry);
      }
      if (own?.outcomes) return;
    }
  }

  /** Shows that the app still runs. */
  touch(): void {
    this.#fs.utimesSync(this.#folder, new Date(), new Date());
  }

  close(): void {
    this.#file.close();
    void this.replica.close();
  }

  /** Undefined if a seal came first. */
  #write(entry: LogEntry, calls: readonly LoggedCall[] = []): Outcome[] | undefined {
    const own: OwnEntry = { entry, line: JSON.stringify(entry), calls, outcomes: undefined };
    this.#file.append(own.line);
    this.catchUp(own);
    return own.outcomes;
  }

  // During a reload, a later release may write what this one cannot decide. That must not stop every other call.
  #follow(entry: LogEntry): void {
    try {
      this.#apply(entry);
    } catch (cause) {
      this.#options.onProblem(cause);
    }
  }

  #apply(entry: LogEntry, ownCalls?: readonly LoggedCall[]): Outcome[] {
    const outcomes: Outcome[] = [];
    if (entry.type === 'clear') void this.replica.clear();
    if (entry.type !== 'calls') return outcomes;
    const note = (outcome: Outcome): void => void outcomes.push(outcome);
    this.#codec.learn(entry.policies);
    this.replica.moveTo(entry.at, this.#options.isClockInjected);
    for (let i = 0; i < entry.calls.length; i++) {
      const { operation, charges } = ownCalls?.[i] ?? this.#codec.decode(entry.calls[i]!);
      if (ownCalls) this.replica.runInFull(operation, charges, note);
      else this.replica.run(operation, charges, ignore);
    }
    return outcomes;
  }

  #moveOn(mustSave: boolean): void {
    const sealed = this.#file;
    // Logs are deleted oldest first, so while the sealed one is there, the next is not one that was deleted.
    if (sealed.isDeleted) throw new LeftBehind();
    const next = new LineFile(this.#pathOf('log', this.#generation + 1), 'a+');
    if (sealed.isDeleted) {
      next.close();
      throw new LeftBehind();
    }
    sealed.close();
    this.#file = next;
    this.#generation++;
    this.#codec = new CallCodec();
    try {
      if (mustSave) this.#save();
    } catch (cause) {
      // The older snapshot and its logs stay, and give the same counts.
      this.#options.onProblem(cause);
    }
  }

  #save(): void {
    const draft = this.#pathOf('draft');
    const file = new LineFile(draft, 'a+');
    try {
      this.replica.saveTo(file);
      this.#fs.renameSync(draft, this.#pathOf('snapshot'));
    } finally {
      file.close();
      this.#fs.rmSync(draft, { force: true });
    }
    for (const { generation, kind } of this.#list()) {
      // The other workers may still be reading the log that was just sealed.
      const isSpent = generation < this.#generation - (kind === 'log' ? 1 : 0);
      if (isSpent) this.#fs.rmSync(this.#pathOf(kind, generation), { force: true });
    }
  }

  #latestSnapshot(): number {
    return this.#list().findLast(({ kind }) => kind === 'snapshot')?.generation ?? 0;
  }

  /** The oldest first. */
  #list(): { generation: number; kind: string }[] {
    const names = this.#fs.readdirSync(this.#folder).map((name) => name.split('.'));
    const files = names.map(([generation, kind = '']) => ({ generation: Number(generation), kind }));
    return files.filter(({ generation }) => generation >= 0).sort((a, b) => a.generation - b.generation);
  }

  #pathOf(kind: string, generation = this.#generation): string {
    return `${this.#folder}/${generation}.${kind}`;
  }

  #closedBy(error: unknown): unknown {
    this.close();
    return error;
  }
}

/** Undefined for a line that its writer did not finish, which every worker therefore skips. */
function parsed(line: string): LogEntry | undefined {
  try {
    return line === '' ? undefined : JSON.parse(line);
  } catch {
    return undefined;
  }
}
