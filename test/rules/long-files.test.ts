import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from 'vitest';
import { ROOT, start } from '../support/processes.js';
import { digest, fileWith } from '../support/rules.js';

const lines = (count, line) => Array.from({ length: count }, (_, i) => line(i)).join('\n');

const LONG = `
exempt: [10.0.0.0/8, monitoring]
blocked: former-customer
clients:
  jwt: { secret: "\${UNSET:-a-default}" }
  keys:
${lines(1000, (i) => `    - { id: "${i}", tier: pro, sha256: "${digest(`${i}`)}" }`)}
rules:
  - { name: first, limits: 10.000/h, overrides: { tier: pro, limits: unlimited } }
  - name: budget
    cost: { prices: { "*": { input: 1, output: 2 } } }
    limits: 5/d
    overrides:
${lines(250, (i) => `      - { client: "${i}", limits: ${i}.50/d }`)}
`;

const built = (file) => pathToFileURL(join(ROOT, 'dist/esm', file));

/** Only the built package has the thread's file. The script prints what it is given. */
async function run(body) {
  const script = `
    import { readFileSync } from 'node:fs';
    import { inspect } from 'node:util';
    import { parseConfig } from '${built('config/read.js')}';
    import { readWithoutStalling } from '${built('config/threaded-read.js')}';
    let threads = 0;
    process.on('worker', (worker) => worker.on('message', () => threads++));
    console.log(JSON.stringify(await (async () => { ${body} })()));`;
  const program = start(process.execPath, ['--input-type=module', '-e', script]);
  await program.exited;
  return JSON.parse(program.output());
}

const compare = (file) =>
  run(`
    const file = ${JSON.stringify(file)};
    const show = (config) => inspect([config, config.clients.keys.withId('999')], { depth: null, maxArrayLength: null, sorted: true });
    const outcome = (read) => (async () => read())().then(show, (error) => [error.name, error.message, error.mistakes.length].join());
    const here = await outcome(() => parseConfig(readFileSync(file, 'utf8'), file));
    return { here, there: await outcome(() => readWithoutStalling(file)), threads };`);

test('a long file is checked on a thread, with the same result', async () => {
  const { here, there, threads } = await compare(fileWith(LONG));
  expect([there, threads]).toEqual([here, 1]);
  for (const part of ['quota: 249500000', 'is read as 10', digest('999')]) expect(there).toContain(part);
});

test('and with the same mistakes', async () => {
  const { here, there, threads } = await compare(fileWith(`${LONG}contakt: x`));
  expect([there, threads]).toEqual([here, 1]);
  expect(there).toMatch(/^RulesError,.*:1263: .*Did you mean contact\?,1$/);
});

test('50,000 overrides and 100,000 keys in a CSV file load, a little in each turn of the event loop', async () => {
  const overrides = lines(50_000, (i) => `      - { client: c${i}, limits: ${i}/min }`);
  const file = fileWith(
    `clients: { keysFile: keys.csv }\nrules:\n  - name: api\n    limits: 1/s\n    overrides:\n${overrides}`,
  );
  writeFileSync(join(dirname(file), 'keys.csv'), `id,sha256\n${lines(100_000, (i) => `c${i},${digest(`${i}`)}`)}`);
  const { sizes, mostInATurn } = await run(`
    const { KeyTable } = await import('${built('identity/key-table.js')}');
    const { add } = KeyTable.prototype;
    let inThisTurn = 0, mostInATurn = 0;
    KeyTable.prototype.add = function (key) {
      if (inThisTurn++ === 0) setImmediate(() => (inThisTurn = 0));
      mostInATurn = Math.max(mostInATurn, inThisTurn);
      add.call(this, key);
    };
    const { clients, rules } = await readWithoutStalling(${JSON.stringify(file)});
    return { sizes: [clients.keys.size, rules[0].overrides.length], mostInATurn };`);
  expect(sizes).toEqual([100_000, 50_000]);
  expect(mostInATurn).toBeLessThan(1000);
});
