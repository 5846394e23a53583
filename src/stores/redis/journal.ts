import { withDeadline } from '../../common/deadline.js';
import { DAY_MS } from '../../common/units.js';
import { PartialFailure, type StoreError } from '../../model/outcome.js';
import type { Call } from '../remote/batch.js';
import { packed, viewOf } from './bytes.js';
import type { RedisLink } from './link.js';
import { Request, type RequestWriter } from './request.js';

// A batch that admits a call leaves a few bytes under a key of its own, so that its sender can learn what it did even
// if the reply is lost. The key is used again once the reply has come.
//
//   entry   0, the batch's number, its time, (bytes from a call's start on, copies admitted)...
//           The calls that are listed are those of which some copy was refused.

const TIME_OFFSET = 9;
const HEAD_BYTES = 17;
const READ_TIMEOUT_MS = 2000;

/** Stops a batch that has run already, or that its sender has given up on. */
export const FENCE_LUA: string = `
local entry, refusals, enteredAt = stored[RECORD_COUNT + 1], ''
if BATCH_NUMBER > 0 and entry then
  local number
  number, enteredAt = read(#entry == ${HEAD_BYTES} and '<dd' or '<d', entry, 2)
  if number >= BATCH_NUMBER then return redis.error_reply('WITHDRAWN the batch came too late') end
end`;

export const noteRefusalLua = (copies: string): string =>
  `refusals = refusals .. pack('<dd', inputLength + 1 - position, ${copies})`;

/** An entry that can be written over one of the same second leaves the key's expiry alone, which is cheaper. */
export const WRITE_ENTRY_LUA: string = `
if admitted > 0 and BATCH_NUMBER > 0 then
  local key, bytes = KEYS[RECORD_COUNT + 1], pack('<Bddc0', 0, BATCH_NUMBER, NOW, refusals)
  if entry and #entry == ${HEAD_BYTES} and enteredAt <= NOW and enteredAt >= NOW - NOW % 1000 and not CLOCK_IS_INJECTED then
    call('SETRANGE', key, '0', bytes)
  else
    call('SET', key, bytes, 'PX', '${DAY_MS + 1000}')
  end
end`;

/** If the batch has not run, it now never will. */
const READ_ENTRY = `
local entry, number = redis.call('MGET', KEYS[1])[1], struct.unpack('<d', ARGV[1])
if entry and struct.unpack('<d', entry, 2) == number then return entry end
redis.call('SET', KEYS[1], struct.pack('<Bd', 0, number), 'PX', '${DAY_MS}')
return ''`;

/** The keys under which one lane's batches leave their entries. */
export class Journal {
  readonly #link: RedisLink;
  readonly #prefix: string;
  #stem: string | undefined;
  readonly #freeKeys: string[] = [];
  #batches = 0;

  constructor(link: RedisLink, prefix: string) {
    this.#link = link;
    this.#prefix = prefix;
  }

  open(): JournalEntry {
    // Not made sooner, since a Cloudflare Worker gets no random numbers while it loads.
    this.#stem ??= `${this.#prefix}:batch.${crypto.getRandomValues(new BigUint64Array(1))[0]!.toString(36)}.`;
    const number = ++this.#batches;
    return new JournalEntry(this.#link, this.#freeKeys.pop() ?? this.#stem + number, number);
  }

  /** For a batch that must name no key but its own. If its reply is lost, it is taken as charged at `sentAt`. */
  skip(ownKey: string, sentAt: number): JournalEntry {
    return new JournalEntry(this.#link, ownKey, 0, sentAt);
  }

  /** For a batch that has had its reply. */
  close({ key, number, isInDoubt }: JournalEntry): void {
    if (number > 0 && !isInDoubt) this.#freeKeys.push(key);
  }
}

/** What one batch did. */
export class JournalEntry {
  isInDoubt = false;
  /** Set as the batch is sent. */
  request!: RequestWriter;
  readonly #link: RedisLink;
  #reading: Promise<Uint8Array> | undefined;

  constructor(
    link: RedisLink,
    readonly key: string,
    readonly number: number,
    readonly sentAt?: number,
  ) {
    this.#link = link;
  }

  failureOf(call: Call, error: StoreError): StoreError {
    if (call.operation !== 'consume') return error;
    this.isInDoubt = true;
    return new PartialFailure(
      error,
      [],
      [{ charges: call.charges, chargedAt: () => this.#timeOf(call).catch(() => error) }],
    );
  }

  async #timeOf(call: Call): Promise<number | undefined> {
    if (this.number === 0) return this.sentAt;
    this.#reading ??= this.#read();
    const entry = viewOf(await this.#reading);
    if (entry.byteLength < HEAD_BYTES) return undefined;
    const { calls, starts, numbers } = this.request;
    const index = calls.indexOf(call);
    const copiesBefore = starts.filter((start, i) => i < index && start === starts[index]).length;
    for (let at = HEAD_BYTES; at < entry.byteLength; at += 16) {
      const isOurs = entry.getFloat64(at, true) === 8 * (numbers.length - starts[index]!);
      if (isOurs && entry.getFloat64(at + 8, true) <= copiesBefore) return undefined;
    }
    return entry.getFloat64(TIME_OFFSET, true);
  }

  async #read(): Promise<Uint8Array> {
    try {
      const request = new Request([this.key], packed(this.number));
      return await withDeadline(READ_TIMEOUT_MS, () => this.#link.evaluate('eval', READ_ENTRY, request));
    } catch (error) {
      this.#reading = undefined;
      throw error;
    }
  }
}
