let hasWarned = false;

function isOneOfSeveral(): boolean {
  // Not imported, so that this also bundles for runtimes that have no Node built-ins. Deno would ask for permission.
  const node = 'Deno' in globalThis ? undefined : globalThis.process;
  // PM2 numbers the instances of an application from 0, also where it starts them without node:cluster.
  if (Number(node?.env?.NODE_APP_INSTANCE) > 0) return true;
  const cluster = node?.connected ? (node.getBuiltinModule?.('node:cluster') as { isWorker?: boolean }) : undefined;
  return cluster?.isWorker === true;
}

/** Call it where counts are about to be kept in memory. It speaks once in a process. */
export function warnIfClustered(): void {
  if (hasWarned || !isOneOfSeveral()) return;
  hasWarned = true;
  console.warn(
    'sluicegate: This is one of several workers, under node:cluster or PM2, and the memory store counts in one ' +
      'process, so each worker admits the whole limit. Give the limiter or the rules file a shared store, such as Redis.',
  );
}
