import type { Command } from 'commander';

export function register(program: Command): void {
  program
    .command('docs')
    .description("print the Markdown page that tells an API's customers their limits")
    .argument('<file>', 'the rules file')
    .option('--title <text>', "the page's heading", 'Rate limits')
    .action(run);
}

async function run(file: string, { title }: { title: string }): Promise<void> {
  const { LIVE_KEYS, readConfig } = await import('../config/read.js');
  const { customerPage } = await import('../reports/customer-page.js');
  process.stdout.write(customerPage(await readConfig(file, process.env, LIVE_KEYS), title));
}
