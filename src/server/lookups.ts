import { BoundedMap } from '../common/bounded-map.js';
import { throttle } from '../common/timers.js';
import type { SourceName } from '../config/sources.js';
import type { QuestionResult } from '../identity/cache.js';
import type { Logger } from './log.js';

const MAX_REASONS = 100;
const REFUSAL_LOG_MS = 60_000;

/** Counts the lookups and the verifications of tokens, across reloads, and logs their trouble. */
export class Lookups {
  readonly counts = new Map<SourceName, Record<QuestionResult, number>>();
  /** Why each source's last question failed, if it did. */
  readonly failing = new Map<SourceName, string | undefined>();
  readonly #log: Logger;
  readonly #mayLog: Record<string, () => boolean> = {};

  /** By reason, so that a flood of one kind does not hide another. */
  readonly #mayLogRefusal = new BoundedMap<string, () => boolean>(MAX_REASONS);

  constructor(log: Logger) {
    this.#log = log;
  }

  readonly record = (source: SourceName, result: QuestionResult, reason?: string): void => {
    const counts = this.counts.get(source) ?? { known: 0, unknown: 0, failed: 0, skipped: 0 };
    this.counts.set(source, counts);
    const total = ++counts[result];
    if (result === 'unknown' && reason) this.#logRefusal(reason, total);
    if (result === 'known' || result === 'unknown') return void this.failing.delete(source);
    if (result === 'failed') this.failing.set(source, reason);
    this.#mayLog[source + result] ??= throttle();
    if (!this.#mayLog[source + result]!()) return;
    if (result === 'failed') this.#log.error({ source, error: reason, total }, 'lookup failed');
    else this.#log.warn({ source, total }, 'lookup skipped, as too many are open or have found nobody');
  };

  readonly warn = (message: string): void => this.#log.warn(message);

  #logRefusal(reason: string, total: number): void {
    const mayLog = this.#mayLogRefusal.getOrMake(reason, () => throttle(REFUSAL_LOG_MS));
    if (mayLog()) this.#log.warn({ reason, total }, 'token refused');
  }
}
