const MAX_NAME_LENGTH = 256;
const MAX_VALUE_LENGTH = 1024 * 1024;
const LETTER_U = 0x75;

/** White space, commas, signs and digits all come before the colon. So does the quote. */
const isAmongNumbers = (code: number): boolean => code < 0x3a && code !== 0x22;

function nextIn(piece: string, char: string, start: number): number {
  const at = piece.indexOf(char, start);
  return at < 0 ? piece.length : at;
}

/** An escape stands for one character. `at` is the place after its backslash. */
const excessAt = (piece: string, at: number): number => (piece.charCodeAt(at) === LETTER_U ? 5 : 1);

export interface JsonQuery {
  /** The fields that lead to the object whose fields are wanted. */
  readonly parents: readonly string[];
  isWanted(name: string): boolean;
  /** `json` is the value as it was written, and `end` is where that stops in the latest piece. */
  onField(name: string, json: string, end: number): void;
  /** Hears each string that is a field's value, at any depth: its length, and itself as written if it is short. */
  onString?(name: string, length: number, short: string, depth: number): void;
}

/**
 * Picks fields out of JSON that comes in pieces, and keeps nothing else. Unlike `JSON.parse`, it sees every repeat
 * of a field. It does not check the syntax.
 */
export class JsonScanner {
  readonly #query: JsonQuery;
  #depth = 0;
  /** How many of the parents it is inside. */
  #entered = 0;
  /** Of the field whose value comes next. */
  #name: string | undefined;
  #wanted: { readonly name: string; json: string } | undefined;
  #isInString = false;
  #isEscaped = false;
  /** The start of the latest string, as it was written. */
  #string = '';
  #stringLength = 0;
  /** Where the next backslash is in this piece, or -1 if that has not been looked for. */
  #backslash = -1;

  constructor(query: JsonQuery) {
    this.#query = query;
  }

  feed(piece: string): void {
    let wantedFrom = 0;
    this.#backslash = -1;
    for (let at = this.#isInString ? this.#readString(piece, 0) + 1 : 0; at < piece.length; at++) {
      const char = piece[at];
      if (char === '"') {
        this.#string = '';
        this.#stringLength = 0;
        at = this.#readString(piece, at + 1);
      } else if (char === ':') wantedFrom = this.#startValue() ? at + 1 : wantedFrom;
      else if (char === ',' && this.#depth > this.#entered + 1) at = this.#skipNumbers(piece, at + 1) - 1;
      else if (char === ',' || char === '}' || char === ']') this.#endValue(piece, wantedFrom, at);
      else if (char === '{' || char === '[') {
        this.#name = undefined;
        this.#depth++;
      }
    }
    if (!this.#wanted) return;
    this.#wanted.json += piece.slice(wantedFrom);
    if (this.#wanted.json.length > MAX_VALUE_LENGTH) this.#wanted = undefined;
  }

  /** Gives the place of the closing quote, or the piece's length if the string goes on. */
  #readString(piece: string, from: number): number {
    let excess = this.#isEscaped && from < piece.length ? excessAt(piece, from) : 0;
    let at = from + Number(this.#isEscaped);
    let end = nextIn(piece, '"', at);
    if (this.#backslash < at) this.#backslash = nextIn(piece, '\\', at);
    while (this.#backslash < end) {
      at = this.#backslash + 2;
      if (at <= piece.length) excess += excessAt(piece, at - 1);
      if (at > end) end = nextIn(piece, '"', at);
      this.#backslash = nextIn(piece, '\\', at);
    }
    this.#isEscaped = at > piece.length;
    this.#isInString = end === piece.length;
    this.#stringLength += end - from - excess;
    if (this.#string.length <= MAX_NAME_LENGTH) this.#string += piece.slice(from, end);
    if (this.#name !== undefined && !this.#isInString)
      this.#query.onString?.(this.#name, this.#stringLength, this.#string, this.#depth);
    return end;
  }

  /** For a comma too deep to end a wanted field. Embeddings are mostly numbers, which need not be seen one by one. */
  #skipNumbers(piece: string, from: number): number {
    this.#name = undefined;
    let at = from;
    while (at < piece.length && isAmongNumbers(piece.charCodeAt(at))) at++;
    return at;
  }

  /** Whether a wanted value starts here. */
  #startValue(): boolean {
    const name = this.#string.includes('\\') ? String(parseJson(`"${this.#string}"`)) : this.#string;
    const { parents } = this.#query;
    this.#name = name;
    if (this.#depth !== this.#entered + 1) return false;
    if (this.#entered === parents.length) this.#wanted = this.#query.isWanted(name) ? { name, json: '' } : undefined;
    else if (name === parents[this.#entered]) this.#entered++;
    return this.#wanted !== undefined;
  }

  #endValue(piece: string, wantedFrom: number, end: number): void {
    this.#name = undefined;
    if (this.#wanted && this.#depth === this.#entered + 1) {
      this.#query.onField(this.#wanted.name, this.#wanted.json + piece.slice(wantedFrom, end), end);
      this.#wanted = undefined;
    }
    if (this.#entered > 0 && this.#depth === this.#entered) this.#entered--;
    if (piece[end] !== ',') this.#depth--;
  }
}

/** Undefined if it is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
