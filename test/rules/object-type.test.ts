import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { rulesJsonSchema } from '../../scripts/schema.js';
import { ROOT, scratchFolder, start } from '../support/processes.js';

const schema = rulesJsonSchema();
const NOT_IN_OBJECTS = /^\.(\$schema|gateway|service|admin)\b/;
/** A type cannot list these words: a method has any case, and `string` takes in `'unlimited'`. */
const FREE_TEXT = /\.(method|limits)=/;

/** Such as `.rules.action`, and `.rules.action=delay` for each word that a key takes. */
function* pathsIn(node, path = '') {
  if (node.$ref) yield* pathsIn(schema.definitions.limit, path);
  for (const word of node.enum ?? (node.const ? [node.const] : [])) yield `${path}=${word}`;
  for (const form of [node.anyOf, node.allOf, node.items].flat().filter(Boolean)) yield* pathsIn(form, path);
  if (node.additionalProperties) yield* pathsIn(node.additionalProperties, path);
  for (const [key, value] of Object.entries(node.properties ?? {})) {
    yield `${path}.${key}`;
    yield* pathsIn(value, `${path}.${key}`);
  }
}

async function compile(program) {
  const folder = scratchFolder();
  const imports = `
    import type { Limit, Store } from '${ROOT}/dist/esm/index.js';
    import { slidingLog } from '${ROOT}/dist/esm/index.js';
    import { loadRules, type RulesObject } from '${ROOT}/dist/esm/config/index.js';`;
  const compilerOptions = { strict: true, noEmit: true, module: 'nodenext', target: 'es2023', types: [] };
  writeFileSync(join(folder, 'program.mts'), imports + program);
  writeFileSync(join(folder, 'tsconfig.json'), JSON.stringify({ compilerOptions, files: ['program.mts'] }));
  const tsc = start(join(ROOT, 'node_modules/.bin/tsc'), ['--pretty', 'false', '--noErrorTruncation'], { cwd: folder });
  return [await tsc.exited, tsc.output()];
}

test('RulesObject has the keys and the words of the schema, and no others', async () => {
  const paths = [...new Set(pathsIn(schema))].filter((path) => !NOT_IN_OBJECTS.test(path) && !FREE_TEXT.test(path));
  expect(paths).toEqual(expect.arrayContaining(['.rules.action=delay', '.rules.overrides.limits.capacity']));
  // The schema lists no words for by, actual, headers and countStatuses, which it reads with functions.
  const program = `
    type Paths<T, P extends string = ''> =
      T extends Limit | Store ? never
      : T extends string ? (string extends T ? never : P extends \`\${string}.\${'by' | 'actual' | 'headers' | 'countStatuses'}\` ? never : \`\${P}=\${T}\`)
      : T extends readonly (infer Item)[] ? Paths<Item, P>
      : T extends object ? (string extends keyof T ? Paths<T[keyof T], P>
        : { [K in keyof T & string]: \`\${P}.\${K}\` | Paths<T[K], \`\${P}.\${K}\`> }[keyof T & string])
      : never;
    type InSchema = ${paths.map((path) => JSON.stringify(path)).join(' | ')};
    declare function none<Paths extends never>(): void;
    none<Exclude<InSchema, Paths<RulesObject>>>();
    none<Exclude<Paths<RulesObject>, InSchema>>();`;
  expect(await compile(program)).toEqual([0, '']);
});

test('a slip in an object does not compile', async () => {
  const slips = [
    "limits: '1/s', acton: 'flag'",
    "limits: '1/s', action: 'block'",
    "limits: '1/s', by: 'address'",
    "limits: '1/s', match: { paths: '/' }",
    "limits: { limit: 5, windw: '1m' }",
    'limits: { limit: 5, window: 60_000 }',
    "limits: { algorithm: 'sliding-log', capacity: 5, refill: '1/s' }",
    'shadow: true',
  ];
  const program = `
    const fixed = { rules: [{ name: 'a', by: ['ip', 'body:user'], limits: ['1/s'], action: 'flag' }] } as const;
    loadRules(fixed);
    loadRules({ store: undefined, rules: [{ name: 'a', limits: slidingLog({ limit: 5, window: '15m' }) }] });
    ${slips.map((keys) => `// @ts-expect-error\nloadRules({ rules: [{ name: 'a', ${keys} }] });`).join('\n')}`;
  expect(await compile(program)).toEqual([0, '']);
});
