import type { Caller } from '../identity/clients.js';
import { callsIn, MAX_CALLS } from '../request/calls.js';
import type { RequestBody, RequestFacts } from '../request/facts.js';
import { Problem } from '../request/problem.js';
import { type CompiledRule, MAX_KEYS } from './compiled-rule.js';

export const TOO_MANY_VALUES = new Problem(
  400,
  `The request repeats a field too often. Send at most ${MAX_KEYS} values.`,
);
const TOO_MANY_CALLS = new Problem(413, `The body is a list of over ${MAX_CALLS} calls. Send fewer.`);

export interface CallCounts {
  /** It stops soon after it has over `MAX_KEYS`. */
  readonly byKey: ReadonlyMap<string, number>;
  /** Set if there were too many calls to count them all. */
  readonly problem?: Problem;
}

/** For a rule that reads each call in a body. A batch costs what its calls would cost one by one. */
export function countCalls(
  compiled: CompiledRule,
  facts: RequestFacts,
  caller: Caller,
  body: RequestBody | undefined,
): CallCounts {
  const calls = body ? callsIn(body) : [undefined];
  const byKey = new Map<string, number>();
  for (const call of calls.filter((each) => compiled.covers(facts, each))) {
    for (const key of compiled.keysFor(facts, caller, call)) byKey.set(key, (byKey.get(key) ?? 0) + 1);
    if (byKey.size > MAX_KEYS) break;
  }
  // A list that is sent as a form may be read as one.
  const isForm = calls[0] !== body && /^application\/x-www-form-urlencoded/i.test(facts.header('content-type') ?? '');
  if (isForm && compiled.covers(facts, body))
    for (const key of compiled.keysFor(facts, caller, body)) byKey.set(key, byKey.get(key) ?? 1);
  return calls.length > MAX_CALLS ? { byKey, problem: TOO_MANY_CALLS } : { byKey };
}
