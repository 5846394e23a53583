interface Event {
  readonly time: number;
  /** Events of one time happen in the order in which they were added. */
  readonly order: number;
  readonly run: () => void;
}

const comesFirst = (a: Event, b: Event): boolean => (a.time - b.time || a.order - b.order) < 0;

/** The log's clock, and timers that run by it. */
export class Schedule {
  now = 0;
  /** A binary heap. */
  readonly #events: Event[] = [];
  #added = 0;

  after(delayMs: number, run: () => void): void {
    const events = this.#events;
    const event = { time: this.now + delayMs, order: this.#added++, run };
    let at = events.length;
    for (let parent = (at - 1) >> 1; at > 0 && comesFirst(event, events[parent]!); parent = (at - 1) >> 1) {
      events[at] = events[parent]!;
      at = parent;
    }
    events[at] = event;
  }

  /** Runs what is due by then. The clock never goes back. */
  advanceTo(time: number): void {
    while (this.#events.length > 0 && this.#events[0]!.time <= time) this.#runFirst();
    if (time > this.now) this.now = time;
  }

  /** Runs events until there are none. */
  drain(): void {
    while (this.#events.length > 0) this.#runFirst();
  }

  #runFirst(): void {
    const events = this.#events;
    const first = events[0]!;
    const last = events.pop()!;
    let at = 0;
    for (let child = 1; child < events.length; child = 2 * at + 1) {
      if (child + 1 < events.length && comesFirst(events[child + 1]!, events[child]!)) child++;
      if (comesFirst(last, events[child]!)) break;
      events[at] = events[child]!;
      at = child;
    }
    if (events.length > 0) events[at] = last;
    this.now = first.time;
    first.run();
  }
}
