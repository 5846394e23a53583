import { MAX_LINE_BYTES } from './parsed-line.js';

/** What a server wrote, less what a container runtime put around it. */
export interface ContainerLine {
  readonly text: string;
  /** When the runtime received it. */
  readonly stamp?: string | undefined;
}

const { raw } = String;
const COLOUR = raw`(?:\x1b\[[\d;]*m)?`;
const KUBECTL_PREFIX = raw`\[pod/\S+\] `;
const COMPOSE_PREFIX = raw`${COLOUR}[\w.@-]+ +\|${COLOUR}(?: |$)${COLOUR}`;
/** `--timestamps` adds the time alone. A CRI log file adds the stream, and P if the line goes on in the next. */
const STAMP = raw`(\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-][\d:]+))(?: (stdout|stderr) ([FP]))?(?: |$)`;
const PREFIX = new RegExp(`(?:${KUBECTL_PREFIX}|${COMPOSE_PREFIX})?(?:${STAMP})?`, 'y');
const DOCKER_START = '{"log":"';
const DOCKER_PIECE_BYTES = 16 * 1024;

/** Spares the lines of an ordinary log the pattern. */
function mayBeWrapped(line: string): boolean {
  if (line[0] === '{') return line.startsWith(DOCKER_START);
  const afterWord = line[line.indexOf(' ') + 1];
  return line[4] === '-' || line[0] === '[' || afterWord === ' ' || afterWord === '|';
}

/** Takes the lines of one file out of the wrappings of CRI, Docker, kubectl and Compose, and joins their pieces. */
export class ContainerLog {
  /** By stream, since the pieces of standard output and standard error are interleaved. */
  readonly #unfinished = new Map<string, string>();
  #hasLineEnds = false;

  /** Undefined for a line that has no wrapping, and `piece` for one that the next will continue. */
  unwrap(line: string): ContainerLine | 'piece' | undefined {
    if (!mayBeWrapped(line)) return undefined;
    if (line[0] === '{') return this.#unwrapDocker(line);
    PREFIX.lastIndex = 0;
    const [prefix, stamp, stream, tag] = PREFIX.exec(line)!;
    if (prefix === '') return undefined;
    const text = line.slice(prefix.length);
    return stream === undefined ? { text, stamp } : this.#join(stream, text, tag === 'P', stamp);
  }

  /** The lines that the file ended in the middle of. */
  unfinished(): string[] {
    return [...this.#unfinished.values()];
  }

  #unwrapDocker(line: string): ContainerLine | 'piece' | undefined {
    let entry: { log: unknown; stream?: unknown; time?: unknown };
    try {
      entry = JSON.parse(line);
    } catch {
      return undefined;
    }
    const { log, stream, time } = entry;
    if (typeof log !== 'string' || (stream !== 'stdout' && stream !== 'stderr')) return undefined;
    const hasEnd = log.endsWith('\n');
    this.#hasLineEnds ||= hasEnd;
    // Docker marks a piece by leaving out its line end, but some log shippers take the end off every line.
    const isPiece = !hasEnd && (this.#hasLineEnds || Buffer.byteLength(log) >= DOCKER_PIECE_BYTES);
    return this.#join(stream, log, isPiece, typeof time === 'string' ? time : undefined);
  }

  #join(stream: string, piece: string, goesOn: boolean, stamp: string | undefined): ContainerLine | 'piece' {
    const before = this.#unfinished.get(stream) ?? '';
    const text = before.length > MAX_LINE_BYTES ? before : before + piece;
    if (goesOn) this.#unfinished.set(stream, text);
    else this.#unfinished.delete(stream);
    return goesOn ? 'piece' : { text, stamp };
  }
}
