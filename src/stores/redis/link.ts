import type { Transport } from '../remote/batch.js';
import type { Request } from './codec.js';

/** A connection to Redis, whichever client library makes it. */
export interface Link extends Pick<Transport, 'state' | 'lastError' | 'recover'> {
  /** The server as messages call it, with no password in it. */
  readonly name: string;
  readonly isCluster: boolean;
  /** Runs the script by its digest or its text, and gives the reply's strings as bytes. */
  evaluate(command: 'evalsha' | 'eval', script: string, request: Request): Promise<Buffer[]>;
  /** Closes the connection, unless it is the user's. */
  close(): void;
}
