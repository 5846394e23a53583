import type { Unit } from '../common/amounts.js';
import type { Charge } from '../model/charge.js';
import type { Decision } from '../model/decision.js';
import type { Backend } from '../stores/store.js';

/** What one limiter or rule made of a call. */
export interface Ruling {
  readonly name: string;
  /** `allowed`, `refused`, or another outcome of a rule. */
  readonly outcome: string;
  readonly unit: Unit;
  readonly charge: Charge;
  readonly decision: Decision;
}

/** Hears of every limiter and rule in the process. It must not throw. */
export interface Monitor {
  /** Comes before each decision, so that the monitor can hear the store's round trip for it. */
  using(store: Backend): void;
  decided(ruling: Ruling): void;
  /** The charge's cost is now `cost`. It may be one that `decided` never heard of. */
  settled(charge: Charge, cost: number): void;
}

const SLOT = Symbol.for('sluicegate.monitor');
const host = globalThis as { [SLOT]?: { monitor: Monitor | undefined } };
host[SLOT] ??= { monitor: undefined };

/** Shared by every copy of this file, since Next.js bundles its instrumentation apart from its routes. */
export const monitoring: { monitor: Monitor | undefined } = host[SLOT];
