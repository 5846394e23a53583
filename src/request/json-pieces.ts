// Each piece of a long text is made into JSON of its own: what was open at the cut before it is opened again, and what
// is open at the cut after it is closed. So `{"a":[1,` + `2]}` is parsed as `{"a":[1,""]}` and `{"…":[2]}`.

/** The last item of a list. */
export const OPEN_MEMBER = -1;

/** The steps from the root to the value that a cut is before, or within. */
export type OpenPath = readonly (string | typeof OPEN_MEMBER)[];

export interface Cut {
  readonly path: OpenPath;
  readonly isInString: boolean;
}

type Members = Record<string, unknown>;

/** One such character makes V8 keep a whole string in two bytes for each. */
const WIDE = /[^\0-\xff]|\\u(?!00)/;

/** One JSON value, put together from pieces of its text. */
export class PiecedJson {
  readonly #root: unknown[] = [];
  #cut: Cut | undefined;
  /** The name of the field that goes on from the piece before. No sender can guess it, and so repeat it. */
  #continued = '';
  #length = 0;
  #isWide = false;

  get value(): unknown {
    return this.#root[0];
  }

  /** About the memory that the strings take. */
  get textBytes(): number {
    return this.#isWide ? 2 * this.#length : this.#length;
  }

  /** The last piece has no cut after it. Throws a `SyntaxError` if the text so far is not the start of JSON. */
  add(text: string, cut: Cut | undefined): void {
    const before = this.#cut;
    const piece: unknown = JSON.parse((before ? this.#opening(before) : '') + text + (cut ? closing(cut) : ''));
    if (before) this.#merge(piece, before.path);
    else this.#root.push(piece);
    if (cut) this.#continued ||= crypto.randomUUID();
    if (cut ?? before) this.#isWide ||= WIDE.test(text);
    this.#length += text.length;
    this.#cut = cut;
  }

  #opening({ path, isInString }: Cut): string {
    return (
      path.map((step) => (step === OPEN_MEMBER ? '[' : `{"${this.#continued}":`)).join('') + (isInString ? '"' : '')
    );
  }

  #merge(piece: unknown, path: OpenPath): void {
    let whole: unknown = this.#root;
    let added: unknown = [piece];
    for (const [depth, step] of [OPEN_MEMBER, ...path].entries()) {
      const [into, from] = [whole as Members, added as Members];
      const place = Array.isArray(into) ? into.length - 1 : step;
      whole = into[place];
      added = Array.isArray(from) ? from.shift() : from[this.#continued];
      if (added === undefined) throw new SyntaxError('A list ends with a comma');
      if (depth === path.length) into[place] = typeof added === 'string' ? whole + added : added;
      if (Array.isArray(into)) for (const item of from as unknown as unknown[]) into.push(item);
      else for (const name in from) if (name !== this.#continued) define(into, name, from[name]);
    }
  }
}

function closing({ path, isInString }: Cut): string {
  return (
    (isInString ? '"' : '""') +
    path
      .map((step) => (step === OPEN_MEMBER ? ']' : '}'))
      .reverse()
      .join('')
  );
}

/** Assigning to `__proto__` would set the prototype. */
function define(object: Members, name: string, value: unknown): void {
  Object.defineProperty(object, name, { value, writable: true, enumerable: true, configurable: true });
}
