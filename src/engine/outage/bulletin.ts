import { Tally } from '../../algorithms/tally.js';
import { DAY_MS } from '../../common/units.js';
import { StoreError } from '../../model/outcome.js';
import type { Tallies } from './tallies.js';
import type { TrafficShare } from './traffic-share.js';

/** The calls of all instances, and the number of the last notice. */
const FLEET = [new Tally('calls', DAY_MS), new Tally('notices', DAY_MS)];
const NOTICE = new Tally('notice', 600_000);
const MAX_NOTICES_AT_ONCE = 4096;
/** An instance may have seen records shortly before it first reads the bulletin. */
const NOTICES_READ_AT_FIRST = 8;

/** Word that an operator changed a record, so that no instance puts back what it saw before. */
export interface Notice {
  readonly digest: number;
  /** Or else a block was set or lifted. */
  readonly isReset: boolean;
  readonly at: number;
}

/** What the instances tell each other through one shard. */
export class Bulletin {
  readonly #tallies: Tallies;
  readonly #traffic: TrafficShare | undefined;
  #lastRead: number | undefined;
  /** A notice gets its number before it is written, so one that is missing is looked for once more. */
  #missed: number[] = [];
  readonly #own = new Set<number>();

  /** @param traffic Only one shard counts the calls. */
  constructor(tallies: Tallies, traffic: TrafficShare | undefined) {
    this.#tallies = tallies;
    this.#traffic = traffic;
  }

  /** For a store that has lost its notices, and numbers them from the start. */
  startOver(): void {
    this.#lastRead = 0;
    this.#own.clear();
  }

  async post({ digest, isReset }: Omit<Notice, 'at'>, timeoutMs: number): Promise<void> {
    const fleet = await this.#tallies.add('fleet', FLEET, [0, 1], timeoutMs);
    if (fleet instanceof StoreError) return;
    const number = fleet[1]!.used;
    this.#own.add(number);
    await this.#tallies.add(`notice.${number}`, [NOTICE], [2 * digest + Number(isReset)], timeoutMs);
  }

  /** Adds this instance's calls, and gives the others' notices that are new. */
  async read(timeoutMs: number): Promise<Notice[] | StoreError> {
    const calls = this.#traffic?.take();
    const fleet = await this.#tallies.add('fleet', FLEET, calls ? [calls, 0] : undefined, timeoutMs);
    if (fleet instanceof StoreError) return fleet;
    this.#traffic?.noteTotal(calls!, fleet[0]!.used);

    const last = fleet[1]!.used;
    const first = Math.max(0, this.#lastRead ?? last - NOTICES_READ_AT_FIRST, last - MAX_NOTICES_AT_ONCE) + 1;
    const fresh = Array.from({ length: last - first + 1 }, (_, i) => first + i);
    const numbers = [...this.#missed, ...fresh].filter((number) => !this.#own.has(number));
    const replies = await Promise.all(
      numbers.map((number) => this.#tallies.add(`notice.${number}`, [NOTICE], undefined, timeoutMs)),
    );
    const notices: Notice[] = [];
    const missed: number[] = [];
    for (const [i, reply] of replies.entries()) {
      if (reply instanceof StoreError) return reply;
      const { used, resetAt } = reply[0]!;
      if (used > 0)
        notices.push({ digest: Math.floor(used / 2), isReset: used % 2 === 1, at: resetAt - NOTICE.windowMs });
      else if (numbers[i]! >= first) missed.push(numbers[i]!);
    }
    for (const number of this.#own) if (number <= last) this.#own.delete(number);
    this.#lastRead = last;
    this.#missed = missed;
    return notices;
  }
}
