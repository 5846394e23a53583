import { fixedWindow } from '../algorithms/fixed-window.js';
import type { Meter } from '../algorithms/limit.js';
import { rollingWindow } from '../algorithms/rolling-window.js';
import { slidingLog } from '../algorithms/sliding-log.js';
import { SlidingWindow, slidingWindow } from '../algorithms/sliding-window.js';
import { tokenBucket } from '../algorithms/token-bucket.js';
import { MAX_PERIOD_MS } from '../common/units.js';
import { Policy } from '../model/policy.js';
import type { MemoryBackend } from '../stores/memory/index.js';
import { Peak } from './peak.js';
import type { AlgorithmReport } from './report.js';

const SEGMENTS = 10;

type Score = { -readonly [Field in keyof AlgorithmReport]: AlgorithmReport[Field] };

/** A sliding window's segments. The plain one, which has a single segment, and other algorithms give none. */
const segmentsOf = (meter: Meter): number | undefined =>
  meter instanceof SlidingWindow && meter.segments > 1 ? meter.segments : undefined;

/** How one client has fared under one algorithm. */
export interface AlgorithmTrial {
  readonly admitted: Peak;
  wasRefused: boolean;
}

/** Gives one limit's requests to each algorithm, at that limit's quota and window. Each keeps its own counts. */
export class Comparison {
  readonly scores: Score[];
  readonly #policies: Policy[];
  readonly #exact: Meter;
  readonly #store: MemoryBackend;

  /** A limit of 0 has no rate, and a bucket can take longer to fill than any window may be. */
  static suits({ quota, windowMs }: Meter): boolean {
    return quota > 0 && windowMs <= MAX_PERIOD_MS;
  }

  /** The scope must be the comparison's own within the store. */
  constructor(own: Meter, store: MemoryBackend, scope: string) {
    const { quota: limit, windowMs: window } = own;
    const usual = [
      slidingLog({ limit, window }),
      rollingWindow({ limit, window }),
      ...(window % SEGMENTS === 0 ? [slidingWindow({ limit, window, segments: SEGMENTS })] : []),
      slidingWindow({ limit, window }),
      fixedWindow({ limit, window }),
      tokenBucket({ capacity: limit, refill: `${limit}/${window}ms` }),
    ] as Meter[];
    const place = usual.findIndex(
      (meter) => meter.algorithm === own.algorithm && segmentsOf(meter) === segmentsOf(own),
    );
    const meters = place < 0 ? [...usual, own] : usual.with(place, own);
    this.#store = store;
    this.#exact = meters[0]!;
    this.#policies = meters.map((meter, i) => new Policy({ scope: `${i} ${scope}`, limits: [meter] }));
    this.scores = meters.map((meter) => ({
      algorithm: meter.algorithm,
      segments: segmentsOf(meter),
      isOwn: meter === own,
      requests: 0,
      refused: 0,
      clientsRefused: 0,
      looser: 0,
      stricter: 0,
      worstBurst: 0,
    }));
  }

  /** The trials to keep for a new client, and hand to `add`. */
  newTrials(): AlgorithmTrial[] {
    return this.scores.map(() => ({ admitted: new Peak(this.#exact), wasRefused: false }));
  }

  add(trials: readonly AlgorithmTrial[], key: string, cost: number, isCharged: boolean): void {
    const now = this.#store.now();
    let exactAllows = false;
    for (let i = 0; i < trials.length; i++) {
      const [trial, score] = [trials[i]!, this.scores[i]!];
      const { allowed } = this.#store.runSync(isCharged ? 'consume' : 'peek', [
        { policy: this.#policies[i]!, key, cost },
      ]);
      if (i === 0) exactAllows = allowed;
      score.requests++;
      if (allowed !== exactAllows) score[allowed ? 'looser' : 'stricter']++;
      if (!allowed) {
        score.refused++;
        if (!trial.wasRefused) score.clientsRefused++;
        trial.wasRefused = true;
      } else if (isCharged) {
        trial.admitted.add(now, cost);
        score.worstBurst = Math.max(score.worstBurst, trial.admitted.units);
      }
    }
  }
}
