// Two remedies for how node:http2's garbage meets V8's collector. Neither changes an answer, so on a Node where one
// has no effect, calls are only slower.
import type { Http2Session } from 'node:http2';
import { isMap, isSet } from 'node:util/types';

/** The major versions of Node whose tables are known to be safe to replace. */
export const HAS_KNOWN_TABLES: boolean = [20, 22, 24].includes(Number.parseInt(process.versions.node, 10));
const STREAMS_PER_RENEWAL = 128;

/** About 2,000 calls, whose headers take a third of Envoy's 20 ms to free. */
const HEADERS_PER_COLLECTION = 12_000;
/** Each collection also has a fixed cost, which a thread that is short of time must not pay too often. */
const MIN_MS_BETWEEN_COLLECTIONS = 200;
/** More than V8 lets a small heap grow between full collections. Its pages are never touched, so it takes no memory. */
const BALLAST_BYTES = 16 * 1024 * 1024;
/** V8 starts no full collection of a heap under 8 MB. These 3 MB lift the thread's above that. */
const PADDING_NUMBERS = 400_000;

interface StreamTables {
  streams: Map<number, unknown>;
  pendingStreams: Set<unknown>;
}

/** Where Node lists a session's open streams, which is no part of its API. */
export function streamTablesOf(session: Http2Session): StreamTables | undefined {
  const key = Object.getOwnPropertySymbols(session).find(({ description }) => description === 'state');
  const state = key && Reflect.get(session, key);
  return isMap(state?.streams) && isSet(state.pendingStreams) ? state : undefined;
}

/**
 * Once a Map is old, so is each table that it discards, and those keep every finished stream alive past young
 * collections. Copying the session's lists now and then keeps them young.
 */
export function letStreamsDieYoung(session: Http2Session): void {
  const tables = HAS_KNOWN_TABLES && streamTablesOf(session);
  if (!tables) return;
  let untilRenewal = 0;
  session.on('stream', () => {
    if (untilRenewal-- > 0) return;
    tables.streams = new Map(tables.streams);
    tables.pendingStreams = new Set(tables.pendingStreams);
    untilRenewal = STREAMS_PER_RENEWAL + tables.streams.size;
  });
}

/**
 * Node keeps each header outside the heap until a full collection frees it. Left to V8, so many pile up that freeing
 * them takes several times Envoy's timeout.
 */
export class CollectionPacer {
  readonly padding: readonly number[] = new Array(PADDING_NUMBERS).fill(0.5);
  /** Held, since a young collection would free it before V8 had taken it into account. */
  ballast: Buffer | undefined;
  #headers = 0;
  #askedAt = 0;

  // A large buffer makes V8 start a collection of its own. `gc()` would throw away the optimised code each time, and a
  // low cap on the heap would end the thread when many callers connect.
  count(headers: number): void {
    this.#headers += headers;
    if (this.#headers < HEADERS_PER_COLLECTION || performance.now() < this.#askedAt + MIN_MS_BETWEEN_COLLECTIONS)
      return;
    this.#headers = 0;
    this.#askedAt = performance.now();
    this.ballast = Buffer.allocUnsafeSlow(BALLAST_BYTES);
  }
}
