import { addressGrouper, ipv4Number } from '../request/address.js';
import type { ClientTally } from './client-index.js';

/** Somebody in the log, by id or else by address. */
export interface CallerTally {
  readonly isAnonymous: boolean;
  /** Whether any of its requests was over a limit. */
  isAffected: boolean;
  /** A linked list of its figures under the first few rules that count by caller, which spares each a search. */
  clients: ClientTally | undefined;
}

/** Counts the callers in the log, whatever the rules count by. */
export class Callers {
  isIncomplete = false;
  affected = 0;
  /** A map finds a 32-bit integer much faster than a string. */
  readonly all = new Map<string | number, CallerTally>();
  readonly #groupOf: (address: string | undefined) => string;
  readonly #most: number;

  constructor(ipv6Prefix: number, most: number) {
    this.#groupOf = addressGrouper(ipv6Prefix);
    this.#most = most;
  }

  /** Once there are too many callers, a new one is left out. */
  add(id: string | undefined, address: string | undefined): CallerTally | undefined {
    const ipv4 = ipv4Number(address ?? '');
    const name = id !== undefined ? `client:${id}` : ipv4 >= 0 ? ipv4 | 0 : this.#groupOf(address);
    const known = this.all.get(name);
    if (known) return known;
    this.isIncomplete = this.all.size >= this.#most;
    if (this.isIncomplete) return undefined;
    const caller = { isAnonymous: id === undefined, isAffected: false, clients: undefined };
    this.all.set(typeof name === 'string' ? detached(name) : name, caller);
    return caller;
  }

  markAffected(caller: CallerTally | undefined): void {
    if (!caller || caller.isAffected) return;
    caller.isAffected = true;
    this.affected++;
  }
}

/** A copy that does not keep alive the line that the text was cut from. */
export const detached = (text: string): string => JSON.parse(JSON.stringify(text));
