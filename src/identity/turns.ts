/** Each holds a request, of about 10 KB. Half of it is kept for addresses that have nothing waiting. */
const MAX_WAITING = 8000;

/** Lets a few tasks run at once. Those that wait take turns by address, so that a flood queues only behind itself. */
export class Turns {
  /** In the order of their next turns. */
  readonly #lanes = new Map<string, (() => void)[]>();
  #free: number;
  #waiting = 0;

  constructor(maxOpen: number) {
    this.#free = maxOpen;
  }

  /** Gives nothing if too many are waiting. A task that holds more memory than most takes several `places`. */
  async run<Result>(address: string, task: () => Promise<Result>, places = 1): Promise<Result | undefined> {
    if (this.#free > 0) this.#free--;
    else {
      const lane = this.#lanes.get(address) ?? [];
      if (this.#waiting >= (lane.length > 0 ? MAX_WAITING / 2 : MAX_WAITING)) return undefined;
      this.#waiting += places;
      await new Promise<void>((start) => this.#lanes.set(address, lane) && lane.push(start));
      this.#waiting -= places;
    }
    try {
      return await task();
    } finally {
      this.#passOn();
    }
  }

  #passOn(): void {
    const [next] = this.#lanes;
    if (!next) return void this.#free++;
    const [address, lane] = next;
    lane.shift()!();
    this.#lanes.delete(address);
    if (lane.length > 0) this.#lanes.set(address, lane);
  }
}
