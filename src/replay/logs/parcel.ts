import type { LogEntry, LogFormat, LoggedIdentity } from './entry.js';
import { parseLine } from './reader.js';

const FORMATS: readonly LogFormat[] = ['common', 'combined', 'caddy', 'gateway'];
const NUMBERS = 4;
const VALUES = 7;

/** Entries as flat lists, which pass between threads several times faster than objects. */
export interface Parcel {
  readonly numbers: Float64Array;
  readonly values: unknown[];
}

export function pack(entries: readonly LogEntry[]): Parcel {
  const numbers = new Float64Array(entries.length * NUMBERS);
  const values: unknown[] = [];
  let at = 0;
  for (const entry of entries) {
    numbers[at++] = FORMATS.indexOf(entry.format);
    numbers[at++] = entry.time;
    numbers[at++] = entry.durationMs ?? -1;
    numbers[at++] = entry.status;
    values.push(entry.address, entry.clientAddress, entry.method, entry.target, entry.host, entry.identity, entry.line);
  }
  return { numbers, values };
}

export function unpack(parcel: Parcel): LogEntry[] {
  const entries: LogEntry[] = [];
  for (let i = 0; i * VALUES < parcel.values.length; i++) entries.push(new UnpackedEntry(parcel, i));
  return entries;
}

class UnpackedEntry implements LogEntry {
  declare readonly format: LogFormat;
  declare time: number;
  declare durationMs: number | undefined;
  declare readonly status: number;
  declare readonly address: string;
  declare readonly clientAddress: string | undefined;
  declare readonly method: string;
  declare readonly target: string;
  declare readonly host: string | undefined;
  declare readonly identity: LoggedIdentity | undefined;
  declare readonly line: string;
  #parsed: LogEntry | undefined;

  constructor({ numbers, values }: Parcel, index: number) {
    const number = index * NUMBERS;
    this.format = FORMATS[numbers[number]!]!;
    this.time = numbers[number + 1]!;
    this.durationMs = numbers[number + 2]! < 0 ? undefined : numbers[number + 2];
    this.status = numbers[number + 3]!;
    let value = index * VALUES;
    this.address = values[value++] as string;
    this.clientAddress = values[value++] as string | undefined;
    this.method = values[value++] as string;
    this.target = values[value++] as string;
    this.host = values[value++] as string | undefined;
    this.identity = values[value++] as LoggedIdentity | undefined;
    this.line = values[value] as string;
  }

  /** Few rules read a header, so the line is parsed again for those that do. */
  header(name: string): string | undefined {
    if (this.format === 'gateway') return undefined;
    this.#parsed ??= parseLine(this.line) as LogEntry;
    return this.#parsed.header(name);
  }
}
