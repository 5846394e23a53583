import { canShareCounts, isOneOfSeveral } from '../workers/app.js';

let hasWarned = false;

/** Call it where counts are about to be kept in memory. It speaks once in a process. */
export function warnIfClustered(): void {
  if (hasWarned || !isOneOfSeveral()) return;
  hasWarned = true;
  const inAnApp = canShareCounts() ? ", or in an app, workerStore() from 'sluicegate/workers'" : '';
  console.warn(
    'sluicegate: This is one of several workers, under node:cluster or PM2, and the memory store counts in one ' +
      `process, so each worker admits the whole limit. Use a shared store, such as Redis${inAnApp}.`,
  );
}
