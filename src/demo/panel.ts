import { accountOf, countsUnder } from '../accounts/account.js';
import { readStandings, type Standing } from '../accounts/usage.js';
import type { AdminPanel } from '../server/admin/assets.js';
import { json } from '../server/router.js';
import type { Runtime } from '../server/runtime.js';
import type { StoppableStore } from './store.js';

const TIMEOUT_MS = 5000;

export type DemoBucket = Standing['limits'][number];

/** A rule whose first limit is drawn, and a path of the gateway that it counts. */
export interface DemoRule {
  readonly name: string;
  readonly path: string;
}

export interface DemoParts {
  readonly bucket: DemoRule;
  /** Nothing comes back to it during a demo, so it shows a count outlive its store. */
  readonly quota: DemoRule;
  readonly store: StoppableStore;
  startOverload(): { seconds: number };
}

/** The dashboard's bucket and quota, and their buttons. */
export function demoPanel({ bucket, quota, store, startOverload }: DemoParts): AdminPanel {
  async function read({ rules }: Runtime, { name }: DemoRule): Promise<DemoBucket> {
    const standings = await readStandings(rules, countsUnder(accountOf(rules, '127.0.0.1'), name));
    return standings.rules[0]!.limits[0]!;
  }

  /** One request. The page cannot send it itself, since the gateway is another origin. */
  async function send(runtime: Runtime, rule: DemoRule): Promise<DemoBucket & { status: number }> {
    const response = await fetch(runtime.urlOf('gateway') + rule.path, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    await response.arrayBuffer();
    return { status: response.status, ...(await read(runtime, rule)) };
  }

  function setRunning(runtime: Runtime, isRunning: boolean): object {
    store.setRunning(isRunning);
    // As a real server's connections would show.
    runtime.store.observers.interrupted();
    return { isRunning };
  }

  return {
    folder: new URL('panel/', import.meta.url),
    routes: (runtime) => ({
      '/api/demo': {
        GET: async () => json(await read(runtime, bucket)),
        POST: async () => json(await send(runtime, bucket)),
      },
      '/api/demo/quota': {
        GET: async () => json({ ...(await read(runtime, quota)), isRunning: store.isRunning }),
        POST: async () => json(await send(runtime, quota)),
      },
      '/api/demo/store/stop': { POST: () => json(setRunning(runtime, false)) },
      '/api/demo/store/start': { POST: () => json(setRunning(runtime, true)) },
      '/api/demo/overload': { POST: () => json(startOverload()) },
    }),
  };
}
