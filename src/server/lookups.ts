import { throttle } from '../common/timers.js';
import type { SourceName } from '../config/sources.js';
import type { QuestionResult } from '../identity/cache.js';
import type { Logger } from './log.js';

/** Counts the lookups and the verifications of tokens, across reloads, and logs their trouble. */
export class Lookups {
  readonly counts = new Map<SourceName, Record<QuestionResult, number>>();
  /** Why each source's last question failed, if it did. */
  readonly failing = new Map<SourceName, string | undefined>();
  readonly #log: Logger;
  readonly #mayLog: Record<string, () => boolean> = {};

  constructor(log: Logger) {
    this.#log = log;
  }

  readonly record = (source: SourceName, result: QuestionResult, reason?: string): void => {
    const counts = this.counts.get(source) ?? { known: 0, unknown: 0, failed: 0, skipped: 0 };
    this.counts.set(source, counts);
    const total = ++counts[result];
    if (result === 'known' || result === 'unknown') return void this.failing.delete(source);
    if (result === 'failed') this.failing.set(source, reason);
    this.#mayLog[source + result] ??= throttle();
    if (!this.#mayLog[source + result]!()) return;
    if (result === 'failed') this.#log.error({ source, error: reason, total }, 'lookup failed');
    else this.#log.warn({ source, total }, 'lookup skipped, as too many are open or have found nobody');
  };
}
