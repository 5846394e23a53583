import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { buffer } from 'node:stream/consumers';
import { brotliCompressSync, gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { watchingFor } from '../../src/server/gateway/key-watch.js';
import { MIB, open, startApi, startGateway } from './setup.js';

const KEY = 'sk-sk-0123456789abcdefghijklmn';
const CODINGS = { identity: (text) => Buffer.from(text), gzip: gzipSync, br: brotliCompressSync };

/** Gives what passes when the body comes in two chunks, and how it ends. */
function watch(coding, body, cut) {
  const passed = [];
  return new Promise((resolve) => {
    const ending = (how) => () => resolve([how, Buffer.concat(passed)]);
    const sink = { write: (chunk) => passed.push(chunk) > 0, end: ending('ended'), on() {} };
    const watched = watchingFor([Buffer.from(KEY)], coding, sink, ending('stopped'));
    watched.write(body.subarray(0, cut));
    watched.write(body.subarray(cut));
    watched.end();
  });
}

test('wherever a body is cut, no byte of a key passes, and what only starts like one does', async () => {
  const [quoting, harmless] = [`a sk-${KEY} b`, `a ${KEY.slice(0, -1)} b sk-`].map((text) => Buffer.from(text));
  for (let cut = 1; cut < quoting.length; cut++) {
    const [how, passed] = await watch(undefined, quoting, cut);
    expect([how, `${passed}`]).toEqual(['stopped', cut <= 2 ? 'a '.slice(0, cut) : '']);
    for (const [coding, encode] of Object.entries(CODINGS)) {
      expect((await watch(coding, encode(quoting), cut))[0]).toBe('stopped');
      expect(await watch(coding, encode(harmless), cut)).toEqual(['ended', encode(harmless)]);
    }
  }
});

async function start(handler, rules = undefined) {
  const upstream = [{ url: (await startApi(handler)).url, headers: { authorization: `Bearer ${KEY}` } }];
  const gateway = await startGateway({ upstream, rules });
  const head = async () => (await once(open(gateway.url).end(), 'response'))[0];
  return { ...gateway, head };
}

test.each(Object.keys(CODINGS))('a success that quotes the key is cut off, and not kept: %s', async (coding) => {
  const gateway = await start(
    ({ headers }, response) =>
      response.setHeader('content-encoding', coding).end(CODINGS[coding](JSON.stringify(headers))),
    'rules: [{ name: api, limits: 1/min, action: stale }]',
  );
  await expect(gateway.send()).rejects.toMatchObject({ code: 'ECONNRESET' });
  expect(gateway.logs.at(-1)).toMatchObject({ msg: 'upstream failed', error: expect.stringContaining('cut off') });
  expect(await gateway.statuses(1)).toEqual([429]);
});

test.each(['identity', 'gzip'])('a long body passes whole, and a short one is kept: %s', async (coding) => {
  const bodies = [CODINGS[coding](randomBytes(8 * MIB)), CODINGS[coding]('sk-')];
  const sent = [...bodies];
  const gateway = await start(
    (_, response) => response.setHeader('content-encoding', coding).end(sent.shift()),
    'rules: [{ name: api, limits: 2/min, action: stale }]',
  );
  for (const body of [...bodies, bodies[1]]) expect(body.equals(await buffer(await gateway.head()))).toBe(true);
});

test('events are not held back, and a trailer that quotes the key is dropped', async () => {
  let upstream;
  const gateway = await start((_, response) => {
    upstream = response;
    response.write('data: 1\n\n');
  });
  const response = await gateway.head();
  expect(`${await once(response, 'data')}`).toBe('data: 1\n\n');
  upstream.addTrailers({ 'x-key': KEY, 'x-other': 'a' });
  upstream.end();
  await once(response, 'end');
  expect(response.trailers).toEqual({ 'x-other': 'a' });
});
