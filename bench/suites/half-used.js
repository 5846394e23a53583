import { builtRelease, RELEASES } from '../../scripts/release.js';
import { compare } from '../support/contenders.js';
import { ROOT, startRedis } from '../support/processes.js';
import { ratioOf } from '../support/ratios.js';

// The other suites use limits too high to reach, under which a rolling window has one entry. Here it has about ten.
// The release is the last in which text meant two counters.
const { version, commit } = RELEASES.find((release) => release.version === '0.2.0');
const ROWS = [
  { work: 'Half of 100/min, in memory', keyCount: 10_000 },
  { work: 'Half of 100/min and 1000/h, in memory', keyCount: 10_000, limits: ['100/min', '1000/h'] },
  { work: 'Half of 100/min, on Redis, 8 in flight', keyCount: 500, inFlight: 8 },
  { work: 'Half of 100/min, on Redis, 256 in flight', keyCount: 1000, inFlight: 256 },
];

export async function* run({ wants, ...timing }) {
  for (const { work, ...load } of ROWS.filter(({ work }) => wants(work))) {
    const redis = load.inFlight && (await startRedis());
    const folders = { Sluicegate: ROOT, [version]: builtRelease(commit) };
    const settingsOf = (name, database) => ({
      ...load,
      folder: folders[name],
      storePids: redis && [redis.child.pid],
      url: redis && `${redis.url}/${database}`,
    });
    const figures = await compare('half-used.js', Object.keys(folders), settingsOf, timing);
    await redis?.stop();
    yield { work, ratios: ratioOf(figures, 'Sluicegate', version), figures };
  }
}
