import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../support/processes.js';

const FENCE = /^ *```(\w*)\n(.*?)^ *```$/gms;

/** Every Markdown file in `root`, its docs/ and its examples/. A page's `prose` is its text without the code blocks. */
export function pagesIn(root: string) {
  const under = (folder) => readdirSync(join(root, folder), { recursive: true }).map((name) => `${folder}/${name}`);
  return [...readdirSync(root), ...under('docs'), ...under('examples')]
    .filter((path) => path.endsWith('.md'))
    .map((path) => {
      const text = readFileSync(join(root, path), 'utf8');
      const blocks = [...text.matchAll(FENCE)].map(({ 1: language, 2: code, index }) => {
        const line = text.slice(0, index).split('\n').length;
        return { path, line, language, code };
      });
      return { path, text, blocks, prose: text.replace(FENCE, '') };
    });
}

export const PAGES = pagesIn(ROOT);

export const blocksIn = (...languages: string[]) =>
  PAGES.flatMap(({ blocks }) => blocks).filter(({ language }) => languages.includes(language));
