// A runtime that speaks only HTTP may have no Buffer.

const pooled = (globalThis as { Buffer?: typeof Buffer }).Buffer?.allocUnsafe;
const decoder = new TextDecoder();

/** Bytes that must all be written. Node takes them from a pool, which is many times faster. */
export const allocate = (length: number): Uint8Array => (pooled ? pooled(length) : new Uint8Array(length));

export const viewOf = (bytes: Uint8Array): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

export const textOf = (bytes: Uint8Array): string => decoder.decode(bytes);

/** A little-endian double, and then any text. */
export function packed(number: number, text = ''): Uint8Array {
  const bytes = new TextEncoder().encode(' '.repeat(8) + text);
  viewOf(bytes).setFloat64(0, number, true);
  return bytes;
}

/** For Node's clients. It is the same memory, so that a request can still be withdrawn. */
export const asBuffer = (bytes: Uint8Array): Buffer =>
  Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
