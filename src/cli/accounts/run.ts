// What the commands that go straight to the store share.
import { existsSync } from 'node:fs';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type { Config } from '../../config/config.js';
import { LIVE_KEYS, readConfig } from '../../config/read.js';
import { openStore } from '../../config/sections/store.js';
import { RuleSet } from '../../rules/rule-set.js';
import { countsFileOf, hasLastingLimits, openSavedStore, readSavedStore } from '../../stores/memory/saved/index.js';
import type { Store } from '../../stores/store.js';
import { usageProgress } from './lists.js';

/** No request waits on these calls. */
const STORE_TIMEOUT_MS = 10_000;
const CHUNK_LENGTH = 65_536;
const SAVED_ONLY = 'This is what `serve` has saved: blocks, and limits of a day or longer, up to a second ago.';
const A_STORE = 'give the file a store, such as sqlite:counts.db or redis://127.0.0.1:6379';

/** `counts` needs limits that `serve` saves, while it saves `blocks` under any. */
type Purpose = 'counts' | 'blocks' | 'change';

export interface Printout {
  readonly lines: Iterable<string>;
  /** They go to standard error, and so stay out of JSON and CSV. */
  readonly notes?: readonly string[];
}

/** Opens the file's store for the work, shows its progress, and prints its result once the store has closed. */
export async function runOnStore(
  file: string,
  purpose: Purpose,
  work: (rules: RuleSet, onProgress: ((keys: number) => void) | undefined) => Promise<Printout>,
): Promise<void> {
  const ignored = LIVE_KEYS.filter((key) => key !== 'store');
  const config = await readConfig(file, process.env, ignored);
  const isSaved = config.store.kind === 'memory';
  const problems: string[] = [];
  const store = isSaved ? await savedStoreOf(config, purpose, problems) : await openStore(config.store, { file });
  const progress = process.stderr.isTTY ? usageProgress(process.stderr) : undefined;
  const start = async (): Promise<Printout> =>
    work(new RuleSet({ ...config, storeTimeout: STORE_TIMEOUT_MS }, store), progress?.show);
  const { lines, notes = [] } = await start().finally(() => {
    progress?.clear();
    return store.close();
  });
  if (problems.length > 0) throw new Error(`The change may not have been saved. ${problems.join(' ')}`);
  await pipeline(Readable.from(inChunks(lines)), process.stdout).catch((error) => {
    // As when it is piped into `head`.
    if (error.code !== 'EPIPE') throw error;
  });
  for (const note of isSaved && purpose !== 'change' ? [...notes, SAVED_ONLY] : notes) console.error(`Note: ${note}`);
}

/** A server reads its counts file only as it starts, so the file is changed only under the lock that it would hold. */
async function savedStoreOf({ file, store, rules }: Config, purpose: Purpose, problems: string[]): Promise<Store> {
  const path = countsFileOf(file);
  // Otherwise a server may be running that has not taken the lock.
  const isLockedInUse = existsSync(path) || hasLastingLimits(rules);
  const route =
    purpose === 'change'
      ? 'POST /api/client/…'
      : purpose === 'blocks'
        ? 'GET /api/blocked'
        : 'GET /api/client?client=ID';
  const remedy = `Use the server's dashboard or admin API (${route}), or ${A_STORE}.`;
  if (store.kind !== 'memory' || !store.isImplied || !(isLockedInUse || purpose === 'blocks'))
    throw new Error(
      `${file} keeps its counts in the memory of the server, where this command cannot reach them.\n${remedy}`,
    );
  const { maxKeys } = store;
  if (purpose !== 'change') return readSavedStore(path, { maxKeys });
  return openSavedStore({ path, maxKeys, isNeeded: true, onProblem: (problem) => problems.push(problem) }).catch(
    (cause) => {
      throw new Error(
        `Nothing was changed. ${cause.message}\nWhile a server runs, use its dashboard or admin API (${route}).`,
        { cause },
      );
    },
  );
}

function* inChunks(lines: Iterable<string>): Generator<string> {
  let chunk = '';
  for (const line of lines) {
    chunk += `${line}\n`;
    if (chunk.length < CHUNK_LENGTH) continue;
    yield chunk;
    chunk = '';
  }
  yield chunk;
}
