// What the schema is given, whether it was read from YAML or from an object.

/** A mistake that does not know its file and line yet. */
export interface Finding {
  readonly offset: number;
  readonly problem: string;
  readonly remedy: string;
}

/** Where a value was written. */
export interface Place {
  /** In the text. In an object, it only gives the order. */
  readonly offset: number;
  /** The text as typed, if variables went into it. Their values may be secrets. */
  readonly template?: string | undefined;
}

/** Plain values, and where each came from. */
export interface Document {
  /** What a message calls the root, such as "The file". */
  readonly title: string;
  readonly root: unknown;
  readonly places: ReadonlyMap<object, ReadonlyMap<PropertyKey, Place>>;
  readonly findings: readonly Finding[];
  /** The values that start with a number that has two readings. Some may be names. */
  readonly ambiguities: readonly Finding[];
  /** The ignored keys that were present, with their values unchecked. */
  readonly ignored: ReadonlyMap<string, unknown>;
}

/** Stands for a value whose mistake has been reported already. */
export const FAULTY = Symbol('faulty');
