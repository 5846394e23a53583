/** Keeps a body's chunks as they come, and drops them all once it has passed its bound. */
export class BoundedBody {
  /** Undefined once it is too large. */
  chunks: Uint8Array[] | undefined = [];
  #size = 0;

  constructor(readonly maxBytes: number) {}

  /** Whether it still fits. */
  add(chunk: Uint8Array): boolean {
    this.#size += chunk.length;
    if (this.#size > this.maxBytes) this.chunks = undefined;
    return this.chunks?.push(chunk) !== undefined;
  }

  /** A copy, since a small Buffer is a view of a larger one, which it would keep alive. */
  bytes(): Uint8Array<ArrayBuffer> | undefined {
    if (!this.chunks) return undefined;
    const bytes = new Uint8Array(this.#size);
    let at = 0;
    for (const chunk of this.chunks) {
      bytes.set(chunk, at);
      at += chunk.length;
    }
    return bytes;
  }

  /** Undefined if the stream is too large. */
  async read(stream: ReadableStream<Uint8Array> | null): Promise<Uint8Array<ArrayBuffer> | undefined> {
    const reader = stream?.getReader();
    for (let next = await reader?.read(); next && !next.done && this.add(next.value); ) next = await reader!.read();
    // Not awaited, since a cloned stream is only cancelled once its twin has ended too.
    if (!this.chunks) reader!.cancel().catch(() => {});
    return this.bytes();
  }
}
