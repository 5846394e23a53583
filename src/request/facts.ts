import type { Problem } from './problem.js';

export interface SentBody {
  readonly bytes: Uint8Array;
  /**
   * Counts the body as this large among those that the process holds, and what is parsed from it until it is passed
   * on. Gives a problem if there is no room.
   */
  readonly hold?: (size: number, parsedSize?: number) => Problem | undefined;
  /** Ends the count once the body is read, where the end of the request cannot be seen. */
  readonly release?: () => void;
}

/** A body as it was sent, or as a framework has parsed it. Undefined if there is none. */
export type BodySource = SentBody | { readonly parsed: unknown } | Problem | undefined;

/** A field's name, and where in the body's bytes its value is. */
export interface JsonField {
  readonly name: string;
  readonly start: number;
  readonly end: number;
}

export interface RequestBody {
  /** Undefined unless it is JSON, or a framework has parsed it. */
  readonly json: unknown;
  /** The JSON as it was written, unless a framework has parsed it. */
  readonly bytes?: Buffer;
  /** Its top-level fields, with every repeat. */
  readonly fields?: readonly JsonField[];
  /** Every value of a field such as `user.name`. */
  values(field: string): string[];
}

/** What is known about a request, whether it is live or a line of a log. */
export interface RequestFacts {
  readonly method: string;
  /** As it came, with its query. */
  readonly target: string;
  readonly host?: string | undefined;
  /** The client's, as `parseAddress` spells it. */
  readonly address: string | undefined;
  /** Whether the region, id and tier headers are believed. */
  readonly viaTrustedProxy?: boolean | undefined;
  /** A CORS preflight meets only the rules that name OPTIONS. */
  readonly isPreflight?: boolean | undefined;
  /** The name is in lower case. */
  header(name: string): string | undefined;
  /** Leaves the body to be read again. It is only called where a rule needs it, and is held against `sender`. */
  readBody?(maxBytes: number, sender: string): Promise<BodySource>;
  /** For a request that cannot be read again, such as a log's. */
  readonly body?: RequestBody | undefined;
  /** Aborts when the client leaves. Without it nothing waits: a `delay` rule refuses, with its action. */
  signal?(): AbortSignal | undefined;
}
