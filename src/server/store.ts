import { access, constants } from 'node:fs/promises';
import { dirname } from 'node:path';
import type { Config } from '../config/config.js';
import { openStore } from '../config/sections/store.js';
import { warnIfClustered } from '../stores/memory/cluster.js';
import { countsFileOf, hasLastingLimits, openSavedStore } from '../stores/memory/saved/index.js';
import { notSaved, unwritable } from '../stores/memory/saved/saver.js';
import type { Clock, Store } from '../stores/store.js';
import type { Logger } from './log.js';

/** The store that a rules file names. If it names none, the memory store, with what must last saved beside the file. */
export async function openServerStore(config: Config, log: Logger, clock: Clock | undefined): Promise<Store> {
  const { store, file, rules, admin, clients } = config;
  if (store.kind !== 'memory' || !store.isImplied) return openStore(store, { clock, file });
  warnIfClustered();
  const path = countsFileOf(file);
  const isNeeded = hasLastingLimits(rules);
  // Blocks, and quotas from outside the file, may come at any time.
  if (!isNeeded && (admin || clients.lookup || rules.some(({ ban }) => ban))) {
    await access(dirname(path), constants.W_OK).catch(({ code }) => log.warn(notSaved(unwritable(path, code))));
  }
  return openSavedStore({ path, isNeeded, maxKeys: store.maxKeys, clock, onProblem: (message) => log.error(message) });
}
