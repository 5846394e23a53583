import { existsSync } from 'node:fs';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { type Command, InvalidArgumentError, Option } from 'commander';
import type { Config } from '../config/config.js';
import type { Store } from '../stores/store.js';

/** No request waits on these reads. */
const READ_TIMEOUT_MS = 10_000;

const SAVED_ONLY = 'These are the counts that `serve` has saved: limits of a day or longer, up to a second ago.';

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
  const store = config.store.kind === 'memory' ? await savedStoreOf(config) : await openStore(config.store, { file });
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
  if (config.store.kind === 'memory') notes.push(SAVED_ONLY);
  for (const note of notes) console.error(`Note: ${note}`);
}

async function savedStoreOf({ file, store, rules }: Config): Promise<Store> {
  const { countsFileOf, hasLastingLimits, readSavedStore } = await import('../stores/memory/saved/index.js');
  const path = countsFileOf(file);
  if (store.kind === 'memory' && store.isImplied && (existsSync(path) || hasLastingLimits(rules)))
    return readSavedStore(path, { maxKeys: store.maxKeys });
  throw new Error(
    `${file} keeps its counts in the memory of the server, where this command cannot read them.\n` +
      "Ask the server's admin listener about one client (GET /api/client?client=ID), or give the file a store, " +
      'such as sqlite:counts.db or redis://127.0.0.1:6379.',
  );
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
