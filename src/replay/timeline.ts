import { alignedStart } from '../algorithms/window-options.js';

const MAX_STEPS = 240;
// Each step divides the next, so steps can be merged exactly. After a day they double.
const STEP_SECONDS = [1, 5, 10, 30, 60, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 24 * 3600];

const longerThan = (stepMs: number): number =>
  (STEP_SECONDS.find((seconds) => seconds * 1000 > stepMs) ?? stepMs / 500) * 1000;

/** Counts for equal steps of time. */
export interface ReplaySeries {
  readonly start: string;
  readonly stepMs: number;
  readonly matched: number[];
  readonly refused: number[];
}

interface TimeStep {
  readonly start: number;
  matched: number;
  refused: number;
}

/** Requests over time, in bounded memory: the steps lengthen as the log goes on. Time must not go back. */
export class Timeline {
  #stepMs = 1000;
  #steps: TimeStep[] = [];

  add(time: number, matched: number, refused: number): void {
    const last = this.#steps.at(-1);
    if (last && time < last.start + this.#stepMs) {
      last.matched += matched;
      last.refused += refused;
      return;
    }
    this.#steps.push({ start: alignedStart(time, this.#stepMs), matched, refused });
    if (this.#steps.length > MAX_STEPS) this.#lengthenSteps();
  }

  /**
   * The steps depend only on `from` and `to`, so the series of one log line up. What came later, such as
   * the refusal of a request that was held, falls in the last step.
   */
  series(from: number, to: number): ReplaySeries {
    const stepOf = (time: number): number => Math.floor(time / this.#stepMs) - Math.floor(from / this.#stepMs);
    while (stepOf(to) >= MAX_STEPS) this.#lengthenSteps();
    const matched = new Array<number>(stepOf(to) + 1).fill(0);
    const refused = [...matched];
    for (const step of this.#steps) {
      const at = stepOf(Math.min(step.start, to));
      matched[at]! += step.matched;
      refused[at]! += step.refused;
    }
    return { start: new Date(alignedStart(from, this.#stepMs)).toISOString(), stepMs: this.#stepMs, matched, refused };
  }

  #lengthenSteps(): void {
    const steps = this.#steps;
    this.#steps = [];
    this.#stepMs = longerThan(this.#stepMs);
    for (const { start, matched, refused } of steps) this.add(start, matched, refused);
  }
}
