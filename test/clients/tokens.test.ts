import { generateKeyPairSync } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { SignJWT, UnsecuredJWT } from 'jose';
import { describe, expect, test } from 'vitest';
import { listen } from '../support/listen.js';
import { eventually, scratchFolder } from '../support/processes.js';
import { START } from '../support/rules.js';
import { RULES, startEndpoint, useGateways } from './setup.js';

const startGateways = useGateways();

const SECRET = 'thirty-two characters of secrecy';
const CHECKS = 'issuer: "https://auth.test/", audience: api, claims: { tier: plan }';
const CLAIMS = { sub: 'acme', plan: 'pro', iss: 'https://auth.test/', aud: ['web', 'api'], exp: START / 1000 + 3600 };

function keyPair(kid, alg, type, options = {}) {
  const { publicKey, privateKey } = generateKeyPairSync(type, options);
  const jwk = { ...publicKey.export({ format: 'jwk' }), kid };
  return { jwk, pem: publicKey.export({ type: 'spki', format: 'pem' }), key: privateKey, header: { alg, kid } };
}
const RSA = keyPair('one', 'RS256', 'rsa', { modulusLength: 2048 });
const [EC, OTHER_EC] = ['two', 'two'].map((kid) => keyPair(kid, 'ES256', 'ec', { namedCurve: 'P-256' }));
const ED = keyPair('three', 'EdDSA', 'ed25519');
const hmac = (secret, kid = undefined) => ({ key: Buffer.from(secret), header: { alg: 'HS256', kid } });
const sign = ({ key, header }, claims = {}) =>
  new SignJWT({ ...CLAIMS, ...claims }).setProtectedHeader(header).sign(key);

async function startIssuer(...pairs) {
  const issuer = { pairs, fetches: 0, isDown: false };
  const url = await listen((_, response) => {
    issuer.fetches++;
    response.writeHead(issuer.isDown ? 502 : 200).end(JSON.stringify({ keys: issuer.pairs.map(({ jwk }) => jwk) }));
  });
  return Object.assign(issuer, { setting: `jwt: { jwksUrl: "${url}", ${CHECKS} }, unknown: reject` });
}

function folderWith(pem) {
  const folder = scratchFolder();
  writeFileSync(join(folder, 'key.pem'), pem);
  return folder;
}

describe.each([
  ['jwksUrl', EC, async () => startGateways((await startIssuer(RSA, EC)).setting)],
  ['secret', hmac(SECRET), () => startGateways(`jwt: { secret: ${SECRET}, ${CHECKS} }, unknown: reject`)],
  [
    'publicKeyFile',
    EC,
    () =>
      startGateways(`jwt: { publicKeyFile: key.pem, ${CHECKS} }, unknown: reject`, {
        folders: [folderWith(EC.pem), folderWith(EC.pem)],
      }),
  ],
])('with %s', (_, signer, start) => {
  test('a token is verified once, and believed to the millisecond of its expiry', async () => {
    const { a, b, time, storedKeys } = await start();
    const token = await sign(signer, { exp: START / 1000 + 60, nbf: START / 1000 + 2 });
    expect((await Promise.all([a, a, b].map((each) => each.brief(token)))).sort()).toEqual([
      '200 2/5',
      '200 3/5',
      '200 4/5',
    ]);
    time.now += 59_999;
    expect(await a.brief(token)).toBe('200 1/5');
    time.now += 1;
    expect([await a.brief(token), await b.brief(token)]).toEqual(['401', '401']);
    expect(a.runtime.lookups.counts.get('clients.jwt')).toEqual({ known: 1, unknown: 0, failed: 0, skipped: 0 });
    expect(await storedKeys()).toEqual([expect.stringMatching(/client:acme}?$/)]);
    expect(JSON.stringify(a.logs)).not.toContain(token.split('.')[2]);
  });

  test('one that fails is an unknown caller', async () => {
    const { a } = await start();
    const [header, , signature] = (await sign(signer)).split('.');
    const tokens = {
      unsigned: new UnsecuredJWT(CLAIMS).encode(),
      expired: await sign(signer, { exp: START / 1000 }),
      endless: await sign(signer, { exp: undefined }),
      early: await sign(signer, { nbf: START / 1000 + 6 }),
      otherIssuer: await sign(signer, { iss: 'https://auth.test' }),
      otherAudience: await sign(signer, { aud: 'web' }),
      nobody: await sign(signer, { sub: undefined }),
      otherKey: await sign(OTHER_EC),
      otherSecret: await sign(hmac(`${SECRET}!`)),
      publicKeyAsSecret: await sign(hmac(EC.pem, 'two')),
      otherKind: await sign({ ...ED, header: { alg: 'EdDSA', kid: 'two' } }),
      changed: [header, (await sign(signer, { sub: 'globex' })).split('.')[1], signature].join('.'),
      garbage: 'ey.ey.ey',
    };
    for (const [name, token] of Object.entries(tokens)) expect([name, await a.brief(token)]).toEqual([name, '401']);
    expect([await a.brief(await sign(signer)), a.failures()]).toEqual(['200 4/5', []]);
  });
});

test('it follows a rotation, and asks the issuer at most once a second', async () => {
  const issuer = await startIssuer(RSA);
  const { a, time } = await startGateways(issuer.setting);
  const old = await sign(RSA);
  expect(await a.brief(old)).toBe('200 4/5');
  issuer.pairs = [EC];
  expect(await a.brief(await sign(EC))).toBe('200 3/5');
  for (let i = 0; i < 20; i++) expect(await a.brief(await sign(ED, { jti: `${i}` }))).toBe('401');
  expect(issuer.fetches).toBe(2);
  time.now += 300_000;
  await a.call(old);
  await eventually(() => a.runtime.lookups.counts.get('clients.jwt').unknown === 21);
  expect([await a.brief(old), issuer.fetches]).toEqual(['401', 3]);
});

test('it tries each key that fits a token with no key id', async () => {
  const { a } = await startGateways((await startIssuer(EC, OTHER_EC)).setting);
  expect(await a.brief(await sign({ ...OTHER_EC, header: { alg: 'ES256' } }))).toBe('200 4/5');
});

test('while the issuer is down its last keys stand, and without any a token gets 503', async () => {
  const issuer = await startIssuer(EC);
  const { a, b, time } = await startGateways(issuer.setting);
  await a.call(await sign(EC));
  issuer.isDown = true;
  time.now += 1_000_000;
  const tokens = await Promise.all([sign(EC), sign(EC), sign(ED)]);
  const answers = [];
  for (const each of [a, b]) for (const token of tokens) answers.push(await each.brief(token));
  expect([answers, issuer.fetches]).toEqual([['200 3/5', '200 2/5', '503', '503', '503', '503'], 3]);
  expect(b.failures()[0]).toBe('it answered with status 502');
});

test('a public key is watched, and a new one ends the old tokens', async () => {
  const folder = folderWith(RSA.pem);
  const setting = `jwt: { publicKeyFile: "${folder}/key.pem", ${CHECKS} }, unknown: reject`;
  const { a } = await startGateways(setting);
  const old = await sign(RSA);
  expect(await a.brief(old)).toBe('200 4/5');
  writeFileSync(join(folder, 'key.pem'), ED.pem);
  await eventually(() => a.logs.some(({ msg }) => msg === 'rules reloaded'));
  expect([await a.brief(old), await a.brief(await sign(ED))]).toEqual(['401', '200 3/5']);
});

test('claims give the id, the tier and attributes, and a token is never looked up', async () => {
  const endpoint = await startEndpoint({ key: { id: 'globex' } });
  const claims = '{ id: user.id, tier: "https://auth.test/plan", attrs: { org: org_id } }';
  const { a, storedKeys } = await startGateways(`${endpoint.setting}, jwt: { secret: ${SECRET}, claims: ${claims} }`, {
    rules: `${RULES}  - { name: org, by: attr:org, limits: 100/d }`,
  });
  const token = await sign(hmac(SECRET), { user: { id: 7 }, 'https://auth.test/plan': 'pro', org_id: 'o1' });
  expect(await a.brief(token, { headers: { 'x-api-key': 'key' } })).toBe('200 4/5');
  expect((await storedKeys()).join()).toMatch(/api.client:7}?,.*org.attr:org=o1/);
  expect([await a.brief(await sign(EC)), await a.brief('key'), endpoint.asked]).toEqual([
    '200 1/2',
    '200 1/2',
    ['key'],
  ]);
});

test('the access log has the client that was charged, though its token has expired since', async () => {
  const { a, api, time } = await startGateways(`jwt: { secret: ${SECRET}, ${CHECKS} }`);
  api.server.prependListener('request', () => (time.now += 7_200_000));
  expect(await a.brief(await sign(hmac(SECRET)))).toBe('200 4/5');
  const line = await eventually(() => a.logs.find(({ msg }) => msg === 'request'));
  expect(line).toMatchObject({ client: 'acme', tier: 'pro', durationMs: 7_200_000 });
});
