import { compare } from '../support/contenders.js';
import { ratioOf } from '../support/ratios.js';

const ROWS = [
  {
    work: 'Cost of a request, from 10 to 1,000 rules',
    sizes: { '10 rules': { ruleCount: 10 }, '100 rules': { ruleCount: 100 }, '1,000 rules': { ruleCount: 1000 } },
  },
  {
    work: 'Cost of a request, from 100 to 100,000 API keys',
    sizes: { '100 keys': { keyCount: 100 }, '100,000 keys': { keyCount: 100_000 } },
  },
];

export async function* run({ wants, ...timing }) {
  for (const { work, sizes } of ROWS.filter(({ work }) => wants(work))) {
    const figures = await compare('matching.js', Object.keys(sizes), (size) => sizes[size], timing);
    const [smallest, largest] = [0, -1].map((i) => Object.keys(sizes).at(i));
    const ratios = ['µs, same traffic', 'µs, all in use'].flatMap((cost) => ratioOf(figures, largest, smallest, cost));
    yield { work, ratios, figures };
  }
}
