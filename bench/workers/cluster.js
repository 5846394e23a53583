// One contender's primary, and its four workers.
import cluster from 'node:cluster';
import { RateLimiterCluster, RateLimiterClusterMaster } from 'rate-limiter-flexible';
import { createLimiter } from 'sluicegate';
import { workerStore } from 'sluicegate/workers';
import { serveRounds } from '../support/contenders.js';
import { withCpu } from '../support/cpu.js';
import { checkCharges, DAY_SECONDS, LIMITS, QUOTA, regainedUnder, sumOver, usedBy } from '../support/limits.js';
import { clientKeys, drive } from '../support/load.js';

const { contender, callers, inFlight, folder } = JSON.parse(process.argv[2]);
const [library, variant] = contender.split(', ');
const keys = clientKeys(10_000);

const CONTENDERS = {
  Sluicegate() {
    const limits = LIMITS[variant](QUOTA);
    const limiter = createLimiter({ name: 'api', limits, store: workerStore(), onStoreFailure: 'deny' });
    return { call: (key) => limiter.consume(key), used: (key) => usedBy(limiter, key) };
  },
  'rate-limiter-flexible'() {
    const limiter = new RateLimiterCluster({ keyPrefix: 'api', points: QUOTA, duration: DAY_SECONDS });
    return { call: (key) => limiter.consume(key), used: async (key) => (await limiter.get(key))?.consumedPoints ?? 0 };
  },
};

function work() {
  const { call, used } = CONTENDERS[library]();
  process.on('message', async ({ task, seconds }) => {
    if (task === 'drive') process.send({ done: await drive(call, { keys, inFlight, seconds }) });
    if (task === 'count') process.send({ done: await sumOver(keys, used) });
  });
  process.send({ done: true });
}

function resultOf(worker, message) {
  if (message) worker.send(message);
  return new Promise((resolve) => {
    worker.on('message', function hear({ done }) {
      if (done === undefined) return;
      worker.off('message', hear);
      resolve(done);
    });
  });
}

async function lead() {
  if (library !== 'Sluicegate') new RateLimiterClusterMaster();
  const workers = Array.from({ length: 4 }, () => cluster.fork({ TMPDIR: folder }));
  await Promise.all(workers.map((worker) => resultOf(worker)));
  let charged = 0;
  async function round(seconds) {
    const runs = await Promise.all(workers.slice(0, callers).map((each) => resultOf(each, { task: 'drive', seconds })));
    const calls = runs.reduce((sum, run) => sum + run.calls, 0);
    charged += calls;
    const worst = (heading) => Math.max(...runs.map(({ figures }) => figures[heading]));
    const total = runs.reduce((sum, { figures }) => sum + figures['per second'], 0);
    return { calls, figures: { 'per second': total, 'p50 ms': worst('p50 ms'), 'p99 ms': worst('p99 ms') } };
  }
  serveRounds(
    async (seconds) => (await withCpu({}, () => round(seconds))).figures,
    async () => {
      const held = await resultOf(workers.at(-1), { task: 'count' });
      checkCharges(contender, charged, held, regainedUnder(variant, keys.length, charged));
    },
  );
}

if (cluster.isPrimary) await lead();
else work();
