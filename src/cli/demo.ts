import { type Command, InvalidArgumentError } from 'commander';

function port(text: string): number {
  if (/^\d+$/.test(text) && Number(text) <= 65_535) return Number(text);
  throw new InvalidArgumentError('Give a port up to 65535, or 0 for any free one.');
}

export function register(program: Command): void {
  program
    .command('demo')
    .description('run a sample API behind the gateway, with the dashboard')
    .option('--overload', 'flood the API, and show an adaptive limit finding its capacity')
    .option('--port <port>', "the sample API's port (default: 8080, or any free one)", port)
    .option('--admin-port <port>', "the dashboard's port (default: 9090, or any free one)", port)
    .action(async (options: { overload?: boolean; port?: number; adminPort?: number }) => {
      const { startDemo } = await import('../demo/index.js');
      const { apiUrl, dashboardUrl, overload } = await startDemo(options);
      console.log(`Sluicegate is guarding a sample API. You may send 10 requests at once, then 2 a second.

Send 15, and watch 200 turn into 429:

  curl -s -w ' %{http_code}\\n' '${apiUrl}?n=[1-15]'

See it happen on the dashboard, among a few sample clients:

  ${dashboardUrl}

Ctrl-C stops the demo.`);
      if (!options.overload) return;
      console.log('\nOne client now floods a slow route, whose workers the limit knows nothing about:\n');
      await overload((figures) => {
        const cells = Object.entries(figures).map(([name, value]) => `${name} ${`${value}`.padEnd(6)}`);
        console.log(`  ${cells.join('').trimEnd()}`);
      });
    });
}
