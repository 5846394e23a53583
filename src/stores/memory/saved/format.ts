import { crc32 } from 'node:zlib';
import type { StoredCount } from '../../../model/ledger.js';
import { StoredRecord } from '../../../model/stored-record.js';

// A counts file is a header, and then entries, of which a key's last one holds. docs/reference/stored-format.md
// describes it.

export const HEADER: Buffer = Buffer.from('sluicegate counts 1\n');

const NAME_LENGTH_OFFSET = 4;
const RECORD_LENGTH_OFFSET = 8;
const NAME_OFFSET = 12;

/** All that is kept of one record. With no counts, it deletes the record. */
export interface SavedRecord {
  readonly scope: string;
  /** As the table holds it, so a long key is its digest. */
  readonly key: string;
  readonly counts: readonly StoredCount[];
}

export function encodeEntry({ scope, key, counts }: SavedRecord, now: number): Buffer {
  const record = new StoredRecord(undefined);
  for (const { id, state, keepUntil } of counts) record.write(id, state, keepUntil);
  const { bytes } = record.encode(now);
  // JSON keeps the lone surrogates that UTF-8 would lose.
  const name = JSON.stringify([scope, key]);
  const nameLength = Buffer.byteLength(name);
  const entry = Buffer.allocUnsafe(NAME_OFFSET + nameLength + bytes.length);
  entry.writeUInt32LE(nameLength, NAME_LENGTH_OFFSET);
  entry.writeUInt32LE(bytes.length, RECORD_LENGTH_OFFSET);
  entry.write(name, NAME_OFFSET);
  entry.set(bytes, NAME_OFFSET + nameLength);
  entry.writeUInt32LE(crc32(entry.subarray(NAME_LENGTH_OFFSET)));
  return entry;
}

/**
 * Hands over each entry, up to the first that is cut short or damaged, and gives the length of what was sound.
 * Throws if the bytes are another program's, or a later release's.
 */
export async function decodeFile(
  chunks: AsyncIterable<Buffer>,
  onRecord: (record: SavedRecord) => void,
): Promise<number> {
  let soundLength = 0;
  let rest = Buffer.alloc(0);
  for await (const chunk of chunks) {
    rest = Buffer.concat([rest, chunk]);
    let at = 0;
    if (soundLength === 0) {
      if (!rest.subarray(0, HEADER.length).equals(HEADER.subarray(0, rest.length))) throw new UnknownFormat();
      if (rest.length < HEADER.length) continue;
      at = HEADER.length;
    }
    while (at + NAME_OFFSET <= rest.length) {
      const nameEnd = at + NAME_OFFSET + rest.readUInt32LE(at + NAME_LENGTH_OFFSET);
      const end = nameEnd + rest.readUInt32LE(at + RECORD_LENGTH_OFFSET);
      if (end > rest.length) break;
      if (crc32(rest.subarray(at + NAME_LENGTH_OFFSET, end)) !== rest.readUInt32LE(at)) return soundLength + at;
      const [scope, key] = JSON.parse(rest.toString('utf8', at + NAME_OFFSET, nameEnd));
      const { isReadable, counts } = new StoredRecord(rest.subarray(nameEnd, end));
      if (!isReadable) throw new UnknownFormat();
      onRecord({ scope, key, counts });
      at = end;
    }
    soundLength += at;
    rest = rest.subarray(at);
  }
  return soundLength;
}

export class UnknownFormat extends Error {}
