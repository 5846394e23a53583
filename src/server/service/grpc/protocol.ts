// What passes between the gRPC thread and the main one. Messages travel as Latin-1 text, one character for each byte,
// since text is copied between threads for far less than a buffer is.
import type { ListenAddress } from '../../../config/fields.js';

export const GRPC_STATUS = {
  ok: 0,
  invalidArgument: 3,
  deadlineExceeded: 4,
  notFound: 5,
  resourceExhausted: 8,
  unimplemented: 12,
  internal: 13,
  unavailable: 14,
  unauthenticated: 16,
} as const;

/** Why a call ends without a message. Like a `Problem`, it may be thrown and is no `Error`. */
export class CallFailure {
  constructor(
    readonly status: number,
    readonly detail: string,
  ) {}
}

export interface CallBounds {
  readonly messageBytes: number;
  /** How long a call has to send its message. Its token is checked only then. */
  readonly arrivalMs: number;
  /** While all open calls hold more than this, a connection may hold only `ownBytes`. */
  readonly sharedBytes: number;
  readonly ownBytes: number;
  /** The most that they may hold, on however many connections. */
  readonly mostBytes: number;
}

export interface ThreadSettings {
  readonly address: ListenAddress;
  readonly backlog: number;
  /** A call names its method by its place in this list. */
  readonly paths: readonly string[];
  /** The only metadata that the methods read. */
  readonly metadataNames: readonly string[];
  readonly bounds: CallBounds;
}

export type CallMetadata = Readonly<Record<string, string>>;

export type RelayedCall = [id: number, method: number, message: string, metadata: CallMetadata | undefined];

/** `text` is the message, or a failure's detail. With a `farewell`, the call stays open and gets that on a stop. */
export type RelayedAnswer = [id: number, status: number, text: string, farewell?: string];

export type ToThread = RelayedAnswer[] | 'drain' | 'close';

/** Calls, word that some were refused for want of room, or the error for which the thread is ending. */
export type FromThread = RelayedCall[] | 'busy' | { readonly error: string };

/** The thread's first message. */
export type BindResult = { readonly port: number } | { readonly code: string | undefined; readonly message: string };

/** Sends what is added in one turn of the event loop as one list, since each message wakes the other thread. */
export function batching<Item>(send: (items: Item[]) => void): (item: Item) => void {
  let items: Item[] = [];
  const flush = (): void => {
    send(items);
    items = [];
  };
  return (item) => {
    if (items.push(item) === 1) setImmediate(flush);
  };
}
