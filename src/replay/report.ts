import type { Unit } from '../common/amounts.js';
import type { SkippedLines } from './logs/skipped.js';
import type { ReplaySeries } from './timeline.js';

/** What a replay found. `--json` prints it as it is. Times are ISO 8601, in UTC. */
export interface ReplayReport {
  readonly rulesFile: string;
  readonly files: readonly string[];
  readonly formats: readonly string[];
  readonly from: string;
  readonly to: string;
  /** The lines that are not blank. Each is among `requests` or `skipped`. */
  readonly lines: number;
  readonly requests: number;
  /** The requests that would not have been served, with the next three. */
  readonly refused: number;
  readonly blocked: number;
  /** The requests that would get 401, as they come from no known client. */
  readonly unknown: number;
  /** The requests that no rule could count, as when a model has no price. */
  readonly invalid: number;
  /** The refused, and those that were served although a shadow or flag rule had no room for them. */
  readonly overLimit: number;
  /** The callers in the log, by id or else by address. */
  readonly clients: number;
  /** The clients with a request among `overLimit`. */
  readonly clientsAffected: number;
  readonly timeline: ReplaySeries & { readonly overLimit: number[] };
  readonly rules: readonly RuleReport[];
  readonly skipped: readonly SkippedLines[];
  /** What the figures cannot be trusted for. */
  readonly notes: readonly string[];
}

export interface RuleReport {
  readonly name: string;
  readonly action: string;
  readonly shadow: boolean;
  readonly matched: number;
  /** The requests that this rule had no room for, whatever its action then does with them. */
  readonly refused: number;
  /** Of the refused, those that met a ban. */
  readonly banned: number;
  /** The requests that were held, and then admitted. */
  readonly delayed: number;
  /** The requests that were refused at the time, whose cost, duration and status had to be estimated. */
  readonly estimated: number;
  /** The requests that were admitted beyond a limit, if the rule has `overage`. */
  readonly overage?: number | undefined;
  /** What `notify` would have sent. */
  readonly webhooks?: readonly { readonly percent: number; readonly count: number }[] | undefined;
  readonly clients: number;
  readonly clientsRefused: number;
  /** What the rule needs and the log does not hold. */
  readonly missing: readonly MissingField[];
  /** The clients with the most refusals, up to `--top`. */
  readonly hardestHit: readonly ClientReport[];
  readonly limits: readonly LimitReport[];
  readonly timeline: ReplaySeries;
}

export interface MissingField {
  readonly field: string;
  /** What the replay did without it. */
  readonly effect: string;
}

export interface ClientReport {
  readonly client: string;
  /** The key of its count, if that holds a digest where `client` has a long value. */
  readonly key?: string | undefined;
  readonly matched: number;
  readonly refused: number;
  readonly firstRefused: string;
  readonly lastRefused: string;
}

export interface LimitReport {
  readonly name: string;
  readonly description: string;
  readonly quota: number;
  /** The unit is left out for requests. Money is in millionths. */
  readonly unit?: Unit | undefined;
  /** For money, if the file names it. */
  readonly currency?: string | undefined;
  readonly windowMs: number;
  /** If so, `smallest` is what only a part of the period needed. */
  readonly outlastsLog: boolean;
  readonly clients: number;
  /** The smallest quota that leaves 99%, 99.9% and all of the clients untouched. */
  readonly smallest: { readonly p99: number; readonly p999: number; readonly all: number };
  readonly comparison: readonly AlgorithmReport[] | undefined;
}

export interface AlgorithmReport {
  readonly algorithm: string;
  readonly segments: number | undefined;
  /** Whether this is the limit as the rule has it. */
  readonly isOwn: boolean;
  readonly requests: number;
  readonly refused: number;
  readonly clientsRefused: number;
  /** Admitted, where the exact log refused. */
  readonly looser: number;
  /** Refused, where the exact log admitted. */
  readonly stricter: number;
  /** The most units that one client was allowed within any stretch of the window's length. */
  readonly worstBurst: number;
}
