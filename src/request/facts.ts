import type { Problem } from './problem.js';

export interface SentBody {
  readonly bytes: Uint8Array;
  /** Counts the body as this large among those that the process holds. Gives a problem if there is no room. */
  hold?(size: number): Problem | undefined;
}

/** A body as it was sent, or as a framework has parsed it. Undefined if there is none. */
export type BodySource = SentBody | { readonly parsed: unknown } | Problem | undefined;

export interface RequestBody {
  /** Undefined unless it is JSON, or a framework has parsed it. */
  readonly json: unknown;
  /** The JSON as it was written, unless a framework has parsed it. */
  readonly text?: string;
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
  /** Leaves the body to be read again. It is only called for a request that meets a rule which needs it. */
  readBody?(maxBytes: number): Promise<BodySource>;
  /** For a request that cannot be read again, such as a log's. */
  readonly body?: RequestBody | undefined;
  /** Aborts when the client leaves. Without it nothing waits: a `delay` rule refuses, with its action. */
  signal?(): AbortSignal | undefined;
}
