import { runWorker, startRedis } from '../support/processes.js';
import { interleave } from '../support/rounds.js';
import { rounded, times } from '../support/tables.js';

const PEERS = ['rate-limiter-flexible', 'rate-limit-redis'].flatMap((peer) => [peer, `${peer}, auto-pipelining`]);
const SPEED = 'per second';
const CPU = 'Redis CPU µs';

const ROWS = [
  { work: 'Redis, 10,000 keys, 256 in flight', keyCount: 10_000, speed: 3, cpu: 0.7 },
  { work: 'Redis, 10,000 keys, sliding window', keyCount: 10_000, algorithm: 'sliding window', speed: 2.5 },
  { work: 'Redis, 10,000 keys, fixed window', keyCount: 10_000, algorithm: 'fixed window', speed: 2.5 },
  { work: 'Redis, one key, 256 in flight', keyCount: 1, speed: 10 },
  { work: 'Redis, one call at a time', keyCount: 10_000, inFlight: 1, speed: 0.8 },
  { work: 'Redis, 100 busy keys, with leases of 1,000', keyCount: 100, lease: 1000, speed: 20, cpu: 0.02 },
  { work: 'Redis, a flood from 100 refused clients', keyCount: 100, isFlood: true },
];

function judge({ speed, cpu, isFlood }, figures) {
  const ours = figures.Sluicegate;
  if (isFlood) {
    const lookups = ours['lookups a client a second'];
    return { result: `${rounded(lookups)} lookups a client a second`, target: 'about 1', met: lookups < 1.5 };
  }
  const [peer] = PEERS.map((name) => figures[name]).sort((a, b) => b[SPEED] - a[SPEED]);
  const [speedRatio, cpuRatio] = [ours[SPEED] / peer[SPEED], ours[CPU] / peer[CPU]];
  return {
    result: `${times(speedRatio)} the fastest peer, at ${times(cpuRatio)} its Redis CPU`,
    target: cpu ? `${speed}×, at ${cpu}× the CPU` : `${speed}×`,
    met: speedRatio >= speed && cpuRatio <= (cpu ?? Infinity),
  };
}

export async function* run({ rounds, seconds, wants }) {
  const redis = await startRedis();
  for (const row of ROWS.filter(({ work }) => wants(work))) {
    const settings = { url: redis.url, seconds, algorithm: 'token bucket', inFlight: 256, ...row };
    const figures = await interleave(['Sluicegate', ...PEERS], rounds, (contender) =>
      runWorker('redis.js', { ...settings, contender }),
    );
    yield { work: row.work, ...judge(row, figures), figures };
  }
  await redis.stop();
}
