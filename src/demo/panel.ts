import { accountOf, countsUnder } from '../accounts/account.js';
import { readStandings, type Standing } from '../accounts/usage.js';
import type { AdminPanel } from '../server/admin/assets.js';
import { json } from '../server/router.js';
import type { Runtime } from '../server/runtime.js';

const TIMEOUT_MS = 5000;

export type DemoBucket = Standing['limits'][number];

/** The dashboard's bucket and its buttons. A burst calls `path` of the gateway, and the first limit of `rule` is drawn. */
export function demoPanel(path: string, rule: string, startOverload: () => { seconds: number }): AdminPanel {
  async function bucket({ rules }: Runtime): Promise<DemoBucket> {
    const standings = await readStandings(rules, countsUnder(accountOf(rules, '127.0.0.1'), rule));
    return standings.rules[0]!.limits[0]!;
  }

  /** One request of a burst. The page cannot send it itself, since the gateway is another origin. */
  async function send(runtime: Runtime): Promise<DemoBucket & { status: number }> {
    const response = await fetch(runtime.urlOf('gateway') + path, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    await response.arrayBuffer();
    return { status: response.status, ...(await bucket(runtime)) };
  }

  return {
    folder: new URL('panel/', import.meta.url),
    routes: (runtime) => ({
      '/api/demo': { GET: async () => json(await bucket(runtime)), POST: async () => json(await send(runtime)) },
      '/api/demo/overload': { POST: () => json(startOverload()) },
    }),
  };
}
