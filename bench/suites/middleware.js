import { withCpu } from '../support/cpu.js';
import { checkCharges, QUOTA } from '../support/limits.js';
import { startRedis, startServer, wrk } from '../support/processes.js';
import { ratioOf, SPEED } from '../support/ratios.js';
import { interleave } from '../support/rounds.js';
import { overHttp } from '../support/servers.js';

const PEERS = { Express: 'express-rate-limit', Fastify: '@fastify/rate-limit' };
const BARE = 'No limiter';
/** The one line of the README: a limit as text, and no other option. It sends two more headers than the peers do. */
const DEFAULTS = 'Sluicegate, defaults';
const OURS = ['Sluicegate', DEFAULTS];
const HEADERS = 'x-ratelimit-limit,x-ratelimit-remaining,x-ratelimit-reset';
const DEFAULT_HEADERS = `ratelimit,ratelimit-policy,${HEADERS}`;
const CONNECTIONS = 64;

/** Throws unless the contender sends the agreed headers, refused nothing and counted every request. */
async function checkWork(contender, url, runs, ageMs) {
  const { headers } = await fetch(url);
  const names = [...headers.keys()].filter((name) => name.includes('ratelimit')).join();
  if (names !== (contender === DEFAULTS ? DEFAULT_HEADERS : HEADERS))
    throw new Error(`${contender} sent the headers ${names}.`);
  if (runs.some(({ refused }) => refused > 0)) throw new Error(`${contender} refused requests.`);
  // wrk does not count the requests that are under way when it stops.
  const unanswered = runs.length * CONNECTIONS;
  const sent = runs.reduce((sum, { calls }) => sum + calls, 1);
  const expired = contender === DEFAULTS && ageMs > 60_000 ? sent : 0;
  checkCharges(contender, sent + unanswered, QUOTA - headers.get('x-ratelimit-remaining'), unanswered + expired);
}

/** A server for one contender, with a Redis database of its own. */
async function startContender(settings, storePids) {
  const server = await startServer('middleware.js', settings);
  const startedAt = Date.now();
  const runs = [];
  async function measure(seconds) {
    const load = () => wrk(server.url, { seconds, connections: CONNECTIONS });
    runs.push(await withCpu({ pid: server.child.pid, storePids }, load));
    return runs.at(-1).figures;
  }
  return {
    measure,
    async finish() {
      if (settings.contender !== BARE) await checkWork(settings.contender, server.url, runs, Date.now() - startedAt);
      await server.stop();
    },
  };
}

export async function* run({ rounds, wants, chosen, ...timing }) {
  const { seconds, warmUpSeconds } = overHttp(timing);
  for (const [framework, peer] of Object.entries(PEERS)) {
    for (const store of ['memory', 'Redis']) {
      const work = `Middleware, ${framework}, ${store}`;
      if (!wants(work)) continue;
      const redis = store === 'Redis' ? await startRedis() : undefined;
      const peers = redis ? [peer, `${peer}, auto-pipelining`] : [peer];
      const contenders = {};
      for (const [db, contender] of chosen([BARE, ...OURS, ...peers]).entries()) {
        const settings = { framework, contender, redisUrl: redis && `${redis.url}/${db}` };
        contenders[contender] = await startContender(settings, redis && [redis.child.pid]);
        await contenders[contender].measure(warmUpSeconds);
      }
      const figures = await interleave(Object.keys(contenders), rounds, (name) => contenders[name].measure(seconds));
      for (const contender of Object.values(contenders)) await contender.finish();
      await redis?.stop();

      const [fastest] = chosen(peers).sort((a, b) => figures[b][SPEED] - figures[a][SPEED]);
      yield { work, ratios: OURS.flatMap((name) => ratioOf(figures, name, fastest)), figures };
    }
  }
}
