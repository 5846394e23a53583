import { hash } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { SignJWT } from 'jose';
import { Pool } from 'undici';
import { QUOTA } from '../support/limits.js';
import { freePort, scratchFile, startServe, wrk } from '../support/processes.js';
import { ratioOf } from '../support/ratios.js';
import { interleave } from '../support/rounds.js';
import { listening, overHttp, startApi } from '../support/servers.js';
import { rounded } from '../support/tables.js';

const LONGEST = 'longest request ms';
const BASELINE = 'no clients';
const SECRET = 'the benchmark signs its tokens with this';
const KEY = 'key-0';
const CALLERS = 8;
const MAX_RELOAD_MS = 30_000;

const digest = (i) => hash('sha256', `key-${i}`, 'hex');
const lines = (count, line) => Array.from({ length: count }, (_, i) => line(i)).join('\n');
const keysFile = (count) =>
  `keysFile: ${scratchFile('keys.csv', `id,sha256,tier\n${lines(count, (i) => `client-${i},${digest(i)},pro`)}`)}`;
const listedKeys = (count) =>
  `keys:\n${lines(count, (i) => `    - { id: client-${i}, tier: pro, sha256: "${digest(i)}" }`)}`;

/** A caller that is not recognised gets 401, which fails the run. */
async function startGateway(api, clients, overrides = 0) {
  const port = await freePort();
  const rules = `
gateway: { listen: ${port}, upstream: "http://127.0.0.1:${api.port}" }
${clients ? `clients:\n  unknown: reject\n  ${clients}` : ''}
rules:
  - name: api
    limits: { capacity: ${QUOTA}, refill: 1/s }
    overrides:
${lines(overrides, (i) => `      - { client: client-${i + 1}, limits: ${i + 1}/min }`)}`;
  const program = startServe(rules);
  return { ...(await listening(program, port)), program };
}

async function throughput(api, credential, contenders, { rounds, chosen, ...timing }) {
  const { seconds, warmUpSeconds } = overHttp(timing);
  const names = chosen(Object.keys(contenders));
  const servers = {};
  async function measure(name, time = seconds) {
    const args = ['-H', `Authorization: Bearer ${credential}`];
    const { refused, figures } = await wrk(servers[name].url, { seconds: time, args });
    if (refused > 0) throw new Error(`${name} refused ${refused} requests.`);
    return figures;
  }
  for (const name of names) {
    servers[name] = await startGateway(api, contenders[name]);
    await measure(name, warmUpSeconds);
  }
  const figures = await interleave(names, rounds, measure);
  await Promise.all(names.map((name) => servers[name].stop()));
  const ratios = names.filter((name) => name !== BASELINE).flatMap((name) => ratioOf(figures, name, BASELINE));
  return { ratios, figures };
}

/** Keeps requests going until `isOver` says so, and gives the time of the slowest. */
async function longestRequest(pool, isOver) {
  let longest = 0;
  async function caller() {
    while (!isOver()) {
      const sentAt = performance.now();
      const { statusCode, body } = await pool.request({ method: 'GET', path: '/', headers: { 'x-api-key': KEY } });
      await body.dump();
      if (statusCode !== 200) throw new Error(`A request got ${statusCode} during a reload.`);
      longest = Math.max(longest, performance.now() - sentAt);
    }
  }
  await Promise.all(Array.from({ length: CALLERS }, caller));
  return longest;
}

async function reloading(api, clients, overrides) {
  const { url, program, stop } = await startGateway(api, clients, overrides);
  const pool = new Pool(new URL(url).origin);
  const warmAt = performance.now() + 1000;
  await longestRequest(pool, () => performance.now() > warmAt);
  const beganAt = performance.now();
  const isReloaded = () => program.output().includes('rules reloaded');
  program.child.kill('SIGHUP');
  const longest = await longestRequest(pool, () => isReloaded() || performance.now() > beganAt + MAX_RELOAD_MS);
  if (!isReloaded()) throw new Error(`The reload did not end:\n${program.output()}`);
  const figures = { [LONGEST]: longest, 'reload ms': performance.now() - beganAt };
  await Promise.all([pool.close(), stop()]);
  return figures;
}

async function reloads(api, { chosen }) {
  const files = {
    '20,000 keys and 5,000 overrides': () => reloading(api, listedKeys(20_000), 5000),
    '100,000 keys in a keysFile': () => reloading(api, keysFile(100_000), 0),
    '100,000 keys in the rules file': () => reloading(api, listedKeys(100_000), 0),
    '50,000 overrides': () => reloading(api, listedKeys(1), 50_000),
  };
  const figures = {};
  for (const name of chosen(Object.keys(files))) figures[name] = await files[name]();
  const longest = Math.max(...Object.values(figures).map((each) => each[LONGEST]));
  return { result: `no request took over ${rounded(longest)} ms`, figures };
}

export async function* run({ wants, ...options }) {
  const api = await startApi();
  const endpoint = createServer((_, response) => response.end('{"id":"acme","tier":"pro"}'));
  await once(endpoint.listen(0, '127.0.0.1'), 'listening');
  const lookup = `lookup: { url: "http://127.0.0.1:${endpoint.address().port}" }`;
  // As long as one that an RSA key has signed.
  const token = await new SignJWT({ sub: 'acme', padding: 'x'.repeat(450) })
    .setProtectedHeader({ alg: 'HS256' })
    .setExpirationTime('1h')
    .sign(Buffer.from(SECRET));
  const rows = {
    'Gateway, a known key': () =>
      throughput(api, KEY, { keysFile: keysFile(10_000), lookup, [BASELINE]: undefined }, options),
    'Gateway, a token': () =>
      throughput(api, token, { jwt: `jwt: { secret: ${SECRET} }`, [BASELINE]: undefined }, options),
    'Gateway, reloading': () => reloads(api, options),
  };
  for (const [work, measure] of Object.entries(rows)) if (wants(work)) yield { work, ...(await measure()) };
  endpoint.close();
  await api.stop();
}
