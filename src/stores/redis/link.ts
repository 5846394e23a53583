import type { Link } from '../remote/batch.js';
import type { Request } from './request.js';

export type ScriptCommand = 'evalsha' | 'eval';

/** The way to one Redis, or to one slot of a Cluster. */
export interface RedisLink extends Link {
  /** Runs the script by its digest or its text, and gives the reply's strings as bytes. */
  evaluate<Reply = Uint8Array>(command: ScriptCommand, script: string, request: Request): Promise<Reply>;
}

/** A client, whichever library it comes from. */
export interface Driver {
  /** The server as messages call it, with no password in it. */
  readonly name: string;
  readonly isCluster: boolean;
  /** The way to the keys that start with `stem`. */
  linkTo(stem: string): RedisLink;
  /** Closes the client, unless it is the user's. */
  close(): void;
}
