import { formatAmount, type Unit } from '../common/amounts.js';
import { checkedName } from '../common/arguments.js';
import { BoundedMap } from '../common/bounded-map.js';
import { hash48 } from '../common/hash.js';
import type { Stamp, StampedStatus } from './status.js';

export type AlgorithmName =
  | 'token-bucket'
  | 'rolling-window'
  | 'sliding-window'
  | 'sliding-log'
  | 'fixed-window'
  | 'calendar-quota'
  | 'concurrency'
  | 'adaptive-concurrency';

/** What `rollingWindow`, `tokenBucket` and the other algorithms return. It holds no counts, so reuse it freely. */
export interface Limit {
  readonly name: string;
  readonly algorithm: AlgorithmName;
  /** The limit, or a bucket's capacity. */
  readonly quota: number;
}

/**
 * One key's count under one limit. The first number is the time of the last change, and the rest belong to
 * the algorithm. Four zeros are every algorithm's empty state.
 */
export type State = [time: number, number, number, number, ...number[]];

/** The first is no small integer, so that every state is an array of doubles and the arithmetic meets one kind. */
export function emptyState(): State {
  const state: State = [0.5, 0, 0, 0];
  state[0] = 0;
  return state;
}

const MAX_RESIZED = 1024;

interface MeterOptions {
  readonly algorithm: AlgorithmName;
  readonly name: string | undefined;
  /** The period in its one spelling. With the algorithm and the name, it identifies the count. */
  readonly period: string;
  /** What identifies the count instead, for an algorithm that keeps another's. */
  readonly count?: string | undefined;
  readonly quota: number;
  readonly allowance?: number;
  readonly windowMs: number;
  /** Whatever else tells two limits on the same count apart. */
  readonly settings?: string | number;
}

/**
 * A limit with its arithmetic. The methods are handed the time, which is never before the state's own, and
 * only `charge` and `giveBack` change the state. Each algorithm has a twin in Lua, in the file beside it.
 */
export abstract class Meter implements Limit {
  readonly name: string;
  readonly algorithm: AlgorithmName;
  readonly quota: number;
  /** The most units that are admitted: the quota and any overage. Figures are reported against the quota. */
  readonly allowance: number;
  /** The time in which the whole quota comes back. For a calendar month it is nominal. */
  readonly windowMs: number;
  /** Names the count within a key's record. It ignores every number, so a change of plan keeps the count. */
  readonly id: number;
  /** Equal for limits that decide alike. */
  readonly signature: string;
  /** It changes only how amounts are worded. */
  unit: Unit = 'requests';
  #resized: BoundedMap<number, Meter> | undefined;

  protected constructor(options: MeterOptions) {
    const { algorithm, name, period, count, quota, allowance = quota, windowMs, settings = '' } = options;
    this.name = name === undefined ? (period ? `${algorithm}-${period}` : algorithm) : checkedName(name);
    this.algorithm = algorithm;
    this.quota = quota;
    this.allowance = allowance;
    this.windowMs = windowMs;
    this.id = hash48(count ?? `${algorithm} ${period} ${this.name}`);
    this.signature = `${this.id} ${quota} ${settings}`;
  }

  /** The units in use, rounded up. */
  abstract used(state: State, now: number): number;

  /** Takes units, whether or not they fit. Returns the mark for the charge's stamp. */
  abstract charge(state: State, now: number, units: number): number;

  /** Returns up to `units` of a charge of `charged` units, as far as that charge still counts. */
  abstract giveBack(state: State, now: number, units: number, charged: number, stamp: Stamp): void;

  /** The first time at which no more than `target` units are in use. Any time up to the state's own means now. */
  abstract freeAt(state: State, target: number): number;

  /**
   * A shortcut for the usual call: `used`, `charge` and `freeAt` in one step, on a state of four numbers at `offset`.
   * The state must then be kept until it resets. If the units do not fit, or anything is unusual, it changes
   * nothing and gives undefined. A calendar quota's state has a fifth number, which is only read.
   */
  admitInPlace(
    _cells: Float64Array,
    _offset: number,
    _now: number,
    _units: number,
    _fifth?: number,
  ): StampedStatus | undefined {
    return undefined;
  }

  /** The limit with an override's amount, on the same count. */
  withQuota(quota: number): Meter {
    const { id, name, unit } = this;
    this.#resized ??= new BoundedMap(MAX_RESIZED);
    return (
      this.#resized.get(quota) ??
      this.#resized.getOrMake(quota, () => Object.assign(this.resize(quota), { id, name, unit }))
    );
  }

  /** A new limit of the same kind and period. */
  protected abstract resize(quota: number): Meter;

  /** How many closed periods are kept. Undefined for any limit but a calendar quota. */
  get keep(): number | undefined {
    return undefined;
  }

  /** The time until which the state must be kept, given the time at which nothing is in use. */
  keepUntil(_state: State, emptyAt: number): number {
    return emptyAt;
  }

  /** The time until which units charged at `at` may be spent ahead. Limits that cannot be leased return `at`. */
  leasableUntil(at: number): number {
    return at;
  }

  /** When the period that holds `time` ends. Undefined unless the whole count starts again at set times. */
  endOfPeriod(_time: number): number | undefined {
    return undefined;
  }

  /** Whether its name says no more than its algorithm and period do. */
  get hasDefaultName(): boolean {
    return this.name === this.algorithm || this.name.startsWith(`${this.algorithm}-`);
  }

  /** What a call of this cost takes. */
  unitsFor(cost: number): number {
    return cost;
  }

  /** When the period that holds `time` began. A limit with no periods gives `time`. */
  startOfPeriod(time: number): number {
    return time;
  }

  /** Whether it is a plain sum that starts again at set times, and so can be put back exactly. */
  get isCounter(): boolean {
    return false;
  }

  /** The most that can be left of `used` units after `elapsedMs`, before they are all gone. */
  leftOf(used: number, _elapsedMs: number): number {
    return used;
  }

  /** Whether units are held until they are released, and not spent. */
  get isHeld(): boolean {
    return false;
  }

  /** The most numbers that a state holds while it is within the quota. */
  get maxStateLength(): number {
    return 4;
  }

  /** The name of the Lua form. */
  abstract get luaForm(): string;

  /** The arguments of the Lua form, for a server whose clock reads about `now`. */
  abstract luaArguments(now: number): number[];

  /** With the name, what its algorithm's function takes to make it again. */
  abstract get options(): object;

  /** The limit in plain words, such as "100 per 1m (rolling window)". */
  abstract describe(): string;

  protected amount(units: number): string {
    return formatAmount(units, this.unit);
  }
}
