import { withDeadline } from '../../common/deadline.js';
import { nextTurn } from '../../common/timers.js';
import { ADMIN_TIMEOUT_MS } from '../remote/remote-backend.js';

export const KEYS_PER_PAGE = 1000;

/**
 * Walks a table's keys a page at a time, and holds nothing in between. `readPage` gives the first `KEYS_PER_PAGE` keys
 * that are not before `from`, in the order of their bytes.
 */
export async function* keysInPages(
  prefix: string,
  readPage: (from: string, signal: AbortSignal) => Promise<string[]>,
): AsyncGenerator<string> {
  for (let from: string | undefined = prefix; from !== undefined; await nextTurn()) {
    const page: string[] = await withDeadline(ADMIN_TIMEOUT_MS, (signal) => readPage(from!, signal));
    const keys = page.filter((key) => key.startsWith(prefix));
    from = keys.length === KEYS_PER_PAGE ? keys.pop() : undefined;
    yield* keys;
  }
}
