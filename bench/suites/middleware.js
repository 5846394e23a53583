import { checkCharges, ROOMY } from '../support/limits.js';
import { startRedis, startServer, wrk } from '../support/processes.js';
import { interleave } from '../support/rounds.js';
import { rounded, times } from '../support/tables.js';

const PEERS = { Express: 'express-rate-limit', Fastify: '@fastify/rate-limit' };
const BARE = 'No limiter';
const HEADERS = 'x-ratelimit-limit,x-ratelimit-remaining,x-ratelimit-reset';
const ADDED = 'added µs a request';
const TARGET = 0.5;
const CONNECTIONS = 64;
const WARM_UP_SECONDS = 2;

/** Throws unless the contender sends the agreed headers, refused nothing and counted every request. */
async function checkWork(contender, url, runs) {
  const { headers } = await fetch(url);
  const names = [...headers.keys()].filter((name) => name.includes('ratelimit')).join();
  if (names !== HEADERS) throw new Error(`${contender} sent the headers ${names}.`);
  if (runs.some(({ refused }) => refused > 0)) throw new Error(`${contender} refused requests.`);
  // wrk does not count the requests that are under way when it stops.
  const unanswered = runs.length * CONNECTIONS;
  const sent = runs.reduce((sum, { requests }) => sum + requests, 1);
  checkCharges(contender, sent + unanswered, ROOMY - headers.get('x-ratelimit-remaining'), unanswered);
}

async function measure(settings, seconds) {
  const server = await startServer('middleware.js', settings);
  const warmUp = await wrk(server.url, { seconds: WARM_UP_SECONDS, connections: CONNECTIONS });
  const timed = await wrk(server.url, { seconds, connections: CONNECTIONS });
  if (settings.contender !== BARE) await checkWork(settings.contender, server.url, [warmUp, timed]);
  await server.stop();
  return timed.figures;
}

export async function* run({ rounds, seconds, wants }) {
  for (const [framework, peer] of Object.entries(PEERS)) {
    for (const store of ['memory', 'Redis']) {
      const work = `Middleware, ${framework}, ${store}`;
      if (!wants(work)) continue;
      const redis = store === 'Redis' ? await startRedis() : undefined;
      const peers = redis ? [peer, `${peer}, auto-pipelining`] : [peer];
      const figures = await interleave([BARE, 'Headers alone', 'Sluicegate', ...peers], rounds, async (contender) => {
        await redis?.command('FLUSHALL');
        return measure({ framework, contender, redisUrl: redis?.url }, seconds);
      });
      await redis?.stop();

      for (const own of Object.values(figures))
        own[ADDED] = 1e6 / own['per second'] - 1e6 / figures[BARE]['per second'];
      const ours = figures.Sluicegate[ADDED];
      const theirs = Math.min(...peers.map((name) => figures[name][ADDED]));
      yield {
        work,
        result: `adds ${rounded(ours)} µs a request, ${times(ours / theirs)} ${peer}`,
        target: `at most ${times(TARGET)}`,
        met: ours <= TARGET * theirs,
        figures,
      };
    }
  }
}
