import { generateKeyPairSync } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as pause } from 'node:timers/promises';
import { SignJWT, UnsecuredJWT } from 'jose';
import { describe, expect, test } from 'vitest';
import { claimsReader } from '../../src/identity/claims.js';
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
  const url = await listen(async (_, response) => {
    issuer.fetches++;
    await issuer.delay?.();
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

test('a key set that takes 1.8 s is waited for', async () => {
  const issuer = Object.assign(await startIssuer(EC), { delay: () => pause(1800) });
  const { a } = await startGateways(issuer.setting);
  expect([await a.brief(await sign(EC)), issuer.fetches]).toEqual(['200 4/5', 1]);
});

test('1,200 tokens with an unknown key id, at a slow issuer, keep no valid token out', async () => {
  const issuer = await startIssuer(EC);
  const { a, time } = await startGateways(issuer.setting);
  const identify = (token) =>
    a.runtime.rules.clients.identify({
      address: '10.0.0.1',
      header: (name) => (name === 'x-api-key' ? token : undefined),
    });
  await a.call(await sign(EC));
  const valid = await Promise.all(Array.from({ length: 30 }, (_, i) => sign(EC, { sub: i })));
  const [made, rotated] = [await sign(hmac(SECRET)), await sign(RSA, { sub: 'rotated' })];
  const unknownKey =
    Buffer.from('{"alg":"ES256","kid":"none"}').toString('base64url') + made.slice(made.indexOf('.'), -4);
  let answer;
  const held = new Promise((resolve) => (answer = resolve));
  Object.assign(issuer, { delay: () => held, pairs: [EC, RSA] });
  time.now += 1000;
  const waiting = [...Array.from({ length: 1200 }, (_, i) => identify(unknownKey + (1000 + i))), identify(rotated)];
  expect((await Promise.all(valid.map(identify))).map(({ id }) => id)).toEqual(valid.map((_, i) => `${i}`));
  answer();
  expect([(await Promise.all(waiting)).flatMap(({ id }) => id ?? []), issuer.fetches]).toEqual([['rotated'], 2]);
});

test('1,500 tokens wait for a new key, and the next is turned away at once', async () => {
  const issuer = await startIssuer(EC);
  const { a, time } = await startGateways(issuer.setting);
  await a.call(await sign(EC));
  let answer;
  const held = new Promise((resolve) => (answer = resolve));
  issuer.delay = () => held;
  time.now += 1000;
  const head = Buffer.from('{"alg":"ES256","kid":"none"}').toString('base64url');
  const callers = Array.from({ length: 1501 }, (_, i) =>
    a.runtime.rules.clients.identify({ header: (name) => (name === 'x-api-key' ? `${head}.${i}.aaaa` : undefined) }),
  );
  await Promise.race(callers);
  answer();
  expect((await Promise.all(callers)).filter(({ isUnchecked }) => isUnchecked).length).toBe(1);
});

test('a reload that changes the claims, while the issuer is down, keeps its keys', async () => {
  const issuer = await startIssuer(EC);
  const { a } = await startGateways(issuer.setting);
  await a.call(await sign(EC));
  issuer.isDown = true;
  await a.reload(issuer.setting.replace('tier: plan', 'tier: aud'));
  expect(await a.brief(await sign(EC))).toBe('200 0/2');
});

test("Cognito's access tokens get in by their client_id, and each reason for a refusal is logged once", async () => {
  const { a } = await startGateways((await startIssuer(EC)).setting.replace('tier: plan', 'tier: "cognito:groups"'));
  const cognito = { aud: undefined, client_id: 'api', 'cognito:groups': ['eu-west-1_x_Google', 'Pro'] };
  expect(await a.brief(await sign(EC, cognito))).toBe('200 4/5');
  const changes = [
    { client_id: 'other' },
    { client_id: undefined },
    { aud: 'web' },
    { iss: 'x' },
    { exp: 1 },
    { exp: 2 },
    { sub: undefined },
  ];
  for (const change of changes) expect(await a.brief(await sign(EC, { ...cognito, ...change }))).toBe('401');
  await a.call(await sign(OTHER_EC, { iss: 'written by a stranger' }));
  expect(a.logs.filter(({ msg }) => msg === 'token refused').map(({ reason }) => reason)).toEqual([
    'its client_id is "other"',
    'it has no aud or client_id claim',
    'its aud is "web"',
    'its iss is "x"',
    'it has expired',
    'it has no sub claim to give its id',
    'no key fits its signature',
  ]);
});

test('audience: false takes a token for any application', async () => {
  const { a } = await startGateways((await startIssuer(EC)).setting.replace('audience: api', 'audience: false'));
  expect(await a.brief(await sign(EC, { aud: 'web' }))).toBe('200 4/5');
});

describe('a claim', () => {
  const reader = (claims, warn = undefined) =>
    claimsReader({ id: 'sub', ...claims }, { tier: ['gold', 'pro'], region: [] }, warn);

  test.each([
    ['realm_access.roles', { realm_access: { roles: ['offline_access', 'pro', 'gold'] } }, 'gold'],
    ['roles', { roles: ['reader', 'writer'] }, 'reader'],
    ['roles.1', { roles: ['reader', 'writer'] }, 'writer'],
    ['scope', { scope: 'openid pro email' }, 'pro'],
    ['plan', { plan: 'Small team' }, 'Small team'],
    ['https://a.test/meta.plan', { 'https://a.test/meta': { plan: 'pro' } }, 'pro'],
    ['resource_access.my.api.roles', { resource_access: { 'my.api': { roles: ['pro'] } } }, 'pro'],
    ['custom:meta.plan', { 'custom:meta': '{"plan":"pro"}' }, 'pro'],
    ['urn:zitadel:iam:org:project:roles', { 'urn:zitadel:iam:org:project:roles': { pro: { 1: 'a.test' } } }, 'pro'],
    ['orgs.plan', { orgs: [{ plan: 'free' }, { plan: 'pro' }] }, 'pro'],
    ['paid', { paid: true }, 'true'],
  ])('at %s in %j gives the tier %s', (tier, payload, expected) => {
    expect(reader({ tier })({ sub: 'a', ...payload }).tier).toBe(expected);
  });

  test('with several values gives no id', () => {
    expect([['a'], ['a', 'b']].map((sub) => reader({})({ sub }))).toMatchObject([
      { id: 'a' },
      expect.stringContaining('as in sub.0'),
    ]);
  });

  test('that no token has is reported once', () => {
    const warnings = [];
    const ownerIn = reader({ tier: 'plan', region: 'zone' }, (warning) => warnings.push(warning));
    for (const payload of [{ sub: 'a', Plan: 'pro', zone: 'EU' }, { sub: 'b' }]) ownerIn(payload);
    expect(warnings).toEqual([
      'No token so far has the claim plan, which clients.jwt.claims names. The first has: sub, Plan, zone.',
    ]);
  });
});
