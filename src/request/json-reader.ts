import { nextTurn } from '../common/timers.js';
import type { JsonField } from './facts.js';
import {
  BACKSLASH,
  CLOSE_LIST,
  CLOSE_OBJECT,
  COLON,
  COMMA,
  closingQuote,
  isEscaped,
  OPEN_LIST,
  OPEN_OBJECT,
  QUOTE,
} from './json-bytes.js';
import { OPEN_MEMBER, type OpenPath, PiecedJson } from './json-pieces.js';
import { Problem } from './problem.js';

/** Other requests are served between two pieces. */
const PIECE_BYTES = 256 * 1024;
/** A piece of many short values ends early, since it takes far longer than one of text. */
const PIECE_VALUES = 8192;
// A name or a value costs far more to parse, keep and search than its few bytes suggest.
const MAX_NAMES = 100_000;
const MAX_NAME_BYTES = 2 * 1024 * 1024;
const MAX_VALUES = 1_000_000;
const MAX_DEPTH = 10_000;
/** White space and numbers are not cut. This leaves room for the longest name. */
const MAX_UNCUT_BYTES = 2 * MAX_NAME_BYTES;
const VALUE_BYTES = 64;

const TOO_MANY_NAMES = new Problem(
  413,
  `The body has over ${MAX_NAMES} field names, or over 2 MiB of them. Send fewer.`,
);
const TOO_MANY_VALUES = new Problem(413, `The body has over ${MAX_VALUES} values. Send fewer.`);
const TOO_LONG_A_RUN = new Problem(413, 'The body has a number or a gap of over 4 MiB. Send it compact.');
const TOO_DEEP = new Problem(413, `The body is nested over ${MAX_DEPTH} deep. Send it flatter.`);

const LONGEST_ESCAPE = '\\u0000'.length;

export interface JsonDocument {
  readonly json: unknown;
  readonly fields: readonly JsonField[];
}

/** An object or a list that has not ended. In an object, the name is that of its latest field. */
interface Container {
  readonly isObject: boolean;
  nameStart: number;
  nameEnd: number;
}

/** Walks JSON once, to count its parts, note its top-level fields, and find places to cut it. It checks no syntax. */
class JsonCutter {
  readonly fields: JsonField[] = [];
  at = 0;
  isInString = false;
  values = 0;
  readonly #bytes: Buffer;
  readonly #open: Container[] = [];
  #expectsName = false;
  #names = 0;
  #nameBytes = 0;
  /** Where the value of the open top-level field starts. */
  #fieldStart = -1;
  /** The depth of its object, which is the root, or an item of the list that is the root. */
  #topDepth = 0;

  constructor(bytes: Buffer) {
    this.#bytes = bytes;
  }

  get path(): OpenPath {
    return this.#open.map((each) => (each.isObject ? this.#nameIn(each) : OPEN_MEMBER));
  }

  /** Moves to the end, or to a place near `limit`, or sooner among short values, that is before a value or within a string. */
  advance(limit: number): Problem | undefined {
    const bytes = this.#bytes;
    const open = this.#open;
    const piece = limit < bytes.length ? bytes.subarray(0, limit) : bytes;
    const mostValues = this.values + PIECE_VALUES;
    if (this.isInString && !this.#skipString(piece)) return undefined;
    while (this.at < bytes.length) {
      if (this.at > limit + MAX_UNCUT_BYTES) return TOO_LONG_A_RUN;
      const byte = bytes[this.at++]!;
      if (byte === QUOTE) {
        if (this.#expectsName) {
          if (!this.#skipName()) return TOO_MANY_NAMES;
        } else if (!this.#skipString(piece)) break;
      } else if (byte === COLON) {
        if (!open.at(-1)?.isObject) throw new SyntaxError('A colon outside an object');
        if (this.#fieldStart < 0) {
          this.#fieldStart = this.at;
          this.#topDepth = open.length;
        }
        if (this.at >= limit || this.values >= mostValues) break;
      } else if (byte === COMMA) {
        this.#endField();
        if (++this.values > MAX_VALUES) return TOO_MANY_VALUES;
        this.#expectsName = open.at(-1)?.isObject === true;
        if ((this.at >= limit || this.values >= mostValues) && !this.#expectsName) break;
      } else if (byte === OPEN_OBJECT || byte === OPEN_LIST) {
        this.#expectsName = byte === OPEN_OBJECT;
        if (++this.values > MAX_VALUES) return TOO_MANY_VALUES;
        if (open.push({ isObject: this.#expectsName, nameStart: 0, nameEnd: 0 }) > MAX_DEPTH) return TOO_DEEP;
      } else if (byte === CLOSE_OBJECT || byte === CLOSE_LIST) {
        this.#endField();
        this.#expectsName = false;
        open.pop();
      } else if (byte > 0x7f) throw new SyntaxError('Text outside a string');
    }
    return undefined;
  }

  #nameIn({ nameStart, nameEnd }: Container): string {
    return JSON.parse(this.#bytes.toString('utf8', nameStart, nameEnd));
  }

  #endField(): void {
    if (this.#open.length !== this.#topDepth || this.#fieldStart < 0) return;
    this.fields.push({ name: this.#nameIn(this.#open.at(-1)!), start: this.#fieldStart, end: this.at - 1 });
    this.#fieldStart = -1;
  }

  /** False if the names have passed their bounds. */
  #skipName(): boolean {
    const object = this.#open.at(-1)!;
    object.nameStart = this.at - 1;
    const isWhole = this.#skipString(this.#bytes, this.at + MAX_NAME_BYTES);
    object.nameEnd = this.at;
    this.#nameBytes += this.at - object.nameStart - 2;
    this.#expectsName = false;
    if (!isWhole && this.#nameBytes < MAX_NAME_BYTES) throw new SyntaxError('A name has no end');
    return isWhole && ++this.#names <= MAX_NAMES && this.#nameBytes <= MAX_NAME_BYTES;
  }

  /** False if the string goes on beyond `piece`, or beyond `limit`. It then stops between two characters. */
  #skipString(piece: Buffer, limit = piece.length): boolean {
    const quote = closingQuote(piece, this.at, limit);
    this.isInString = quote < 0;
    this.at = this.isInString ? this.#cutBefore(Math.min(limit + LONGEST_ESCAPE, piece.length)) : quote + 1;
    return !this.isInString;
  }

  #cutBefore(limit: number): number {
    const bytes = this.#bytes;
    if (limit === bytes.length) return limit;
    let cut = limit;
    while (cut > limit - 3 && bytes[cut]! >> 6 === 0b10) cut--;
    for (let place = cut - 1; place > cut - LONGEST_ESCAPE && place >= this.at; place--) {
      if (bytes[place] === BACKSLASH && !isEscaped(bytes, this.at, place)) return place;
    }
    return Math.max(cut, this.at);
  }
}

/**
 * Parses as `JSON.parse` does, and throws a `SyntaxError` where it would, but without holding the thread for long.
 * `hold` hears how much memory the result may take so far, and can stop the work.
 */
export async function readJsonDocument(
  bytes: Buffer,
  hold?: (size: number) => Problem | undefined,
  pieceBytes: number = PIECE_BYTES,
): Promise<JsonDocument | Problem> {
  const cutter = new JsonCutter(bytes);
  const pieces = new PiecedJson();
  for (;;) {
    const start = cutter.at;
    const problem = cutter.advance(start + pieceBytes);
    if (problem) return problem;
    const text = bytes.toString('utf8', start, cutter.at);
    const isLast = cutter.at === bytes.length;
    pieces.add(text, isLast ? undefined : { path: cutter.path, isInString: cutter.isInString });
    const noRoom = hold?.(pieces.textBytes + cutter.values * VALUE_BYTES);
    if (noRoom || isLast) return noRoom ?? { json: pieces.value, fields: cutter.fields };
    await nextTurn();
  }
}
