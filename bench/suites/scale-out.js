import { startMemcached } from '../../test/support/memcached.js';
import { startCluster } from '../../test/support/redis-groups.js';
import { compare } from '../support/contenders.js';
import { findProgram } from '../support/processes.js';
import { ratiosIn, SPEED } from '../support/ratios.js';
import { rounded } from '../support/tables.js';

const PEERS = ['rate-limiter-flexible', 'rate-limiter-flexible, auto-pipelining'];

const CLUSTER_ROWS = [
  { work: 'Cluster of 3 primaries, 10,000 keys, 256 in flight', keyCount: 10_000, inFlight: 256 },
  { work: 'Cluster of 3 primaries, 10,000 keys, 1,024 in flight', keyCount: 10_000, inFlight: 1024 },
];
const MEMCACHED_ROWS = [
  { work: 'Memcached, 10,000 keys, 256 in flight', keyCount: 10_000, inFlight: 256 },
  { work: 'Memcached, one key, 256 in flight', keyCount: 1, inFlight: 256 },
];

export async function* run({ wants, ...timing }) {
  const measure = (names, settings) =>
    compare('scale-out.js', names, (contender, index) => ({ ...settings, contender, index }), timing);

  for (const row of CLUSTER_ROWS.filter(({ work }) => wants(work))) {
    const cluster = await startCluster(['--cluster-node-timeout', '30000']);
    const place = { urls: cluster.urls, storePids: cluster.primaries.map(({ child }) => child.pid) };
    const figures = await measure(['Sluicegate', 'Sluicegate, 3 shards', ...PEERS], { ...row, ...place });
    await cluster.stop();
    yield { work: row.work, ratios: ratiosIn(figures), figures };
  }

  for (const row of MEMCACHED_ROWS.filter(({ work }) => wants(work) && findProgram('memcached'))) {
    const memcached = await startMemcached();
    const figures = await measure(['Sluicegate'], { ...row, urls: [memcached.url], storePids: [memcached.child.pid] });
    await memcached.stop();
    yield { work: row.work, result: `${rounded(figures.Sluicegate[SPEED])} decisions a second`, figures };
  }
}
