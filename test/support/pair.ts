import { join } from 'node:path';
import { startWatchedGateway } from './admin.js';
import { scratchFolder } from './processes.js';

/** Two gateways on one store and one clock. Without a `store`, they share a new SQLite file. */
export async function startPair(rules: string, { store = undefined, now = Date.UTC(2030, 0, 1), ...options } = {}) {
  const time = { now };
  const text = `store: ${JSON.stringify(store ?? `sqlite:${join(scratchFolder(), 'counts.db')}`)}\nstoreTimeout: 20s\n${rules}`;
  const start = () => startWatchedGateway(text, { clock: () => time.now, ...options });
  return { one: await start(), other: await start(), start, time, text };
}
