import { writeFile } from 'node:fs/promises';
import { dirname, relative, resolve, sep } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Command } from 'commander';

export function register(program: Command): void {
  program
    .command('init')
    .description('write a rules file to start from')
    .argument('[file]', 'the file to write, which must not exist', 'rules.yaml')
    .action(run);
}

const starterWith = (schema: string): string => `# yaml-language-server: $schema=${schema}

# Counts stay in this process, and \`sluicegate serve\` saves quotas and blocks beside this file. To share them:
# store: redis://127.0.0.1:6379

# \`sluicegate serve\` listens here, and passes what it admits to your API. Middleware ignores this section.
gateway:
  listen: 8080
  upstream: http://127.0.0.1:3000

# Behind a load balancer, name its addresses, or all clients will count as one.
# trustedProxies: [10.0.0.0/8]

# A request must pass every rule that it matches.
rules:
  - name: api
    limits: [10/s, 1000/h] # for each client

  - name: login
    match: { path: /login, method: POST }
    by: ip
    limits: 5/15m
    countStatuses: [401] # only failed attempts count
`;

async function run(file: string): Promise<void> {
  // The installed schema, which is of this very version and needs no network.
  const schema = fileURLToPath(import.meta.resolve('sluicegate/rules.schema.json'));
  const address = relative(dirname(resolve(file)), schema).replaceAll(sep, '/');
  try {
    await writeFile(file, starterWith(encodeURI(address)), { flag: 'wx' });
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    if (code === 'EEXIST')
      throw new Error(`${file} already exists, and was left as it is. Name another: sluicegate init FILE`);
    if (code === 'ENOENT') throw new Error(`There is no folder ${dirname(file)}. Create it first.`);
    throw cause;
  }
  console.log(`Wrote ${file}. Set its upstream to your API, then run: npx sluicegate serve ${file}`);
}
