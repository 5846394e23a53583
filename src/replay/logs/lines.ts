import { createReadStream, statSync } from 'node:fs';
import { pipeline, Readable } from 'node:stream';
import { createGunzip } from 'node:zlib';
import { MAX_LINE_BYTES } from '../formats/parsed-line.js';

export const STANDARD_INPUT = '-';
export const nameOf = (file: string): string => (file === STANDARD_INPUT ? 'standard input' : file);

/** The bytes of all the files. NaN if one is a pipe, or cannot be read. */
export function storedSize(files: readonly string[]): number {
  try {
    const stats = files.map((file) => (file === STANDARD_INPUT ? undefined : statSync(file)));
    return stats.reduce((sum, each) => sum + (each?.isFile() ? each.size : Number.NaN), 0);
  } catch {
    return Number.NaN; // Reading the file will say what is wrong with it.
  }
}

const NEWLINE = 0x0a;
const GZIP_FIRST_BYTE = 0x1f;

/** The bytes of a file, unpacked if it is gzipped. `onRead` hears of the bytes as they are on disk. */
export async function* bytesOf(file: string, onRead: (bytes: number) => void): AsyncGenerator<Buffer> {
  const stream = file === STANDARD_INPUT ? process.stdin : createReadStream(file);
  const chunks: AsyncIterator<Buffer> = stream[Symbol.asyncIterator]();
  try {
    const first = await chunks.next();
    const stored = async function* (): AsyncGenerator<Buffer> {
      for (let chunk = first; !chunk.done; chunk = await chunks.next()) {
        onRead(chunk.value.length);
        yield chunk.value;
      }
    };
    if (first.value?.[0] !== GZIP_FIRST_BYTE) return yield* stored();
    // A failure anywhere in the pipeline is thrown by its last stream.
    yield* pipeline(Readable.from(stored(), { objectMode: false }), createGunzip({ chunkSize: 64 * 1024 }), () => {});
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    const cause = code?.startsWith('Z_') ? `its gzip data is cut short or damaged (${message})` : message;
    throw new Error(`Cannot read ${nameOf(file)}: ${CAUSES[code!] ?? cause}.`, { cause: error });
  } finally {
    stream.destroy();
  }
}

const CAUSES: Record<string, string> = {
  ENOENT: 'there is no such file',
  EACCES: 'permission is denied',
  EISDIR: 'it is a folder. Name the log files in it',
};

/**
 * Cuts bytes into lines, and holds no more of a line than the longest allowed. Each line is decoded on its own:
 * a piece of a string keeps the whole string alive, so a key cut from a decoded chunk would pin the chunk.
 */
export class LineSplitter {
  readonly #onLine: (line: string, isTooLong: boolean) => void;
  #unfinished: Buffer[] = [];
  #unfinishedBytes = 0;

  constructor(onLine: (line: string, isTooLong: boolean) => void) {
    this.#onLine = onLine;
  }

  write(chunk: Buffer): void {
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      if (this.#unfinishedBytes === 0) {
        this.#onLine(chunk.toString('utf8', start, end), end - start > MAX_LINE_BYTES);
      } else {
        this.#hold(chunk.subarray(start, end));
        this.end();
      }
      start = end + 1;
    }
    this.#hold(chunk.subarray(start));
  }

  /** Ends the line under way, if there is one. */
  end(): void {
    if (this.#unfinishedBytes === 0) return;
    this.#onLine(Buffer.concat(this.#unfinished).toString(), this.#unfinishedBytes > MAX_LINE_BYTES);
    this.#unfinished = [];
    this.#unfinishedBytes = 0;
  }

  #hold(piece: Buffer): void {
    if (piece.length > 0 && this.#unfinishedBytes <= MAX_LINE_BYTES) this.#unfinished.push(piece);
    this.#unfinishedBytes += piece.length;
  }
}
