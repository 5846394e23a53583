// A program that was written against a release must still compile and load.
import { execFileSync, spawnSync } from 'node:child_process';
import { cpSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { builtRelease, RELEASES } from '../../scripts/release.js';
import { ROOT, scratchFolder } from '../support/processes.js';
import { unexplained } from './changes.js';
import { lossesBetween } from './compare-types.js';

const TSC = join(ROOT, 'node_modules/.bin/tsc');
const manifestIn = (folder) => JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));

function packageLike(original: string) {
  const folder = scratchFolder();
  cpSync(join(original, 'package.json'), join(folder, 'package.json'));
  symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'));
  return folder;
}

let release;
let today;
beforeAll(() => {
  // The comparison itself is tried on the first release, whose declarations the edits below quote.
  release = builtRelease(RELEASES[0].commit);
  today = packageLike(ROOT);
  execFileSync(TSC, ['--noCheck', '--emitDeclarationOnly', '--outDir', join(today, 'dist/esm')], { cwd: ROOT });
});

test.each(RELEASES)('every entry point and command of $version is still there, with its values', async ({ commit }) => {
  const release = builtRelease(commit);
  const [was, now] = [manifestIn(release), manifestIn(ROOT)];
  expect(Object.keys(now.bin)).toEqual(expect.arrayContaining(Object.keys(was.bin)));
  const kindsOf = (module) => Object.fromEntries(Object.entries(module).map(([name, value]) => [name, typeof value]));
  for (const [entry, files] of Object.entries(was.exports)) {
    expect(now.exports[entry], entry).toBeTypeOf(typeof files);
    if (!files.import) continue;
    expect(now.exports[entry].require, entry).toBeTypeOf('string');
    const source = now.exports[entry].import.replace('dist/esm', 'src').replace(/js$/, 'ts');
    const [before, after] = [await import(join(release, files.import)), await import(join(ROOT, source))];
    expect(kindsOf(after), entry).toMatchObject(kindsOf(before));
  }
});

test.each(RELEASES)('no type that $version exported has lost anything', ({ commit }) => {
  expect(unexplained(lossesBetween(builtRelease(commit), today))).toEqual([]);
});

test("the adapters still add to their frameworks' types", () => {
  const program = `
    import type { Decision } from 'sluicegate';
    ${['node', 'express', 'fastify', 'hono', 'koa'].map((name) => `import 'sluicegate/${name}';`).join('')}
    declare const decisions: [
      import('node:http').IncomingMessage['rateLimit'],
      Express.Request['rateLimit'],
      import('fastify').FastifyRequest['rateLimit'],
      import('hono').ContextVariableMap['rateLimit'],
      import('koa').DefaultState['rateLimit'],
    ];
    decisions satisfies (Decision | undefined)[];
    // @ts-expect-error Koa's state takes any name, as \`any\`.
    decisions[4] satisfies string | undefined;
    [false, { cost: 2 }] satisfies import('fastify').FastifyContextConfig['rateLimit'][];`;
  writeFileSync(join(today, 'program.ts'), program);
  const options = ['--noEmit', '--strict', '--skipLibCheck', '--module', 'nodenext', '--types', 'node'];
  expect(spawnSync(TSC, [...options, 'program.ts'], { cwd: today, encoding: 'utf8' })).toMatchObject({
    stdout: '',
    status: 0,
  });
});

/** What is found after each [file, text, replacement] is applied to the release's own declarations. */
function lossesAfter(edits: string[][]) {
  const edited = packageLike(release);
  const filter = (path) => !path.endsWith('.js');
  cpSync(join(release, 'dist'), join(edited, 'dist'), { recursive: true, filter });
  for (const [name, text, replacement] of edits) {
    const file = join(edited, `dist/esm/${name}.d.ts`);
    const before = readFileSync(file, 'utf8');
    expect(before).toContain(text);
    writeFileSync(file, before.replace(text, replacement));
  }
  return lossesBetween(release, edited);
}

test('the comparison allows additions', () => {
  const additions = [
    ['index', 'export type { Store }', 'export declare const more: 1; export type { Store }'],
    ['engine/limiter-types', 'lease?: number;', 'lease?: number | string; thresholds?: number[];'],
    ['engine/limiter-types', 'reset(key: string)', 'usage(): void; reset(key: string, options?: object)'],
    ['stores/store', "'memory' |", "'memory' | 'postgres' |"],
    ['stores/decision', 'readonly source: DecisionSource;', 'readonly source: DecisionSource; readonly at: number;'],
    ['client/index', 'key?: (request: Request)', 'key?: (request: Request, attempt: number)'],
  ];
  expect(lossesAfter(additions)).toEqual([]);
});

test('the comparison finds removals and narrowing', () => {
  const edits = {
    'sluicegate: fixedWindow is gone': ['index', '{ fixedWindow }', '{}'],
    'sluicegate: BatchReport is gone': ['index', 'BatchReport, ', ''],
    'sluicegate: LimiterOptions.lease is gone': ['engine/limiter-types', 'lease?: number;', ''],
    'sluicegate: Limiter.unblock is gone': ['engine/limiter-types', 'unblock(', 'lift('],
    'sluicegate: Limiter.block(duration) has lost number': ['engine/limiter-types', ': Duration)', ': string)'],
    'sluicegate: createLimiter().reset(why) is now required': [
      'engine/limiter-types',
      'reset(key: string)',
      'reset(key: string, why: string)',
    ],
    'sluicegate: Decision.source has lost "lease"': ['stores/decision', " | 'lease'", ''],
    'sluicegate: consumeAll().remaining may now be undefined': ['stores/decision', 'remaining:', 'remaining?:'],
    'sluicegate/memcached: memcachedStore(options).pool is now required': [
      'stores/memcached/options',
      'url: string;',
      'url: string; pool: number;',
    ],
    'sluicegate/koa: rateLimit(options).key(address) is gone': ['http/options', ', address: string)', ')'],
    'sluicegate/client: pacedFetch(options).cost() has lost Promise<number>': [
      'client/index',
      ' | Promise<number>',
      '',
    ],
    'sluicegate/nest: RateLimitModule.forRootAsync is gone': ['adapters/nest', 'forRootAsync', 'later'],
  };
  expect(lossesAfter(Object.values(edits))).toEqual(expect.arrayContaining(Object.keys(edits)));
});
