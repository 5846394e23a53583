// The whole of a request's work on the memory store: address, rules, API key, decision and headers. It is measured for
// the same traffic whatever the file's size, and for traffic over every rule and key, which outgrows the CPU's caches.
import { hash } from 'node:crypto';
import { rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { loadRules } from 'sluicegate/rules';
import { RequestLimiter } from '../../dist/esm/http/request-limiter.js';
import { serveRounds } from '../support/contenders.js';

const { ruleCount = 10, keyCount = 0 } = JSON.parse(process.argv[2]);
const REQUESTS = 100_000;

const listOf = (length, make) => Array.from({ length }, (_, i) => make(i));
const apiKey = (i) => `sk_${hash('md5', `${i}`)}`;
const SHAPES = [
  (i) => [`/v1/things${i}`, `/v1/things${i}?page=2`],
  (i) => [`/v1/things${i}/:id`, `/v1/things${i}/42`],
  (i) => [`/v2/*/things${i}/**`, `/v2/acme/things${i}/a/b`],
];
const routes = listOf(ruleCount, (i) => SHAPES[i % SHAPES.length](i));

const ruleOn = ([path], i) => `
  - name: rule${i}
    match: { path: "${path}", method: GET }
    limits: 900000000/d
    overrides: [{ tier: pro, limits: 1000000000/d }]`;
const keyEntry = (i) => `\n    - { id: client${i}, tier: pro, sha256: ${hash('sha256', apiKey(i))} }`;
const file = join(tmpdir(), `sluicegate-matching-${process.pid}.yaml`);
writeFileSync(file, `clients:\n  keys:${listOf(keyCount, keyEntry).join('')}\nrules:${routes.map(ruleOn).join('')}\n`);

const loadStart = performance.now();
const limiter = new RequestLimiter(await loadRules(file).finally(() => rmSync(file)), console.warn);
const loadMs = performance.now() - loadStart;

class Request {
  method = 'GET';
  peerAddress = '203.0.113.7';

  constructor(i, rulesInUse, keysInUse) {
    this.target = routes[(i % rulesInUse) * (ruleCount / rulesInUse)][1];
    this.key = keyCount > 0 ? apiKey(((i * 7919) % keysInUse) * (keyCount / keysInUse)) : undefined;
  }

  header(name) {
    return name === 'x-api-key' ? this.key : undefined;
  }

  signal() {}
}

const quota = keyCount > 0 ? 1e9 : 9e8;

let sent = 0;

function spin(requests, seconds) {
  const startedAt = performance.now();
  let calls = 0;
  for (; performance.now() - startedAt < seconds * 1000; calls += 1000) {
    for (let i = 0; i < 1000; i++) {
      const request = requests[sent++ % REQUESTS];
      const { decision } = limiter.decide(request);
      if (!decision.allowed || decision.limit !== quota || decision.limits.length !== 1)
        throw new Error(`${request.target} met the wrong rule.`);
    }
  }
  return ((performance.now() - startedAt) * 1000) / calls;
}

const same = listOf(REQUESTS, (i) => new Request(i, 10, 100));
const spread = listOf(REQUESTS, (i) => new Request(i, ruleCount, keyCount));
// Every client has its row before the clock starts.
for (const request of spread) limiter.decide(request);

serveRounds(
  (seconds) => ({ 'µs, same traffic': spin(same, seconds / 2), 'µs, all in use': spin(spread, seconds / 2) }),
  () => ({ 'ms to load': loadMs }),
);
