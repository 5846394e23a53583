import { join } from 'node:path';
import { build } from 'esbuild';
import { expect, test } from 'vitest';
import { ROOT, scratchFolder, start } from '../support/processes.js';
import { fileWith } from '../support/rules.js';

/** Bundles a program with the built package, runs it, and gives all that it printed. */
async function runBundled(body, format, env = {}) {
  const outfile = join(scratchFolder(), format === 'esm' ? 'app.mjs' : 'app.cjs');
  const contents = `
    import { defineStore } from 'sluicegate/store';
    import { loadRules } from 'sluicegate/rules';
    (async () => { ${body} })();`;
  await build({
    stdin: { contents, resolveDir: ROOT },
    bundle: true,
    platform: 'node',
    format,
    outfile,
    logLevel: 'error',
  });
  const program = start(process.execPath, [outfile], { env: { ...process.env, ...env } });
  await program.exited;
  return program.output();
}

test.each(['esm', 'cjs'])('an application that is bundled as %s loads a long file', async (format) => {
  const overrides = Array.from({ length: 2000 }, (_, i) => `{ client: c${i}, limits: ${i}/min }`);
  const file = fileWith(`rules: [{ name: api, limits: 1/s, overrides: [${overrides}] }]`);
  const body = `
    const rules = await loadRules(${JSON.stringify(file)});
    console.log(String((await rules.usage('c1999'))[0].limit));`;
  expect(await runBundled(body, format)).toBe('1999\n');
});

test('under PM2, clients.lookup on a shared store gives no warning, and a memory store gives one', async () => {
  const body = `
    const object = { clients: { lookup: { url: 'http://127.0.0.1:1/' } }, rules: [{ name: 'api', limits: '1/s' }] };
    await (await loadRules({ ...object, store: defineStore({ name: 'shared', transact() {} }) })).store.close();
    console.warn('In memory:');
    await loadRules({ ...object, store: 'memory' });`;
  expect(await runBundled(body, 'esm', { NODE_APP_INSTANCE: '1' })).toMatch(
    /^In memory:\n.*admits the whole limit.*\n$/,
  );
});
