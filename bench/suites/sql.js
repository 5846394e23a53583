import { join } from 'node:path';
import { startPostgres } from '../../test/support/postgres.js';
import { compare } from '../support/contenders.js';
import { scratchFolder } from '../support/processes.js';
import { oursUnder, ratiosIn, steadyRatiosIn } from '../support/ratios.js';

const CONTENDERS = [oursUnder('token bucket'), 'rate-limiter-flexible'];
const UNTUNED = "rate-limiter-flexible, SQLite's default journal";
const LOADS = [
  { name: 'one call at a time', keyCount: 10_000, inFlight: 1 },
  { name: '8 in flight', keyCount: 10_000, inFlight: 8 },
  { name: 'a fleet of four, 4 in flight', keyCount: 10_000, inFlight: 4, instances: 4, only: 'PostgreSQL' },
  { name: '256 in flight', keyCount: 10_000, inFlight: 256 },
  { name: 'one key', keyCount: 1, inFlight: 256 },
  { name: 'a steady 1,000 a second', keyCount: 10_000, perSecond: 1000, only: 'PostgreSQL' },
];

export async function* run({ wants, chosen, ...timing }) {
  for (const database of ['PostgreSQL', 'SQLite']) {
    for (const { name, only = database, ...load } of LOADS) {
      const work = `${database}, ${name}`;
      if (only !== database || !wants(work)) continue;
      // With the server's own defaults, so every commit waits for the disk.
      const postgres = database === 'PostgreSQL' ? await startPostgres([]) : undefined;
      const placeOf = (i) =>
        postgres ? { url: postgres.url, table: `counts${i}` } : { file: join(scratchFolder(), 'counts.db') };
      const storePids = postgres && [postgres.pid()];
      const settingsOf = (contender, i) => ({ ...load, contender, storePids, place: placeOf(i) });
      const figures = await compare(
        'sql.js',
        chosen(postgres ? CONTENDERS : [...CONTENDERS, UNTUNED]),
        settingsOf,
        // A commit waits for the disk, so the usual warm-up would make too few calls for the compiler.
        { ...timing, warmUpSeconds: (postgres ? 2 : 1) * timing.warmUpSeconds },
      );
      await postgres?.stop();
      yield { work, ratios: (load.perSecond ? steadyRatiosIn : ratiosIn)(figures), figures };
    }
  }
}
