import { MAX_LINE_BYTES, type ParsedLine } from '../formats/parsed-line.js';
import { type FormatOptions, LineParser } from '../formats/parser.js';
import { Eras } from './eras.js';
import { bytesOf, LineSplitter, nameOf } from './lines.js';
import { ReorderBuffer } from './reorder-buffer.js';
import {
  EXAMPLES_PER_REASON,
  exampleOf,
  type LineExample,
  SKIP_REASONS,
  type SkippedLines,
  type SkipReason,
} from './skipped.js';

/** A line is put in its place if it comes no more than this much log after it. */
export const REORDER_BYTES = 8 * 1024 * 1024;

/** The requests in one piece of a file. */
class Chunk {
  readonly lines: ParsedLine[] = [];
  bytes = 0;
  earliest = Infinity;
}

const furthestBehind = (chunks: readonly Chunk[]): number =>
  chunks.reduce((first, { earliest }, i) => (earliest < chunks[first]!.earliest ? i : first), 0);

/** Reads several logs as one, in time order, and accounts for every line that is not blank. */
export class LogReader {
  /** The lines that are neither blank nor directives. */
  lines = 0;
  /** The bytes read, as they are stored. */
  bytes = 0;
  readonly skipped = new Map<SkipReason, SkippedLines>();

  readonly #files: AsyncGenerator<Chunk, Chunk>[];
  readonly #buffer: ReorderBuffer<ParsedLine>;
  readonly #eras = new Eras();
  /** The time of the last line handed out. */
  #horizon = 0;

  constructor(files: readonly string[], formats: FormatOptions, reorderBytes: number = REORDER_BYTES) {
    this.#files = files.map((file) => this.#chunksOf(file, new LineParser(formats)));
    this.#buffer = new ReorderBuffer(reorderBytes);
  }

  /** Always reads on in the file that is furthest behind. */
  async *batches(): AsyncGenerator<ParsedLine[]> {
    const next: Chunk[] = [];
    // The lines in each file's previous chunk, which may lie far ahead of the other files.
    const leads = this.#files.map(() => 0);
    try {
      for (const file of this.#files) next.push((await file.next()).value);
      for (let i = furthestBehind(next); next[i]!.lines.length > 0; i = furthestBehind(next)) {
        const { lines, bytes } = next[i]!;
        leads[i] = lines.length;
        if (this.#buffer.add(lines, bytes)) {
          const due = this.#withoutStrays(this.#buffer.takeDue(leads.reduce((a, b) => a + b)));
          this.#horizon = Math.floor(due.at(-1)?.time ?? this.#horizon);
          yield due;
        }
        next[i] = (await this.#files[i]!.next()).value;
      }
      yield this.#withoutStrays(this.#buffer.takeAll());
    } finally {
      await Promise.all(this.#files.map((file) => file.return(new Chunk())));
    }
  }

  /** An empty chunk marks the end of the file. */
  async *#chunksOf(file: string, parser: LineParser): AsyncGenerator<Chunk, Chunk> {
    let chunk = new Chunk();
    let number = 0;
    const take = (raw: string, isTooLong: boolean): void => {
      const line = isTooLong ? 'too-long' : parser.parse(raw);
      if (line === undefined) return;
      this.lines++;
      if (typeof line === 'string' || !this.#isInTime(line)) {
        this.#skip(typeof line === 'string' ? line : 'out-of-order')?.push(exampleOf(nameOf(file), number, raw));
        return;
      }
      this.#eras.add(line.time)?.push(exampleOf(nameOf(file), number, raw));
      chunk.lines.push(line);
      chunk.bytes += raw.length + 1;
      if (line.time < chunk.earliest) chunk.earliest = line.time;
    };
    const splitter = new LineSplitter((raw, isTooLong) => {
      number++;
      take(raw, isTooLong);
    });
    for await (const bytes of bytesOf(file, (size) => (this.bytes += size))) {
      splitter.write(bytes);
      if (chunk.lines.length === 0) continue;
      yield chunk;
      chunk = new Chunk();
    }
    splitter.end();
    for (const text of parser.unfinished()) take(text, text.length > MAX_LINE_BYTES);
    if (chunk.lines.length > 0) yield chunk;
    return new Chunk();
  }

  #isInTime(line: ParsedLine): boolean {
    if (line.time >= this.#horizon) return true;
    // A request that lasted longer than the buffer reaches is replayed when it ended.
    line.time += Math.round(line.durationMs ?? 0);
    line.durationMs &&= 0;
    return line.time >= this.#horizon;
  }

  #withoutStrays(lines: ParsedLine[]): ParsedLine[] {
    if (!this.#eras.hasSeveral) return lines;
    return lines.filter(({ time }) => {
      const era = this.#eras.strayAt(time);
      if (era) this.#skip('stray-date')?.push(...era.examples.splice(0, 1));
      return !era;
    });
  }

  /** Gives the reason's examples while they have room for this line. */
  #skip(reason: SkipReason): LineExample[] | undefined {
    const skipped = this.skipped.get(reason) ?? { reason, description: SKIP_REASONS[reason], count: 0, examples: [] };
    this.skipped.set(reason, skipped);
    return skipped.count++ < EXAMPLES_PER_REASON ? skipped.examples : undefined;
  }
}
