import { EngineLimiter } from '../../engine/limiter.js';
import type { GateOptions } from '../../http/options.js';
import { warner } from '../../http/warnings.js';

export const trustsEveryProxy = (setting: string, remedy: string): string =>
  `${setting} trusts every proxy, so a client can choose its own address with X-Forwarded-For and escape its limit. ` +
  `${remedy}, or list your proxies in trustedProxies.`;

const warnForProcess = warner();

export function warnIfClustered<Request>({ limiter, rules }: GateOptions<Request>): void {
  const { kind } = rules?.store ?? EngineLimiter.from(limiter).engine.store;
  // Not imported, so that this also bundles for runtimes that have no Node built-ins.
  const node = globalThis.process;
  if (kind !== 'memory' || node?.connected !== true) return;
  if (!(node.getBuiltinModule?.('node:cluster') as { isWorker?: boolean } | undefined)?.isWorker) return;
  warnForProcess(
    'This is a cluster worker, and the memory store counts in one process, so each worker admits the whole limit. ' +
      'Give the limiter or the rules file a Redis or Memcached store.',
  );
}
