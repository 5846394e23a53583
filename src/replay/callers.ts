import { addressGrouper, ipv4Number } from '../request/address.js';

/** Somebody in the log, by id or else by address. A set finds a 32-bit integer much faster than a string. */
export type CallerName = string | number;

/** Counts the callers in the log, whatever the rules count by. */
export class Callers {
  isIncomplete = false;
  readonly all = new Set<CallerName>();
  /** The callers with a request that was over a limit. */
  readonly affected = new Set<CallerName>();
  readonly #groupOf: (address: string | undefined) => string;
  readonly #most: number;

  constructor(ipv6Prefix: number, most: number) {
    this.#groupOf = addressGrouper(ipv6Prefix);
    this.#most = most;
  }

  /** Once there are too many callers, a new one is left out. */
  add(id: string | undefined, address: string | undefined): CallerName {
    const ipv4 = ipv4Number(address ?? '');
    const name = id !== undefined ? `client:${id}` : ipv4 >= 0 ? ipv4 | 0 : this.#groupOf(address);
    if (this.all.has(name)) return name;
    this.isIncomplete = this.all.size >= this.#most;
    if (!this.isIncomplete) this.all.add(detached(name));
    return name;
  }

  markAffected(name: CallerName): void {
    if (this.all.has(name) && !this.affected.has(name)) this.affected.add(detached(name));
  }
}

/** A copy that does not keep alive the line that the name was cut from. */
export const detached = <Name extends CallerName>(name: Name): Name => JSON.parse(JSON.stringify(name));
