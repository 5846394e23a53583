/** Repeats a question that may search the whole store. The longer an answer takes, the longer until the next. */
export class Pacer {
  #leastMs;
  #restFactor;
  #dueAt = 0;
  #questions = 0;

  /** @param {number} leastMs @param {number} restFactor */
  constructor(leastMs, restFactor) {
    this.#leastMs = leastMs;
    this.#restFactor = restFactor;
  }

  get isDue() {
    return performance.now() >= this.#dueAt;
  }

  /**
   * Gives the answer or its error, or undefined if a later question has replaced this one.
   * @template Answer @param {() => Promise<Answer>} question @returns {Promise<Answer | Error | undefined>}
   */
  async ask(question) {
    const [number, askedAt] = [++this.#questions, performance.now()];
    this.#dueAt = Infinity;
    const answer = await question().catch((error) => error);
    if (number !== this.#questions) return undefined;
    const restMs = Math.max(this.#leastMs, (performance.now() - askedAt) * this.#restFactor);
    this.#dueAt = answer instanceof Error && !('status' in answer) ? 0 : performance.now() + restMs;
    return answer;
  }
}
