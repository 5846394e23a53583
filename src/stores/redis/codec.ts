import type { Meter } from '../../algorithms/limit.js';
import { LUA_FORM_NAMES } from '../../algorithms/lua.js';
import type { Charge, StoreError } from '../command.js';
import { Reading, Verdict } from '../decision.js';
import { wireKey, wireScope } from '../keys.js';
import type { Policy } from '../policy.js';
import type { Call } from '../remote/batch.js';
import { OPERATION_CODES } from './script.js';

// Both ways, a batch is one string of little-endian doubles, which costs Redis far less than an argument or a
// reply element for each number. Indexes count from 1, as Lua does.
//
//   keys     each record once, then each list of log entries once
//   input    time or -1, records, policies, policy..., call...
//   policy   ban's after, within and for, limits, (form, id, quota, is held, arguments, argument...)...
//   call     length, operation, charges, (record, policy, cost, (list if a log, adjustment if adjusting)...)...
//   reply    (status, (remaining, retry, reset, at, mark)... unless it failed)..., time

const REASONS = [undefined, 'limit', 'blocked'] as const;

export interface Request {
  readonly keys: string[];
  readonly input: Buffer;
}

export const hasEntries = (limit: Meter): boolean => limit.luaForm === 'log';

/** Builds the keys and the input of one script call. */
export class RequestWriter {
  readonly #prefix: string;
  readonly #serverNow: number;
  readonly #scopes = new Map<string, { stem: string; indexes: Map<string, number> }>();
  readonly #recordKeys: string[] = [];
  readonly #listIndexes = new Map<string, number>();
  readonly #policyIndexes = new Map<string, number>();
  readonly #policies: number[] = [];
  readonly #calls: number[] = [];

  /** @param serverNow About what the script's clock will say. */
  constructor(prefix: string, serverNow: number) {
    this.#prefix = prefix;
    this.#serverNow = serverNow;
  }

  add({ operation, charges }: Call): void {
    const numbers = this.#calls;
    const start = numbers.length;
    numbers.push(0, OPERATION_CODES[operation], charges.length);
    for (const charge of charges) {
      const { limits } = charge.policy;
      const record = this.#recordIndex(charge);
      numbers.push(record, this.#policyIndex(charge.policy), charge.cost);
      for (let i = 0; i < limits.length; i++) {
        if (hasEntries(limits[i]!)) numbers.push(this.#listIndex(record, limits[i]!));
        const adjustment = operation === 'adjust' ? charge.adjustments![i]! : undefined;
        if (adjustment) numbers.push(adjustment.giveBack, adjustment.take, adjustment.stamp.at, adjustment.stamp.mark);
      }
    }
    numbers[start] = numbers.length - start;
  }

  finish(time: number | undefined): Request {
    const head = [time ?? -1, this.#recordKeys.length, this.#policyIndexes.size];
    const input = Buffer.allocUnsafe(8 * (head.length + this.#policies.length + this.#calls.length));
    const view = new DataView(input.buffer, input.byteOffset);
    let offset = 0;
    for (const numbers of [head, this.#policies, this.#calls]) {
      for (let i = 0; i < numbers.length; i++, offset += 8) view.setFloat64(offset, numbers[i]!, true);
    }
    return { keys: [...this.#recordKeys, ...this.#listIndexes.keys()], input };
  }

  #recordIndex({ policy, key }: Charge): number {
    let scope = this.#scopes.get(policy.scope);
    if (!scope) {
      scope = { stem: `${this.#prefix}${wireScope(policy.scope)}:`, indexes: new Map() };
      this.#scopes.set(policy.scope, scope);
    }
    let index = scope.indexes.get(key);
    if (index === undefined) {
      index = this.#recordKeys.push(scope.stem + wireKey(key));
      scope.indexes.set(key, index);
    }
    return index;
  }

  // No scope holds an @, so no record's key can look like this.
  #listIndex(record: number, limit: Meter): number {
    const key = `${this.#prefix}@${limit.id.toString(36)}:${this.#recordKeys[record - 1]!.slice(this.#prefix.length)}`;
    if (!this.#listIndexes.has(key)) this.#listIndexes.set(key, this.#listIndexes.size + 1);
    return this.#listIndexes.get(key)!;
  }

  #policyIndex({ signature, ban, limits }: Policy): number {
    const known = this.#policyIndexes.get(signature);
    if (known) return known;
    this.#policies.push(ban?.after ?? 0, ban?.withinMs ?? 0, ban?.forMs ?? 0, limits.length);
    for (const limit of limits) {
      const form = LUA_FORM_NAMES.indexOf(limit.luaForm) + 1;
      const args = limit.luaArguments(this.#serverNow);
      this.#policies.push(form, limit.id, limit.quota, Number(limit.isHeld), args.length, ...args);
    }
    return this.#policyIndexes.set(signature, this.#policyIndexes.size + 1).size;
  }
}

/** Answers each call from the script's reply, and returns the time at which they were decided. */
export function answerCalls(calls: readonly Call[], reply: Buffer, failure: () => StoreError): number {
  const view = new DataView(reply.buffer, reply.byteOffset, reply.length);
  let offset = -8;
  // A count that is a small integer must be one to the engine too, or every result object boxes its numbers.
  const next = (): number => {
    offset += 8;
    const value = view.getFloat64(offset, true);
    return (value | 0) === value ? value | 0 : value;
  };
  const readNext = (limit: Meter): Reading => new Reading(limit, next(), next(), next(), next(), next());
  for (const call of calls) {
    const status = next();
    if (status >= REASONS.length) call.answer(failure());
    else call.answer(new Verdict(call.charges, Verdict.readEach(call.charges, readNext), REASONS[status]));
  }
  return next();
}
