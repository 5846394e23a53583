import { existsSync } from 'node:fs';
import type { Meter } from '../../../algorithms/limit.js';
import type { Backend } from '../../store.js';
import type { MemoryStoreOptions } from '../index.js';
import { outlivesRestart, TrackedBackend } from './backend.js';
import { readInto, Saver } from './saver.js';

/** Where `serve` keeps the counts of a rules file that names no store. */
export const countsFileOf = (rulesFile: string): string => `${rulesFile}.counts`;

type WithLimits = { readonly limits: readonly Meter[] };

export const hasLastingLimits = (rules: readonly (WithLimits & { overrides: readonly WithLimits[] })[]): boolean =>
  rules.some((rule) => [rule, ...rule.overrides].some(({ limits }) => limits.some(outlivesRestart)));

export interface SavedStoreOptions extends MemoryStoreOptions {
  readonly path: string;
  /** Whether there is sure to be something to keep. If not, the file is left alone until there is. */
  readonly isNeeded: boolean;
  /** Hears that counts were lost, or are not being saved. */
  readonly onProblem: (message: string) => void;
}

/** A memory store that saves each second what must outlive a restart. Rejects if it needs a file that is in use. */
export async function openSavedStore(options: SavedStoreOptions): Promise<Backend> {
  const store = new TrackedBackend(options);
  const saver = new Saver(store, options.path, options.onProblem);
  if (options.isNeeded || existsSync(options.path)) await saver.takeFile(options.isNeeded);
  saver.start();
  store.onClose = () => saver.stop();
  return store;
}

/** What the file holds now, in a store that writes nothing. With no file, it is empty. */
export async function readSavedStore(path: string, options: MemoryStoreOptions): Promise<Backend> {
  const store = new TrackedBackend(options);
  await readInto(store, path);
  return store;
}
