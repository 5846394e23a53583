import { once } from 'node:events';
import { buffer } from 'node:stream/consumers';
import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib';
import { expect, onTestFinished, test, vi } from 'vitest';
import { startService } from '../support/service.js';
import { headOf, MIB, open, send, startGateway, statusesIn } from './setup.js';

const JSON_TYPE = { 'content-type': 'application/json' };
const FORM = { 'content-type': 'application/x-www-form-urlencoded' };
const MULTIPART = { 'content-type': 'multipart/form-data; boundary=b' };
const ADA = '{"user":{"name":"ada"}}';
const PART = '--b\r\nContent-Disposition: form-data; name="user[name]"\r\n\r\nada\r\n';
const encoded = (encoding) => ({ ...JSON_TYPE, 'content-encoding': encoding });
const ruleWith = (keys = '') =>
  `rules: [{ name: login, match: { path: /login }, by: body:user.name, limits: 1/h, ${keys} }]`;

async function start(keys?) {
  const received = [];
  const handler = async (request, response) => response.end(`${received.push(await buffer(request))}`);
  const gateway = await startGateway({ rules: ruleWith(keys), handler });
  const post = async (body, headers = JSON_TYPE, path = '/login') =>
    (await gateway.send(path, { method: 'POST', headers, body })).status;
  return { ...gateway, received, post };
}

test.each([
  ['JSON', ADA, JSON_TYPE],
  ['another case, with escapes and a mark', '\ufeff { "User": {"n\\u0061me": " ADA "} }', JSON_TYPE],
  ['a repeated key', '{"user":{"name":"x","name":"ada","name":"y"}}', JSON_TYPE],
  ['a list', '[{"user":{"name":["x","ada"]}}]', JSON_TYPE],
  ['JSON called a form', ADA, FORM],
  ['JSON with no type', ADA, {}],
  ['a form', `${'a&'.repeat(998)}user%5Bname%5D=x&user.name=%61da`, FORM],
  ['multipart', `${PART.repeat(1000)}--b--\r\n`, MULTIPART],
  ['gzip', gzipSync(ADA), encoded('GZIP')],
  ['deflate', deflateSync(ADA), encoded('deflate')],
  ['brotli', brotliCompressSync(ADA), encoded('br')],
  ['chunks', ADA.padStart(MIB), { ...JSON_TYPE, 'transfer-encoding': 'chunked' }],
])('counts the account in %s, and forwards the body as it came', async (_, body, headers) => {
  const { post, received } = await start();
  expect([await post(body, headers), await post(ADA), await post('{"user":{"name":"bob"}}')]).toEqual([200, 429, 200]);
  expect(received[0].equals(Buffer.from(body))).toBe(true);
});

const UNREADABLE = [
  ['too large', ADA.padStart(MIB + 1), JSON_TYPE, 413],
  ['too large, in chunks', ADA.padStart(3 * MIB), { ...JSON_TYPE, 'transfer-encoding': 'chunked' }, 413],
  ['too large once inflated', gzipSync(ADA.padStart(MIB + 1)), encoded('gzip'), 413],
  ['a form of 1,001 fields', 'a&'.repeat(1000), FORM, 413],
  ['in 1,001 parts', `${PART.repeat(1001)}--b--\r\n`, MULTIPART, 413],
  ['followed by rubbish', `${ADA}x`, FORM, 400],
  ['broken gzip', gzipSync(ADA).subarray(0, -4), encoded('gzip'), 400],
  ['broken multipart', '--b\r\nada', MULTIPART, 400],
  ['in an unknown encoding', ADA, encoded('zstd'), 415],
  ['in UTF-7', '{"user":{"name":"+AGE-da"}}', { 'content-type': 'application/json; charset=utf-7' }, 415],
  ['XML', '<user><name>ada</name></user>', { 'content-type': 'text/xml' }, 415],
];

test.each(UNREADABLE)('rejects a body that is %s', async (_, body, headers, status) => {
  const { post, received } = await start();
  expect([await post(body, headers), received.length]).toEqual([status, 0]);
});

test('passes such bodies whole where no rule reads them, or the rule cannot refuse', async () => {
  const { post, received } = await start('shadow: true');
  for (const path of ['/login', '/other']) {
    for (const [, body, headers] of UNREADABLE) {
      expect([await post(body, headers, path), received.at(-1).equals(Buffer.from(body))]).toEqual([200, true]);
    }
  }
});

test('counts by address where the field or the body is missing', async () => {
  const { post } = await start();
  const chunked = { ...JSON_TYPE, 'transfer-encoding': 'chunked' };
  const statuses = [await post('', chunked), await post('{"user":{"name":{"$ne":1}}}'), await post(undefined, {})];
  expect(statuses).toEqual([200, 429, 429]);
});

test('maxBodyBytes moves the bound, and the connection outlives a 413', async () => {
  const { raw } = await start('maxBodyBytes: 23');
  const request = (body, ...more) => headOf('POST /login', body.length, ...more) + body;
  expect(statusesIn(await raw(request(`${ADA} `) + request(ADA, 'Connection: close')))).toEqual([413, 200]);
});

test('large bodies share a bound, which small ones are outside and which a departure frees', async () => {
  const { url, post } = await start(`maxBodyBytes: ${128 * MIB}`);
  const upload = () => open(url, '/login', { method: 'POST', headers: JSON_TYPE });
  const uploads = [upload(), upload(), upload()];
  const part = Buffer.alloc(86 * MIB);
  for (const each of uploads) each.write(part);
  const [{ statusCode }] = await Promise.any(uploads.map((each) => once(each, 'response')));
  expect([statusCode, await post(ADA)]).toEqual([503, 200]);
  for (const each of uploads) each.destroy();
  const again = upload();
  const [response] = await once(again.end(`{"username":"bob","photo":"${'a'.repeat(100 * MIB)}"}`), 'response');
  expect(response.statusCode).toBe(200);
});

test('a body has a minute to arrive', async () => {
  const { url } = await start();
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => vi.useRealTimers());
  const request = open(url, '/login', { method: 'POST', headers: { expect: '100-continue', 'content-length': 9 } });
  await once(request, 'continue');
  vi.advanceTimersByTime(60_000);
  const [response] = await once(request, 'response');
  expect(response.statusCode).toBe(408);
});

test('asks once for a body that is held back', async () => {
  const { url } = await start();
  let asked = 0;
  const headers = { ...JSON_TYPE, expect: '100-continue', 'content-length': ADA.length };
  const request = open(url, '/login', { method: 'POST', headers }).on('continue', () => asked++ || request.end(ADA));
  const [response] = await once(request, 'response');
  expect([response.statusCode, asked]).toEqual([200, 1]);
});

test('/v1/auth counts by a body that the proxy passes on, and warns if it passes none', async () => {
  const { url, warnings, check } = await startService(`service: { listen: 0 }\n${ruleWith()}`);
  const headers = { ...JSON_TYPE, 'x-forwarded-uri': '/login', 'x-forwarded-method': 'POST' };
  const ask = async (body?) => (await send(url('service'), '/v1/auth', { method: 'POST', headers, body })).status;
  expect([await ask(ADA), await ask(ADA), await ask('{'), warnings()]).toEqual([200, 429, 400, []]);
  expect((await check({ rule: 'login', key: 'Ada' })).allowed).toBe(false);
  expect([await ask(), await ask(), warnings()]).toEqual([200, 429, [expect.stringContaining('forwardBody')]]);
});
