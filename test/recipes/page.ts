import { readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PAGES } from '../docs/pages.js';
import { ROOT, scratchFolder } from '../support/processes.js';

const { exports } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
const sourceOf = (entry) => join(ROOT, exports[`.${entry}`].import.replace('dist/esm', 'src'));
const sections = PAGES.filter(({ path }) => path.startsWith('docs/')).flatMap(({ text }) => text.split(/^##? /m));

/** The first sample of a section of the manual, by the start of its heading. */
export function recipeOf(heading: string) {
  const section = sections.find((text) => text.startsWith(heading));
  if (!section) throw new Error(`The manual has no heading that starts with "${heading}".`);
  return /^```ts\n(.*?)^```/ms.exec(section)[1];
}

/**
 * `replace` swaps text in the recipe, such as an address, and `append` exports what the page has no reason to. What the
 * recipe only declares must be a global.
 */
export function runRecipe(heading: string, { replace = {}, append = '' } = {}) {
  let code = recipeOf(heading);
  for (const [text, replacement] of Object.entries(replace)) code = code.replaceAll(text, replacement);
  code = code.replace(/from 'sluicegate(.*?)'/g, (_, entry) => `from ${JSON.stringify(sourceOf(entry))}`);
  const folder = scratchFolder();
  symlinkSync(join(ROOT, 'node_modules'), join(folder, 'node_modules'));
  writeFileSync(join(folder, 'recipe.ts'), code + append);
  return import(join(folder, 'recipe.ts'));
}
