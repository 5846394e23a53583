import { Argument, type Command } from 'commander';

const ACTIONS = ['grant', 'revoke', 'override', 'block', 'unblock', 'reset'];

const EXAMPLES = `
Examples, in which money is in whole currency:
  sluicegate client rules.yaml acme
  sluicegate client rules.yaml acme grant 500 --id ticket-7 --for 24h
  sluicegate client rules.yaml acme revoke ticket-7
  sluicegate client rules.yaml acme override 12.50 --rule budget --for 7d
  sluicegate client rules.yaml acme override none
  sluicegate client rules.yaml 203.0.113.7 block 1h`;

export function register(program: Command): void {
  program
    .command('client')
    .description('show one client from the store, or grant, override, block, unblock or reset it')
    .argument('<file>', 'the rules file')
    .argument('<client>', 'a client id, an address or a key')
    .addArgument(new Argument('[action]', 'what to change').choices(ACTIONS))
    .argument('[value]', "an amount, a grant's id to revoke, or a block's duration")
    .option('--rule <name>', 'only this rule')
    .option('--name <name>', "the limit's name, where a rule has several")
    .option('--id <id>', 'names a grant, so that it is made once (default: a new id)')
    .option('--for <duration>', 'how long a grant, an override or a block lasts')
    .option('--shorten', 'let a block replace a block or a ban that ends later')
    .option('--json', "print the admin API's answer")
    .addHelpText('after', EXAMPLES)
    .action(async (file, client, action, value, flags) => {
      const { runClient } = await import('./accounts/desk.js');
      await runClient(file, client, action, value, flags);
    });
}
