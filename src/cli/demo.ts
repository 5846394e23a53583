import type { Command } from 'commander';

export function register(program: Command): void {
  program
    .command('demo')
    .description('run a sample API behind the gateway, with the dashboard')
    .action(async () => {
      const { startDemo } = await import('../server/demo.js');
      const { apiUrl, dashboardUrl } = await startDemo();
      console.log(`Sluicegate is guarding a sample API. You may send 10 requests at once, then 2 a second.

Send 15, and watch 200 turn into 429:

  curl -s -w ' %{http_code}\\n' '${apiUrl}?n=[1-15]'

See it happen on the dashboard, among a few sample clients:

  ${dashboardUrl}

Ctrl-C stops the demo.`);
    });
}
