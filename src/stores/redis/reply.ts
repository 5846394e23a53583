import { emptyState, type State } from '../../algorithms/limit.js';
import { logOf } from '../../algorithms/sliding-log.js';
import { apply } from '../../model/apply.js';
import type { Charge } from '../../model/charge.js';
import { EngineDecision } from '../../model/decision.js';
import { GUARD_ID, type Ledger, type StoredCount } from '../../model/ledger.js';
import { KEEP_UNTIL_OFFSET, readState, stateBytes } from '../../model/record-format.js';
import type { Health } from '../remote/health.js';
import { textOf, viewOf } from './bytes.js';
import type { RecordUse, RequestWriter } from './request.js';
import { END_OF_RECORD } from './script.js';

// The script replies with what it saw, and not with figures: they are worked out here, many times faster, by
// running the same calls on the same records at the same time.
//
//   reply   (record as it was read, END_OF_RECORD)..., note..., problem, summary
//   summary time, calls admitted, the problem's length
//   note    a log entry that was read: list, index, time, total; or a failed call: 0, bytes from its start on, 0, 0
const SUMMARY_BYTES = 24;
const NOTE_BYTES = 32;

/** Answers each call from the script's reply, and returns the time at which they were decided. */
export function answerCalls(request: RequestWriter, reply: Uint8Array, health: Health): number {
  const view = viewOf(reply);
  const summary = reply.length - SUMMARY_BYTES;
  const now = view.getFloat64(summary, true);
  const problemStart = summary - view.getFloat64(summary + 16, true);
  const ledger = new SeenRecords(request, view, problemStart);
  const { calls, starts } = request;
  let admitted = 0;
  for (let i = 0; i < calls.length; i++) {
    const call = calls[i]!;
    ledger.nextCall(call.charges);
    if (ledger.failedStarts?.has(starts[i]!)) {
      call.witness = undefined;
      call.answer(health.callFailure(textOf(reply.subarray(problemStart, summary))));
      continue;
    }
    const isConsume = call.operation === 'consume';
    const decision =
      (isConsume ? ledger.admitInPlace(now) : undefined) ?? apply(ledger, call.operation, call.charges, now);
    if (decision.allowed && isConsume) admitted++;
    call.answer(decision);
  }
  // There is no telling which call it was, and the others must not pay for it.
  if (admitted !== view.getFloat64(summary + 8, true))
    health.callFailure('the script and the library decided a call differently');
  return now;
}

interface SeenCount extends StoredCount {
  readonly next: SeenCount | undefined;
}

const NOTHING: State = emptyState();
const CELLS = new Float64Array(4);

/** The records as the script read them, for the calls to change in turn. */
class SeenRecords implements Ledger {
  /** Where the calls that failed start in the request's numbers. */
  failedStarts: Set<number> | undefined;
  readonly #uses: readonly RecordUse[];
  readonly #records: (SeenCount | undefined)[];
  /** By list: pairs of time and total, at the entry's index. */
  readonly #entries: [number, number][][] = [];
  #charges: readonly Charge[] = [];
  #firstUse = 0;
  #index = 0;

  constructor(request: RequestWriter, view: DataView, notesEnd: number) {
    this.#uses = request.uses;
    let at = 0;
    this.#records = new Array(request.recordKeys.length);
    for (let i = 0; i < request.recordKeys.length; i++) at = this.#decodeRecord(i, view, at);
    for (; at < notesEnd; at += NOTE_BYTES) {
      const [list, index, time, total] = [0, 8, 16, 24].map((offset) => view.getFloat64(at + offset, true)) as State;
      if (list === 0)
        this.failedStarts = (this.failedStarts ?? new Set<number>()).add(request.numbers.length - index / 8);
      else this.#entries[list] = Object.assign(this.#entries[list] ?? [], { [index]: [time, total] });
    }
    if (request.listKeys.length > 1) for (const use of this.#uses) if (use.lists) this.#attachEntries(use);
  }

  nextCall(charges: readonly Charge[]): void {
    this.#firstUse += this.#charges.length;
    this.#charges = charges;
  }

  /** The shortcut, for a call on one limit whose record holds a short count and nothing else. */
  admitInPlace(now: number): EngineDecision | undefined {
    const charges = this.#charges;
    const { policy, cost } = charges[0]!;
    if (charges.length > 1 || policy.limits.length !== 1) return undefined;
    const limit = policy.limits[0]!;
    const count = this.#records[this.#uses[this.#firstUse]!.index - 1];
    if (count?.id !== limit.id || count.next) return undefined;
    const { state } = count;
    if (state.length > 5 || state[0] === 0) return undefined;
    for (let i = 0; i < 4; i++) CELLS[i] = state[i]!;
    const status = limit.admitInPlace(CELLS, 0, now, limit.unitsFor(cost), state.length > 4 ? state[4] : undefined);
    if (!status) return undefined;
    for (let i = 0; i < 4; i++) state[i] = CELLS[i]!;
    return new EngineDecision(charges, [status], undefined);
  }

  select(charge: Charge): void {
    const charges = this.#charges;
    this.#index = this.#uses[this.#firstUse + (charges.length === 1 ? 0 : charges.indexOf(charge))]!.index - 1;
  }

  read(id: number): State {
    return this.#find(this.#index, id)?.state ?? (id === GUARD_ID ? NOTHING : emptyState());
  }

  find(id: number): State | undefined {
    return this.#find(this.#index, id)?.state;
  }

  counts(): StoredCount[] {
    const counts: StoredCount[] = [];
    for (let count = this.#records[this.#index]; count; count = count.next) counts.push(count);
    return counts;
  }

  write(id: number, state: State, keepUntil: number): void {
    const count = this.#find(this.#index, id);
    if (count) count.state = state;
    else this.#records[this.#index] = { id, state, keepUntil, next: this.#records[this.#index] };
  }

  clear(): void {
    this.#records[this.#index] = undefined;
  }

  noteRefusal(): void {}

  #find(index: number, id: number): SeenCount | undefined {
    let count = this.#records[index];
    while (count && count.id !== id) count = count.next;
    return count;
  }

  /** Returns where the next record starts. */
  #decodeRecord(index: number, view: DataView, start: number): number {
    let record: SeenCount | undefined;
    let at = start + 1;
    for (let id = view.getFloat64(at, true); id !== END_OF_RECORD; id = view.getFloat64(at, true)) {
      record = {
        id,
        state: readState(view, at),
        keepUntil: view.getFloat64(at + KEEP_UNTIL_OFFSET, true),
        next: record,
      };
      at += stateBytes(record.state.length);
    }
    this.#records[index] = record;
    return at + 8;
  }

  #attachEntries(use: RecordUse): void {
    for (const [id, list] of use.lists!) {
      const count = this.#find(use.index - 1, id);
      if (count) count.state = logOf(count.state, Object.values(this.#entries[list] ?? []));
    }
    use.lists = undefined;
  }
}
