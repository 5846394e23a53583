import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { type Command, InvalidArgumentError, Option } from 'commander';

/** No request waits on these reads. */
const READ_TIMEOUT_MS = 10_000;

interface UsageFlags {
  rule?: string;
  client?: string;
  top?: number;
  csv?: boolean;
  json?: boolean;
}

export function register(program: Command): void {
  program
    .command('usage')
    .description('list what each client has used, from the store, heaviest first')
    .argument('<file>', 'the rules file')
    .option('--rule <name>', 'only this rule')
    .option('--client <client>', 'only this client id, address or key')
    .option('--top <count>', 'only so many rows', rowCount)
    .addOption(new Option('--csv', 'print CSV, for a spreadsheet').conflicts('json'))
    .option('--json', 'print JSON')
    .action(run);
}

function rowCount(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Give a whole number from 1, such as 20.');
}

async function run(file: string, { csv, json, ...query }: UsageFlags): Promise<void> {
  const { readConfig, LIVE_KEYS } = await import('../config/read.js');
  const { openStore } = await import('../config/sections/store.js');
  const { RuleSet } = await import('../rules/rule-set.js');
  const { listUsage } = await import('../accounts/listing.js');
  const { asCsv, asJson, asTable, usageProgress } = await import('./usage/output.js');

  const config = await readConfig(
    file,
    process.env,
    LIVE_KEYS.filter((key) => key !== 'store'),
  );
  if (config.store.kind === 'memory') {
    throw new Error(
      `${file} keeps its counts in the memory of the server, where this command cannot read them.\n` +
        "Ask the server's admin listener about one client (GET /api/client?client=ID), or give the file a store, " +
        'such as sqlite:counts.db or redis://127.0.0.1:6379.',
    );
  }
  const store = await openStore(config.store, { file });
  const progress = process.stderr.isTTY ? usageProgress(process.stderr) : undefined;
  const list = async () =>
    listUsage(new RuleSet({ ...config, storeTimeout: READ_TIMEOUT_MS }, store), {
      ...query,
      onProgress: progress?.show,
    });
  const { rows, notes } = await list().finally(() => {
    progress?.clear();
    return store.close();
  });
  const lines = json ? asJson(rows) : csv ? asCsv(rows) : asTable(rows);
  await pipeline(Readable.from(inChunks(lines)), process.stdout).catch((error) => {
    // As when it is piped into `head`.
    if (error.code !== 'EPIPE') throw error;
  });
  for (const note of notes) console.error(`Note: ${note}`);
}

function* inChunks(lines: Iterable<string>): Generator<string> {
  let chunk = '';
  for (const line of lines) {
    chunk += `${line}\n`;
    if (chunk.length < 65_536) continue;
    yield chunk;
    chunk = '';
  }
  yield chunk;
}
