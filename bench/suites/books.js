import { builtRelease, RELEASES } from '../../scripts/release.js';
import { compare } from '../support/contenders.js';
import { ROOT, startRedis } from '../support/processes.js';
import { ratioOf } from '../support/ratios.js';

// A monthly quota on keys with nothing more, beside the last release that kept no books, and on keys that have some.
const { version, commit } = RELEASES.find((release) => release.version === '0.2.0');
const ROWS = [
  { work: 'Grants and overrides, in memory' },
  { work: 'Grants and overrides, on Redis, 8 in flight', inFlight: 8 },
  { work: 'Grants and overrides, on Redis, 256 in flight', inFlight: 256 },
];

export async function* run({ wants, ...timing }) {
  for (const { work, inFlight } of ROWS.filter(({ work }) => wants(work))) {
    const redis = inFlight && (await startRedis());
    const settingsOf = (has, database) => ({
      has,
      inFlight,
      folder: has === version ? builtRelease(commit) : ROOT,
      storePids: redis && [redis.child.pid],
      url: redis && `${redis.url}/${database}`,
    });
    const figures = await compare('books.js', [version, 'neither', 'a grant', 'an override'], settingsOf, timing);
    await redis?.stop();
    const ratios = [
      ...ratioOf(figures, 'neither', version),
      ...['a grant', 'an override'].flatMap((name) => ratioOf(figures, name, 'neither')),
    ];
    yield { work, ratios, figures };
  }
}
