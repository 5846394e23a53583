import type { DestinationStream, Level } from 'pino';
import type { Config } from '../config/config.js';
import { parseConfig } from '../config/read.js';
import { openStore } from '../config/sections/store.js';
import { readWithoutStalling } from '../config/threaded-read.js';
import type { Clock, Store } from '../stores/store.js';
import type { AdminPanel } from './admin/assets.js';
import { createLogger } from './log.js';
import { RefusalLog } from './refusal-log.js';
import { Runtime } from './runtime.js';
import { openServerStore } from './store.js';
import { FileWatcher } from './watch.js';

export interface ServerOptions {
  readonly file: string;
  /** The rules, if they are in no file. `file` then only names them in messages, and nothing is saved beside it. */
  readonly text?: string | undefined;
  /** Standard output, or what stands in for it. */
  readonly output: DestinationStream;
  readonly logLevel?: Level | undefined;
  readonly clock?: Clock | undefined;
  readonly panel?: AdminPanel | undefined;
  /** In place of the one that the rules name. The server closes it. */
  readonly store?: Store | undefined;
}

/** Opens every listener that the rules name. If one cannot be opened, none is left open. */
export async function startServer(options: ServerOptions): Promise<Runtime> {
  const { file, text, output, logLevel, clock, panel } = options;
  const watcher = new FileWatcher();
  if (text === undefined) await watcher.add(file);
  const read = async (): Promise<Config> =>
    text === undefined ? readWithoutStalling(file, (path) => watcher.add(path)) : parseConfig(text, file);
  const config = await read();
  if (!config.gateway && !config.service) {
    throw new Error(
      `${file} has nothing to serve. Add a gateway or a service section, such as:\n\n` +
        '  gateway: { listen: 8080, upstream: "http://127.0.0.1:3000" }',
    );
  }

  const log = createLogger(output, logLevel);
  const store =
    options.store ??
    (await (text === undefined ? openServerStore(config, log, clock) : openStore(config.store, { clock })));
  const runtime = new Runtime(config, { read, watcher, log, store });
  if (log.isLevelEnabled('warn')) runtime.onOutcome(new RefusalLog(log, () => runtime.store.now()).record);
  try {
    if (config.gateway) {
      const { startGateway } = await import('./gateway/index.js');
      await startGateway(runtime, output);
    }
    if (config.service) {
      const { startService } = await import('./service/index.js');
      await startService(runtime);
    }
    if (config.admin) {
      const { startAdmin } = await import('./admin/index.js');
      await startAdmin(runtime, panel);
    }
  } catch (error) {
    await runtime.stop({ delayMs: 0, timeoutMs: 0 });
    throw error;
  }
  watcher.start(() => runtime.reload());
  runtime.ready = true;
  runtime.log.info({ rules: config.rules.length, store: store.kind }, 'ready');
  return runtime;
}
