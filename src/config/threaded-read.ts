import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import type { Config } from './config.js';
import { readFileBytes } from './files.js';
import { RulesError } from './mistakes.js';
import { assemble, type ThreadVerdict } from './pieces.js';
import { parseConfig, withNamedFiles } from './read.js';

/** A shorter file is read in a few milliseconds, which is less than a thread takes to start. */
const THREAD_FROM_LENGTH = 32 * 1024;

async function parseInThread(text: string, file: string): Promise<Config> {
  const thread = new Worker(new URL('./thread.js', import.meta.url), { workerData: { text, file }, execArgv: [] });
  const [verdict] = (await once(thread, 'message')) as [ThreadVerdict];
  if ('mistakes' in verdict) throw Object.assign(new RulesError([]), verdict);
  const { pieces, warnings } = verdict;
  return { ...(await assemble(pieces)), warnings, ignored: new Set(), file };
}

/**
 * `readConfig` for the server, which answers requests while it reloads a long file. `loadRules` must not come here: an
 * application's bundle does not have the thread's file.
 */
export async function readWithoutStalling(file: string, beforeRead?: (path: string) => Promise<void>): Promise<Config> {
  const text = String(await readFileBytes(file));
  const parse = text.length < THREAD_FROM_LENGTH ? parseConfig : parseInThread;
  return withNamedFiles(await parse(text, file), beforeRead);
}
