import { availableParallelism } from 'node:os';
import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { type Command, InvalidArgumentError, Option } from 'commander';
import type { Level } from 'pino';
import type { ArgumentError } from '../common/arguments.js';
import { DAY_MS, parseDuration } from '../common/units.js';

interface ServeOptions {
  readonly drainDelay: number;
  readonly drainTimeout: number;
  readonly logLevel: Level;
}

const LAST_WRITES_MS = 1000;

const HELPER_TASKS = [
  'concurrent-marking',
  'concurrent-sweeping',
  'parallel-scavenge',
  'parallel-compaction',
  'parallel-pointer-update',
];
/** V8 starts to mark no smaller heap. Its helpers must not be turned off while they are marking. */
const FIRST_MARKING_BYTES = 8 * 1024 * 1024;

function durationOption(flags: string, description: string, fallback: string): Option {
  const parse = (value: string): number => {
    try {
      return /^0+(?:ms|s)?$/.test(value) ? 0 : parseDuration(flags, value, DAY_MS);
    } catch (error) {
      throw new InvalidArgumentError((error as ArgumentError).remedy);
    }
  };
  return new Option(flags, description).argParser(parse).default(parse(fallback), fallback);
}

export function register(program: Command): void {
  program
    .command('serve')
    .description('run the gateway, service and admin listeners of a rules file')
    .argument('<file>', 'the rules file, which is reloaded when it changes and on SIGHUP')
    .addOption(durationOption('--drain-delay <duration>', 'on SIGTERM, go on serving this long while unready', '0s'))
    .addOption(durationOption('--drain-timeout <duration>', 'then give requests this long to finish', '20s'))
    .addOption(new Option('--log-level <level>', 'the least to log').choices(['info', 'warn', 'error']).default('info'))
    .action(serve);
}

function tuneCollector(): void {
  // After a burst of calls V8 would take each call's objects for long-lived, and from then on pause for
  // tens of milliseconds to collect them.
  setFlagsFromString('--no-allocation-site-pretenuring');
  // On one core, the collector's four helper threads only take turns away from those that serve.
  const canTurnOff = getHeapStatistics().used_heap_size < FIRST_MARKING_BYTES;
  if (availableParallelism() === 1 && canTurnOff) for (const task of HELPER_TASKS) setFlagsFromString(`--no-${task}`);
}

async function serve(file: string, { drainDelay, drainTimeout, logLevel }: ServeOptions): Promise<void> {
  tuneCollector();
  const [{ startServer }, { logDestination }] = await Promise.all([
    import('../server/index.js'),
    import('../server/log.js'),
  ]);
  const starting = startServer({ file, logLevel, output: logDestination() });

  // A signal that comes during start-up takes effect after it.
  const started = starting.catch(() => undefined);
  const stop = async (): Promise<void> => {
    await (await started)?.stop({ delayMs: drainDelay, timeoutMs: drainTimeout });
    // A connection that is still being made to an upstream would keep the process past its time.
    setTimeout(() => process.exit(), LAST_WRITES_MS).unref();
  };
  process.on('SIGHUP', async () => (await started)?.reload());
  process.on('SIGTERM', stop);
  // A second Ctrl-C finds no handler, and ends the process at once.
  process.once('SIGINT', stop);
  await starting;
}
