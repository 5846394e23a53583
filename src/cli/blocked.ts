import type { Command } from 'commander';

export function register(program: Command): void {
  program
    .command('blocked')
    .description('list who is blocked or banned, from the store, and until when')
    .argument('<file>', 'the rules file')
    .option('--rule <name>', 'only this rule')
    .option('--json', 'print JSON')
    .action(run);
}

async function run(file: string, { rule, json }: { rule?: string; json?: boolean }): Promise<void> {
  const { listBlocks } = await import('../accounts/listing.js');
  const { jsonLines } = await import('./accounts/formats.js');
  const { blocksAsTable } = await import('./accounts/lists.js');
  const { runOnStore } = await import('./accounts/run.js');
  await runOnStore(file, 'blocks', async (rules, onProgress) => {
    const { rows, notes } = await listBlocks(rules, { rule, onProgress });
    if (rules.config.blocked.length > 0) notes.push("Those on the rules file's blocked list are refused as well.");
    return { lines: json ? jsonLines(rows) : blocksAsTable(rows), notes };
  });
}
