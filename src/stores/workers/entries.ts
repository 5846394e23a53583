// A batch as one line of JSON. It carries its limits, so a worker can decide the calls of limiters that it lacks.

import { descriptionOf, type LimitDescription, limitFrom } from '../../algorithms/descriptions.js';
import { hash48 } from '../../common/hash.js';
import type { Charge, Operation } from '../../model/charge.js';
import { type Ban, Policy } from '../../model/policy.js';
import type { Call } from '../remote/batch.js';
import { builtIn } from './built-ins.js';

type PolicyEntry = [id: string, scope: string, limits: LimitDescription[], ban: Ban | null];
/** The rest of a charge may hold Infinity, which JSON cannot. */
type ChargeEntry = [policy: string, key: string, cost: number, rest?: string];
type CallEntry = [Operation, ...ChargeEntry[]];

/** `by` is a writer's id, by which it knows its own lines. */
export type LogEntry = { readonly by: string } & (
  | { readonly type: 'calls'; readonly at: number; readonly policies: PolicyEntry[]; readonly calls: CallEntry[] }
  | { readonly type: 'clear' }
  | { readonly type: 'seal' }
);

export type LoggedCall = Pick<Call, 'operation' | 'charges'>;

const ids = new WeakMap<Policy, string>();

function idOf(policy: Policy): string {
  let id = ids.get(policy);
  if (id === undefined) {
    id = hash48(`${policy.signature} ${policy.scope}`).toString(36);
    ids.set(policy, id);
  }
  return id;
}

/** Whether a store reads each other field. A rule's charge has more, which are not data. */
const IS_FOR_STORE: Record<Exclude<keyof Charge, 'policy' | 'key' | 'cost'>, boolean> = {
  adjustments: true,
  serial: true,
  amendments: true,
  recollection: true,
  isReservation: false,
  isTentative: false,
  isLocal: false,
};

function restOf(charge: Charge): string | undefined {
  let rest: Record<string, unknown> | undefined;
  for (const name in charge) {
    if (!IS_FOR_STORE[name as keyof typeof IS_FOR_STORE]) continue;
    rest ??= {};
    rest[name] = charge[name as keyof Charge];
  }
  return rest && builtIn('v8').serialize(rest).toString('base64');
}

/** Writes and reads the calls of one log, in which a policy is spelled out until its line has been read. */
export class CallCodec {
  readonly #policies = new Map<string, Policy>();

  encode(by: string, at: number, calls: readonly LoggedCall[]): LogEntry {
    const policies: PolicyEntry[] = [];
    const encodeCharge = (charge: Charge): ChargeEntry => {
      const { policy, key, cost } = charge;
      const id = idOf(policy);
      if (!this.#policies.has(id) && !policies.some(([known]) => known === id)) {
        policies.push([id, policy.scope, policy.limits.map(descriptionOf), policy.ban ?? null]);
      }
      const rest = restOf(charge);
      return rest ? [id, key, cost, rest] : [id, key, cost];
    };
    const encoded = calls.map(({ operation, charges }): CallEntry => {
      return charges.length === 1 ? [operation, encodeCharge(charges[0]!)] : [operation, ...charges.map(encodeCharge)];
    });
    return { by, type: 'calls', at, policies, calls: encoded };
  }

  learn(policies: readonly PolicyEntry[]): void {
    for (const [id, scope, limits, ban] of policies) {
      this.#policies.set(id, new Policy({ scope, limits: limits.map(limitFrom), ban: ban ?? undefined }));
    }
  }

  decode(call: CallEntry): LoggedCall {
    const charges: Charge[] = [];
    for (let i = 1; i < call.length; i++) {
      const [id, key, cost, rest] = call[i] as ChargeEntry;
      const charge = { policy: this.#policies.get(id)!, key, cost };
      charges.push(rest ? Object.assign(charge, builtIn('v8').deserialize(Buffer.from(rest, 'base64'))) : charge);
    }
    return { operation: call[0], charges };
  }
}
