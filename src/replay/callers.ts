import { addressGrouper, ipv4Number } from '../request/address.js';

/** Somebody in the log, by id or else by address, whatever the rules count by. */
export interface Caller {
  /** Whether any of its requests was over a limit. */
  isAffected: boolean;
}

export class Callers {
  isIncomplete = false;
  readonly #byName = new Map<string | number, Caller>();
  readonly #groupOf: (address: string | undefined) => string;
  readonly #most: number;

  constructor(ipv6Prefix: number, most: number) {
    this.#groupOf = addressGrouper(ipv6Prefix);
    this.#most = most;
  }

  get all(): Caller[] {
    return [...this.#byName.values()];
  }

  /** Undefined for a new caller once there are too many. */
  find(id: string | undefined, address: string | undefined): Caller | undefined {
    const name = id === undefined ? this.#nameOf(address) : `client:${id}`;
    return this.#byName.get(name) ?? this.#add(name);
  }

  /** A map finds a 32-bit integer much faster than a string. */
  #nameOf(address: string | undefined): string | number {
    const ipv4 = ipv4Number(address ?? '');
    return ipv4 >= 0 ? ipv4 | 0 : this.#groupOf(address);
  }

  #add(name: string | number): Caller | undefined {
    this.isIncomplete = this.#byName.size >= this.#most;
    if (this.isIncomplete) return undefined;
    const caller = { isAffected: false };
    this.#byName.set(typeof name === 'string' ? detached(name) : name, caller);
    return caller;
  }
}

/** A copy that does not keep alive the line that the text was cut from. */
export const detached = (text: string): string => JSON.parse(JSON.stringify(text));
