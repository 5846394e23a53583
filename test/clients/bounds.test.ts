import { expect, test } from 'vitest';
import { start } from '../support/processes.js';

/** Runs the program in a small heap, and gives what it prints. */
async function inSmallHeap(clients, options, program) {
  const script = `
    import { loadRules } from './dist/esm/config/index.js';
    const rules = await loadRules({ clients: ${JSON.stringify(clients)}, rules: [] }, ${options});
    const identify = (credential, address) =>
      rules.clients.identify({ address, header: (name) => (name === 'x-api-key' ? credential : undefined) });
    const many = (count, make) => Promise.all(Array.from({ length: count }, (_, i) => make(i)));
    ${program}
    process.exit();`;
  const run = start(process.execPath, ['--max-old-space-size=256', '--input-type=module', '-e', script]);
  expect(await run.exited, run.output()).toBe(0);
  return JSON.parse(run.output());
}

test.each([
  [40, [5000, 4000]],
  [15_000, [2000, 1000]],
])(
  'a rush of keys of %i characters fills the queue, half from one address',
  async (length, expected) => {
    // The first 1,000 are asked about at once.
    const program = `
    const keyOf = (name) => Buffer.from(name.padEnd(${length}, '.')).toString();
    const lanes = [
      many(6000, (i) => identify(keyOf('a' + i), '10.0.0.1')),
      many(6000, (i) => identify(keyOf('b' + i), '10.1.' + (i >> 8) + '.' + (i & 255))),
    ];
    console.log('%j', (await Promise.all(lanes)).map((callers) => callers.filter(({ id }) => id).length));`;
    expect(await inSmallHeap({}, `{ lookupKey: async () => ({ id: 'ann' }) }`, program)).toEqual(expected);
  },
  30_000,
);
