// One contender's run against Redis over HTTP.
import { Ratelimit } from '@upstash/ratelimit';
import { Redis } from '@upstash/redis';
import { createLimiter } from 'sluicegate';
import { upstashStore } from 'sluicegate/upstash';
import { serveRounds } from '../support/contenders.js';
import { withCpu } from '../support/cpu.js';
import { checkCharges, LIMITS, QUOTA, sumOver, usedBy } from '../support/limits.js';
import { clientKeys, drive } from '../support/load.js';

const { contender, access, inFlight } = JSON.parse(process.argv[2]);
const [library, variant] = contender.split(', ');

const CONTENDERS = {
  Sluicegate() {
    const limits = LIMITS[variant](QUOTA);
    const limiter = createLimiter({ name: 'api', limits, store: upstashStore(access), onStoreFailure: 'deny' });
    return { call: (key) => limiter.consume(key), used: (key) => usedBy(limiter, key) };
  },
  // Its client joins the commands of one turn into one request, by default.
  '@upstash/ratelimit'() {
    const redis = new Redis({ ...access, enableTelemetry: false });
    const limiter = new Ratelimit({ redis, limiter: Ratelimit.fixedWindow(QUOTA, '300 d'), analytics: false });
    return {
      call: (key) => limiter.limit(key),
      used: async (key) => QUOTA - (await limiter.getRemaining(key)).remaining,
    };
  },
};

const keys = clientKeys(1000);
const { call, used } = CONTENDERS[library]();
let charged = 0;

serveRounds(
  async (seconds) => {
    const { calls, figures } = await withCpu({}, () => drive(call, { keys, inFlight, seconds }));
    charged += calls;
    return figures;
  },
  async () => checkCharges(contender, charged, await sumOver(keys, used)),
);
