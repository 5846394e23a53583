import { PAGES } from '../docs/pages.js';
import { fileWith } from '../support/rules.js';
import { runRecipe } from './page.js';

const { blocks } = PAGES.find(({ path }) => path === 'docs/guides/recipes.md');
const file = fileWith(blocks.find(({ language, code }) => language === 'yaml' && code.includes('name: login')).code);

// The recipe is itself a test.
await runRecipe('Testing a rules file', { replace: { "'sluicegate.yaml'": JSON.stringify(file) } });
