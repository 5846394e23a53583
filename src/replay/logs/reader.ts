import type { ParsedLine } from '../formats/parsed-line.js';
import { type FormatOptions, LineParser } from '../formats/parser.js';
import { bytesOf, LineSplitter, nameOf } from './lines.js';
import { ReorderBuffer } from './reorder-buffer.js';
import { SKIP_REASONS, type SkippedLines, type SkipReason } from './skipped.js';

/** A line is put in its place if it comes no more than this much log after it. */
export const REORDER_BYTES = 8 * 1024 * 1024;
const EXAMPLES_PER_REASON = 3;
const EXAMPLE_LENGTH = 200;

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
          const due = this.#buffer.takeDue(leads.reduce((a, b) => a + b));
          this.#horizon = due.at(-1)?.time ?? this.#horizon;
          yield due;
        }
        next[i] = (await this.#files[i]!.next()).value;
      }
      yield this.#buffer.takeAll();
    } finally {
      await Promise.all(this.#files.map((file) => file.return(new Chunk())));
    }
  }

  /** An empty chunk marks the end of the file. */
  async *#chunksOf(file: string, parser: LineParser): AsyncGenerator<Chunk, Chunk> {
    let chunk = new Chunk();
    let number = 0;
    const splitter = new LineSplitter((raw, isTooLong) => {
      number++;
      // Trimming also takes off a byte order mark and a carriage return.
      const text = raw.trim();
      if (!isTooLong && (text === '' || parser.takeDirective(text))) return;
      this.lines++;
      const line = isTooLong ? 'too-long' : this.#parse(parser, text);
      if (typeof line === 'string') return this.#skip(line, nameOf(file), number, text);
      chunk.lines.push(line);
      chunk.bytes += raw.length + 1;
      if (line.time < chunk.earliest) chunk.earliest = line.time;
    });
    for await (const bytes of bytesOf(file, (size) => (this.bytes += size))) {
      splitter.write(bytes);
      if (chunk.lines.length === 0) continue;
      yield chunk;
      chunk = new Chunk();
    }
    splitter.end();
    if (chunk.lines.length > 0) yield chunk;
    return new Chunk();
  }

  #parse(parser: LineParser, text: string): ParsedLine | SkipReason {
    if (text.includes('\r')) return 'joined-lines';
    const line = parser.parse(text);
    if (typeof line === 'string' || line.time >= this.#horizon) return line;
    // A request that lasted longer than the buffer reaches is replayed when it ended.
    line.time += Math.round(line.durationMs ?? 0);
    line.durationMs &&= 0;
    return line.time >= this.#horizon ? line : 'out-of-order';
  }

  #skip(reason: SkipReason, file: string, number: number, line: string): void {
    const skipped = this.skipped.get(reason) ?? { reason, description: SKIP_REASONS[reason], count: 0, examples: [] };
    this.skipped.set(reason, skipped);
    if (skipped.count++ >= EXAMPLES_PER_REASON) return;
    const text = line.length > EXAMPLE_LENGTH ? `${line.slice(0, EXAMPLE_LENGTH)}…` : line;
    skipped.examples.push({ file, line: number, text });
  }
}
