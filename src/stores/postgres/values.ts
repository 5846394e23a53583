// How values reach the server: written into a statement's text, or beside a named one.

/** ASCII with no space, quote, backslash or brace, so it is safe in an array's literal and in any database's encoding. */
const encodeKey = (key: string): string => (/^[\w:./-]*$/.test(key) ? key : encodeURI(key).replaceAll("'", '%27'));
export const decodeKey = (key: string): string => (key.includes('%') ? decodeURIComponent(key) : key);

export interface ValueEncoding<Value> {
  key(key: string): Value;
  integer(integer: number): Value;
  record(record: Uint8Array): Value;
  keys(keys: readonly string[]): Value;
  integers(integers: readonly number[]): Value;
  /** Undefined becomes NULL. */
  records(records: readonly (Uint8Array | undefined)[]): Value;
}

const hexOf = (record: Uint8Array): string => Buffer.from(record).toString('hex');

/** Only digits, hex, and keys that `encodeKey` has made harmless. */
export const LITERALS: ValueEncoding<string> = {
  key: (key) => `'${encodeKey(key)}'`,
  integer: (integer) => `${integer}`,
  record: (record) => String.raw`E'\\x${hexOf(record)}'`,
  keys: (keys) => `'{${keys.map((key) => `"${encodeKey(key)}"`)}}'`,
  integers: (integers) => `'{${integers}}'`,
  records: (records) => `E'{${records.map((record) => (record ? `\\\\\\\\x${hexOf(record)}` : 'NULL'))}}'`,
};

const BYTEA_OID = 17;
const BIGINT_OID = 20;
const TEXT_OID = 25;
const ARRAY_HEADER_BYTES = 20;
const NULL_LENGTH = -1;

/** An array in PostgreSQL's binary format, which neither side has to escape or parse. */
function binaryArray<Item>(
  oid: number,
  items: readonly (Item | undefined)[],
  lengthOf: (item: Item) => number,
  write: (array: Buffer, item: Item, at: number) => void,
): Buffer {
  let size = ARRAY_HEADER_BYTES;
  for (const item of items) size += 4 + (item === undefined ? 0 : lengthOf(item));
  const array = Buffer.allocUnsafe(size);
  let at = 0;
  // One dimension, whether it has NULLs, its type, its length and its first index.
  for (const field of [1, Number(items.includes(undefined)), oid, items.length, 1]) at = array.writeInt32BE(field, at);
  for (const item of items) {
    at = array.writeInt32BE(item === undefined ? NULL_LENGTH : lengthOf(item), at);
    if (item === undefined) continue;
    write(array, item, at);
    at += lengthOf(item);
  }
  return array;
}

const lengthOf = ({ length }: string | Uint8Array): number => length;

function writeAscii(array: Buffer, text: string, at: number): void {
  for (let i = 0; i < text.length; i++) array[at + i] = text.charCodeAt(i);
}

function writeBigint(array: Buffer, integer: number, at: number): void {
  array.writeInt32BE(Math.floor(integer / 2 ** 32), at);
  array.writeUInt32BE(integer >>> 0, at + 4);
}

/** `pg` sends a buffer as binary, and a string as text. */
export const PARAMETERS: ValueEncoding<string | Buffer> = {
  key: encodeKey,
  integer: (integer) => `${integer}`,
  record: (record) => Buffer.from(record),
  keys: (keys) => binaryArray(TEXT_OID, keys.map(encodeKey), lengthOf, writeAscii),
  integers: (integers) => binaryArray(BIGINT_OID, integers, () => 8, writeBigint),
  records: (records) =>
    binaryArray<Uint8Array>(BYTEA_OID, records, lengthOf, (array, record, at) => array.set(record, at)),
};
