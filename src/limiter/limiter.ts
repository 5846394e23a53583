import type { Meter } from '../algorithms/limit.js';
import { type Limits, parseLimits } from '../algorithms/parse-limits.js';
import { ArgumentError, checkedName, checkOptions, oneOf, optionalFunction, wholeNumber } from '../common/arguments.js';
import { andThen, type MaybePromise } from '../common/promises.js';
import { Engine } from '../engine/engine.js';
import { monitoring } from '../engine/monitor.js';
import { Reservation } from '../engine/reservation.js';
import type { Charge } from '../model/charge.js';
import { type Decision, EngineDecision } from '../model/decision.js';
import { Policy } from '../model/policy.js';
import { type MemoryStore, memoryStore } from '../stores/memory/index.js';
import { callHook, type Observer } from '../stores/observers.js';
import { limiterLabel } from '../stores/workers/app.js';
import { AccountCalls, checkedKey } from './account-calls.js';
import { thresholdsFrom } from './threshold-options.js';
import type {
  CallOptions,
  LimitChoice,
  Limiter,
  LimiterCall,
  LimiterOptions,
  MemoryLimiter,
  ReleaseOptions,
  WaitCallOptions,
} from './types.js';
import { checkedWaitOptions } from './wait-options.js';

export const MAX_TIMEOUT_MS = 600_000;
export const STORE_FAILURE_POLICIES = ['local', 'allow', 'deny'] as const;

const MAX_CALLS_TOGETHER = 256;
export const LIMITER_OPTIONS: readonly string[] = [
  ...['name', 'limits', 'store', 'onStoreFailure', 'timeoutMs', 'lease', 'thresholds'],
  ...['onEvent', 'onDecision', 'onBatch', 'onThreshold'],
];
const CALL_OPTIONS = ['cost', 'limits'];
const WAIT_OPTIONS = [...CALL_OPTIONS, 'maxWaitMs', 'maxQueue', 'signal', 'share', 'weight', 'priority'];

const METHODS = [
  ...(['consume', 'consumeSync', 'peek', 'wait', 'settle', 'refund', 'release'] as const),
  ...(['usage', 'block', 'unblock', 'reset'] as const),
  ...(['grant', 'revoke', 'grants', 'override', 'history', 'report', 'blocked'] as const),
];

let unnamedLimiters = 0;
/** Callers hold a decision, and get its reservation only when they first settle it. */
const reservations = new WeakMap<Decision, Reservation>();

const builtIns = new WeakMap<object, EngineLimiter>();

/** The limiter that `createLimiter` made, if this is it, or a copy or a proxy that has kept its `consume`. */
export const builtInOf = (limiter: Limiter): EngineLimiter | undefined =>
  builtIns.get(limiter) ?? builtIns.get(limiter?.consume);

export function createLimiter(options: LimiterOptions & { store?: MemoryStore }): MemoryLimiter;
export function createLimiter(options: LimiterOptions): Limiter;
export function createLimiter(options: LimiterOptions): Limiter {
  return new EngineLimiter(options);
}

/** Decides calls to several limiters on one store, all or nothing. Each limiter settles its own part. */
export async function consumeAll(calls: readonly LimiterCall[]): Promise<Decision> {
  if (!Array.isArray(calls) || calls.length === 0 || calls.length > MAX_CALLS_TOGETHER) {
    throw new ArgumentError('calls', calls, `List from 1 to ${MAX_CALLS_TOGETHER} calls: { limiter, key, cost }.`);
  }
  const parts = calls.map((call) => {
    checkOptions('consumeAll', call, ['limiter', 'key', ...CALL_OPTIONS]);
    const limiter = builtInOf(call.limiter);
    if (!limiter) throw new ArgumentError('limiter', call.limiter, 'Pass what createLimiter() returns.');
    return { limiter, charge: limiter.chargeFor(call.key, { cost: call.cost, limits: call.limits }) };
  });
  const { engine } = parts[0]!.limiter;
  if (parts.some(({ limiter }) => limiter.engine !== engine)) {
    throw new ArgumentError('calls', calls, 'The limiters are on different stores. Pass the same `store` to each.');
  }
  monitoring.monitor?.using(engine.store);
  const decision = await engine.consume(parts.map(({ charge }) => charge));
  for (const { limiter, charge } of parts) limiter.announce(decision, charge);
  return decision;
}

/** Checks the library's arguments and turns them into charges. */
export class EngineLimiter extends AccountCalls implements MemoryLimiter {
  readonly name: string | undefined;
  readonly engine: Engine;
  readonly policy: Policy;
  /** Its `consume` as it was made, which a spy may since have replaced. */
  readonly #consume: Limiter['consume'];
  readonly #onDecision: LimiterOptions['onDecision'];
  readonly #shortcut: ReturnType<Engine['shortcutFor']>;
  /** The store holds it weakly, for as long as this limiter lives. */
  readonly #observer: Observer;

  /** @param place Tells it from an app's other limiters that have no name. Default: the line that makes it. */
  constructor(options: LimiterOptions, place?: string) {
    super();
    checkOptions('createLimiter', options, LIMITER_OPTIONS);
    const { name, store = memoryStore(), onStoreFailure = 'local', timeoutMs, lease = 0 } = options;
    this.engine = Engine.of(store);
    if (name === undefined && store.kind !== 'memory' && store.kind !== 'workers') {
      throw new ArgumentError('name', name, 'A shared store needs one: limiters of one name share their counts.');
    }
    this.name = name;
    // `limits: undefined` is more likely a setting that is missing.
    const limits = 'limits' in options ? this.#parse(options.limits!) : [];
    this.policy = new Policy({
      scope:
        name === undefined
          ? `\0${store.kind === 'workers' ? limiterLabel(limits, place) : ++unnamedLimiters}`
          : checkedName(name),
      limits,
      thresholds: thresholdsFrom(options, limits),
      lease: wholeNumber('lease', lease, 0),
      onStoreFailure: oneOf('onStoreFailure', onStoreFailure, STORE_FAILURE_POLICIES),
      timeoutMs: timeoutMs === undefined ? undefined : wholeNumber('timeoutMs', timeoutMs, 1, MAX_TIMEOUT_MS),
      clock: this.engine.store.clock,
    });
    this.#onDecision = optionalFunction('onDecision', options.onDecision);
    this.#shortcut = this.#onDecision || limits.length === 0 ? undefined : this.engine.shortcutFor(this.policy);
    this.#observer = {
      onEvent: optionalFunction('onEvent', options.onEvent),
      onBatch: optionalFunction('onBatch', options.onBatch),
    };
    if (options.onEvent || options.onBatch) this.engine.store.observers.add(this.#observer);
    // Own and bound, so that they survive a spread or a Proxy.
    for (const method of METHODS) this[method] = this[method].bind(this) as never;
    this.#consume = this.consume;
    builtIns.set(this, this).set(this.consume, this);
  }

  /** What `through.consume` would give, but at once on the memory store. Undefined if that is someone else's function. */
  consumeCharge(charge: Charge, through: Limiter): MaybePromise<EngineDecision> | undefined {
    return through.consume === this.#consume ? this.#decide(charge) : undefined;
  }

  // Not an async function, which would wrap the engine's promise in another on every call.
  consume(key: string, cost?: number | CallOptions): Promise<Decision> {
    try {
      if (this.#shortcut && typeof cost !== 'object' && monitoring.monitor === undefined) {
        const decision = this.#shortcut.consumeOne(this.#plainCharge(key, cost));
        // Reading a field tells V8 the object's shape, which spares the promise a search for `then`.
        void decision.allowed;
        return Promise.resolve(decision);
      }
      return Promise.resolve(this.#decide(this.chargeFor(key, cost)));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  consumeSync(key: string, cost?: number | CallOptions): Decision {
    if (this.#shortcut && typeof cost !== 'object' && monitoring.monitor === undefined)
      return this.#shortcut.consumeOne(this.#plainCharge(key, cost));
    return this.#consumeLocally(key, cost);
  }

  async peek(key: string, cost?: number | CallOptions): Promise<Decision> {
    return this.engine.peek([this.chargeFor(key, cost)]);
  }

  async wait(key: string, cost?: number | WaitCallOptions): Promise<Decision> {
    const charge = this.chargeFor(key, cost, WAIT_OPTIONS);
    monitoring.monitor?.using(this.engine.store);
    return this.announce(
      await this.engine.wait([charge], checkedWaitOptions(typeof cost === 'object' ? cost : {})),
      charge,
    );
  }

  async settle(decision: Decision, actualCost: number): Promise<void> {
    wholeNumber('actualCost', actualCost, 0);
    const reservation = reservations.get(this.#own(decision)) ?? Reservation.of(this.engine, this.#own(decision));
    reservations.set(decision, reservation);
    await reservation.settle((charge) => (this.#owns(charge) ? actualCost : undefined));
  }

  refund(decision: Decision): Promise<void> {
    return this.settle(decision, 0);
  }

  async release(decision: Decision, options?: ReleaseOptions): Promise<void> {
    // `forEach(limiter.release)` passes an index.
    if (typeof options === 'object') checkOptions('release', options, ['failed']);
    await this.engine.release(this.#own(decision), options?.failed ? 'failed' : 'answered', this.policy.scope);
  }

  chargeFor(key: string, call?: number | CallOptions, known: readonly string[] = CALL_OPTIONS): Charge {
    if (typeof call === 'object' && call !== null) return this.#chargeWith(key, call, known);
    checkHasLimits(this.policy);
    return this.#plainCharge(key, call);
  }

  /** Tells `onDecision` and the monitor, if there are any. */
  announce(decision: EngineDecision, charge: Charge): EngineDecision {
    if (this.#onDecision) callHook(this.#onDecision, decision, charge.key, charge.cost);
    monitoring.monitor?.decided({
      name: this.name ?? this.policy.limits[0]?.name ?? 'limit',
      outcome: decision.allowed ? 'allowed' : 'refused',
      unit: 'requests',
      charge,
      decision,
    });
    return decision;
  }

  protected policyFor(options: LimitChoice, known: readonly string[]): Policy {
    checkOptions('the call', options, known);
    const { limits } = options;
    const policy = limits === undefined ? this.policy : this.policy.with({ limits: this.#parse(limits) });
    checkHasLimits(policy);
    return policy;
  }

  #consumeLocally(key: string, cost?: number | CallOptions): Decision {
    const { kind } = this.engine.store;
    if (kind !== 'memory') throw new ArgumentError('store', kind, 'consumeSync needs the memory store. Use consume.');
    return this.#decide(this.chargeFor(key, cost)) as EngineDecision;
  }

  #plainCharge(key: string, cost: number | undefined): Charge {
    return { policy: this.policy, key: checkedKey(key), cost: cost === undefined ? 1 : checkedCost(cost) };
  }

  #chargeWith(key: string, options: CallOptions, known: readonly string[]): Charge {
    const policy = this.policyFor(options, known);
    const { cost = 1 } = options;
    return { policy, key: checkedKey(key), cost: checkedCost(cost) };
  }

  #decide(charge: Charge): MaybePromise<EngineDecision> {
    const { monitor } = monitoring;
    monitor?.using(this.engine.store);
    const decision = this.engine.consume([charge]);
    return this.#onDecision || monitor ? andThen(decision, (known) => this.announce(known, charge)) : decision;
  }

  #parse(limits: Limits): Meter[] {
    const meters = parseLimits(limits);
    for (const meter of meters) this.engine.store.checkLimit(meter);
    return meters;
  }

  #owns(charge: Charge): boolean {
    return charge.policy.scope === this.policy.scope;
  }

  #own(decision: Decision): EngineDecision {
    if (decision instanceof EngineDecision && decision.charges.some((charge) => this.#owns(charge))) return decision;
    throw new ArgumentError('decision', decision, 'Pass the very object that this limiter returned, not a copy.');
  }
}

export function checkHasLimits({ limits }: Policy): void {
  if (limits.length > 0) return;
  const remedy = "The limiter has none of its own, so give each call some, as in { limits: '100/min' }.";
  throw new ArgumentError('limits', undefined, remedy);
}

function checkedCost(cost: number): number {
  return wholeNumber('cost', cost, 1, Number.MAX_SAFE_INTEGER);
}
