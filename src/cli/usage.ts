import { type Command, InvalidArgumentError, Option } from 'commander';

interface UsageFlags {
  rule?: string;
  client?: string;
  period?: string;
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
    .option(
      '--period <period>',
      "calendar quotas' use and overage in a period: current, previous, 2027-01 or 2027-01-17",
    )
    .option('--top <count>', 'only so many rows', rowCount)
    .addOption(new Option('--csv', 'print CSV, for a spreadsheet').conflicts('json'))
    .option('--json', 'print JSON')
    .action(run);
}

function rowCount(text: string): number {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Give a whole number from 1, such as 20.');
}

async function run(file: string, { csv, json, period, ...flags }: UsageFlags): Promise<void> {
  const { listUsage, rankPeriods } = await import('../accounts/listing.js');
  const { parsePeriod } = await import('../accounts/periods.js');
  const { asCsv, asJson, asTable, periodsAsCsv, periodsAsJson, periodsAsTable } = await import('./accounts/lists.js');
  const { runOnStore } = await import('./accounts/run.js');
  const at = period === undefined ? undefined : parsePeriod(period);
  await runOnStore(file, 'counts', async (rules, onProgress) => {
    const { currency } = rules.config;
    if (at === undefined) {
      const { rows, notes } = await listUsage(rules, { ...flags, onProgress });
      return { lines: json ? asJson(rows) : csv ? asCsv(rows) : asTable(rows, currency), notes };
    }
    const { rows, notes } = await rankPeriods(rules, { ...flags, at, onProgress });
    return { lines: json ? periodsAsJson(rows) : csv ? periodsAsCsv(rows) : periodsAsTable(rows, currency), notes };
  });
}
