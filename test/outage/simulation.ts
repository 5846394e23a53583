// One seeded schedule: a fleet, one client who asks for twice its quota, and a store that fails meanwhile.
import { calendarQuota, createLimiter } from '../../src/index.js';
import { SimulatedServer, settled } from './simulated-store.js';

const QUOTA = 200;
const LIMITS = calendarQuota({ limit: QUOTA, per: 'month' });
const CALLS = 80;
const MAX_COST = 9;
const FAULTS = ['down', 'paused', 'deaf', 'empty', 'rollback', 'split'] as const;
const CLIENTS = ['spread', 'sticky', 'shifting'] as const;
/** The longest that an instance may take to catch up. */
const RECOVERY_MS = 5000;

/** Whole numbers below a bound, by SplitMix32. */
function randomFrom(seed: number) {
  let state = seed;
  return (bound: number) => {
    state = (state + 0x9e3779b9) | 0;
    let bits = Math.imul(state ^ (state >>> 16), 0x21f0aaad);
    bits = Math.imul(bits ^ (bits >>> 15), 0x735a2d97);
    return ((bits ^ (bits >>> 15)) >>> 0) % bound;
  };
}

export async function simulate(seed: number) {
  const below = randomFrom(seed);
  const server = new SimulatedServer(below(2) === 0);
  const size = 2 + Math.min(below(15), below(15));
  const fleet = Array.from({ length: size }, () => {
    const store = server.connect();
    const limiter = createLimiter({ name: 'api', limits: LIMITS, store, onEvent: () => {} });
    return { store, limiter, admitted: 0, unsure: 0 };
  });
  const alive = () => fleet.filter(({ store }) => store.state !== 'dead');
  // Every instance has other clients, and has been running for a moment.
  await Promise.all(fleet.map(({ limiter }, i) => limiter.consume(`other-${i}`)));
  await server.pass(50);

  const stepMs = 2 + below(20);
  const story = [];
  const at = (ms, act) => server.time.after(ms, act);
  for (let faults = 1 + below(3), from = 0; faults > 0; faults--) {
    const fault = FAULTS[below(FAULTS.length)];
    const start = from + below(CALLS * stepMs * 0.5);
    const end = start + 1 + below(CALLS * stepMs * 0.6);
    const struck = fault === 'split' ? fleet.filter(() => below(2)) : fleet;
    const state = fault === 'paused' || fault === 'deaf' ? fault : 'down';
    let snapshot;
    if (fault === 'rollback') at(from + below(start - from + 1), () => (snapshot = server.snapshot()));
    at(start, () => struck.map(({ store }) => store.set(state)));
    if (fault === 'empty' || fault === 'rollback') at(start, () => server.restart(snapshot));
    at(end, () => struck.map(({ store }) => store.set('up')));
    story.push(`${fault} ${start}-${end}`);
    from = end + 1;
    if (faults === 1) at(from, () => story.push('calm'));
  }
  if (below(4) === 0) at(below(CALLS * stepMs), () => fleet[below(size)].store.set('dead'));

  const client = CLIENTS[below(CLIENTS.length)];
  const stay = client === 'spread' ? 1 : 1 + below(CALLS / 4);
  const tally = { fitting: 0, falseRefusals: 0 };
  const total = (members, name) => members.reduce((sum, member) => sum + member[name], 0);
  async function call(instance, cost, actual) {
    instance.unsure += cost;
    const decision = await instance.limiter.consume('client', cost);
    if (!decision.allowed && decision.source !== 'fallback') instance.unsure -= cost;
    if (decision.source === 'fallback' && total(fleet, 'admitted') + cost <= QUOTA) {
      tally.fitting++;
      if (!decision.allowed) tally.falseRefusals++;
    }
    if (!decision.allowed) return;
    instance.admitted += cost;
    if (actual === cost) return;
    at(below(20 * stepMs), () => {
      if (instance.store.state === 'dead') return;
      instance.admitted += actual - cost;
      void instance.limiter.settle(decision, actual);
    });
  }
  for (let i = 0, instance = fleet[0]; i < CALLS; i++) {
    const members = alive();
    if (instance.store.state === 'dead' || (client !== 'sticky' && i % stay === 0))
      instance = members[below(members.length)];
    const cost = 1 + below(MAX_COST);
    void call(instance, cost, below(8) === 0 ? below(cost + 1) : cost);
    await settled();
    await server.pass(stepMs);
  }

  while (!story.includes('calm')) await server.pass(100);
  await server.pass(20 * stepMs);
  const isBehind = () => alive().some(({ limiter }) => limiter.engine.waitingWrites > 0);
  await server.pass(600);
  for (let waited = 600; waited < RECOVERY_MS && isBehind(); waited += 200) await server.pass(200);
  const reader = createLimiter({ name: 'api', limits: LIMITS, store: server.connect() });
  const [{ used }] = await reader.usage('client');

  // The two allowances of failures.md: a dead instance's calls may or may not have reached the store, and a call with no
  // reply cannot be looked up once its note is lost, though another call's reply may have shown its charge.
  const dead = fleet.filter(({ store }) => store.state === 'dead');
  const allowance = total(dead, 'unsure') + (server.untraceable.get('client') ?? 0);
  const error = used - total(alive(), 'admitted');
  return {
    story: `seed ${seed}: ${size} instances, a ${client} client, ${story.join(', ')}`,
    /** In quotas. */
    overshoot: Math.max(0, total(fleet, 'admitted') - QUOTA) / QUOTA,
    error,
    isExcused: error >= 0 && error <= allowance,
    isInBound: total(fleet, 'admitted') <= 2 * QUOTA + size * MAX_COST,
    client,
    isKnowable: allowance === 0,
    isUntraceable: dead.length === 0 && error > 0,
    ...tally,
  };
}

/** Runs the schedules of some seeds, and sums them up. */
export async function simulateAll(firstSeed: number, count: number, summary = emptySummary()) {
  for (let seed = firstSeed; seed < firstSeed + count; seed++) {
    const result = await simulate(seed);
    summary.schedules++;
    summary.knowable += Number(result.isKnowable);
    summary.countedTwice += Number(result.isUntraceable);
    summary.fitting[result.client] += result.fitting;
    summary.falseRefusals[result.client] += result.falseRefusals;
    summary.overshoots += result.overshoot;
    summary.overOneLimit += Number(result.overshoot >= 1);
    if (result.overshoot > summary.worst.overshoot) summary.worst = result;
    if (!(result.isExcused && result.isInBound) && summary.wrong++ < 5)
      summary.examples.push(`${result.story}: off by ${result.error}, ${result.overshoot} limits over`);
  }
  return summary;
}

const byClient = () => Object.fromEntries(CLIENTS.map((client) => [client, 0]));

const emptySummary = () => ({
  ...{ schedules: 0, knowable: 0, countedTwice: 0, wrong: 0, examples: [] },
  ...{ fitting: byClient(), falseRefusals: byClient() },
  ...{ overshoots: 0, overOneLimit: 0, worst: { overshoot: 0, story: '' } },
});
