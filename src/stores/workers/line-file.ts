import { builtIn } from './built-ins.js';

const NEWLINE = 10;
const CHUNK_BYTES = 65_536;

/** A line was not written whole. The file can still be read, and written once there is room. */
export class WriteFailure extends Error {}

/** A file that any number of processes append lines to, and that each reads once from start to end. */
export class LineFile {
  /** The bytes that have been read. */
  position = 0;
  readonly #fs = builtIn('fs');
  readonly #descriptor: number;
  #chunk = Buffer.allocUnsafe(CHUNK_BYTES);

  constructor(path: string, flags: 'r' | 'a+') {
    this.#descriptor = this.#fs.openSync(path, flags, 0o600);
  }

  get isDeleted(): boolean {
    return this.#fs.fstatSync(this.#descriptor).nlink === 0;
  }

  /** One write, which the kernel mixes with no other. It starts a line too, in case the last writer died in its own. */
  append(lines: string): void {
    const text = `\n${lines}\n`;
    let written: number;
    try {
      written = this.#fs.writeSync(this.#descriptor, text);
    } catch (error) {
      throw new WriteFailure((error as Error).message);
    }
    if (written < Buffer.byteLength(text)) throw new WriteFailure('the temporary folder is full');
  }

  /** The next few whole lines. None means that the end has been reached. */
  read(): string[] {
    for (;;) {
      const chunk = this.#chunk;
      const length = this.#fs.readSync(this.#descriptor, chunk, 0, chunk.length, this.position);
      const end = length === 0 ? -1 : chunk.lastIndexOf(NEWLINE, length - 1);
      if (end >= 0) {
        this.position += end + 1;
        return chunk.toString('utf8', 0, end).split('\n');
      }
      if (length < chunk.length) return [];
      this.#chunk = Buffer.allocUnsafe(2 * length);
    }
  }

  close(): void {
    this.#fs.closeSync(this.#descriptor);
  }
}
