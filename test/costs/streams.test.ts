import { once } from 'node:events';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { eventText } from '../../examples/team-gateway/provider.js';
import { JsonScanner } from '../../src/common/json-scanner.js';
import { Report } from '../../src/costs/report.js';
import { EventStream } from '../../src/server/gateway/event-stream.js';
import { watchBackPressure } from '../gateway/back-pressure.js';
import { MIB } from '../gateway/setup.js';
import { begin, CHAT, RESERVED, startTeam } from './setup.js';

const STREAMED = { ...CHAT, stream: true };
const USAGE = { prompt_tokens: 30, completion_tokens: 12 };
const USAGE_CHUNK = eventText({ choices: [], usage: USAGE });
const saying = (content, more = {}) => eventText({ choices: [{ delta: { content } }], ...more });
/** With a comment, a first chunk that has no choices, and text that looks like usage. */
const BEFORE = `: hello\n\n${eventText({ choices: [], usage: null })}${saying('héllo 👋')}${saying(`\n\n${USAGE_CHUNK}`)}`;
const AFTER = eventText('[DONE]');

const piecesOf = (text, cuts) =>
  [0, ...cuts.map((cut) => cut % (text.length + 1)).sort((a, b) => a - b)].map((from, i, all) =>
    text.slice(from, all[i + 1]),
  );

test.each([
  [
    '{"stream":true,"seed":12345678901234567890}',
    '{"stream_options":{"include_usage":true},"stream":true,"seed":12345678901234567890}',
  ],
  [
    '{"stream":true, "stream_options":{"a":1,"include_usage":false} }',
    '{"stream":true, "stream_options":{"a":1,"include_usage":true}}',
  ],
  ['{"stream_options":null,"stream":true}', '{"stream_options":{"include_usage":true},"stream":true}'],
  ['{ "stream":true, "stream_options": {"include_usage": true} }', undefined],
  ['{ "stream": false }', undefined],
])('the provider is asked for usage in %s', async (sent, asked) => {
  const team = await startTeam({ rules: '[{ name: tokens, cost: { tokens: total }, limits: 9000/h }]' });
  const { body } = await team.post(sent, undefined, { 'accept-encoding': 'zstd, gzip;q=0.5' });
  expect(team.provider.calls).toMatchObject([
    { body: asked ?? sent, headers: { 'accept-encoding': asked ? 'identity' : 'gzip;q=0.5' } },
  ]);
  expect(body.includes('"usage"')).toBe(asked === undefined);
});

test.each([undefined, { include_usage: true }])(
  'a stream may come a byte at a time (stream_options: %j)',
  async (options) => {
    const team = await startTeam();
    team.provider.answer = async (response) => {
      begin(response, 'text/event-stream; charset=utf-8');
      for (const byte of Buffer.from(BEFORE + USAGE_CHUNK + AFTER))
        await new Promise((done) => response.write(Buffer.of(byte), done));
      response.end();
    };
    const { body } = await team.post({ ...STREAMED, stream_options: options });
    expect([body, (await team.used()).tokens]).toEqual([BEFORE + (options ? USAGE_CHUNK : '') + AFTER, 42]);
  },
);

test('only the usage chunk is taken out, however lines end and wherever the stream is cut', () => {
  const property = fc.property(
    fc.constantFrom('\n', '\r\n', '\r'),
    fc.array(fc.nat(), { maxLength: 60 }),
    (end, cuts) => {
      const report = new Report([]);
      const stream = new EventStream(report);
      const pieces = piecesOf((BEFORE + USAGE_CHUNK + AFTER).replaceAll('\n', end), cuts);
      expect(pieces.map((piece) => stream.filter(piece)).join('') + stream.end()).toBe(
        (BEFORE + AFTER).replaceAll('\n', end),
      );
      expect(report.usage).toEqual(USAGE);
    },
  );
  fc.assert(property, { seed: 15, numRuns: 300 });
});

test('a field is found in JSON as JSON.parse finds it, wherever that is cut', () => {
  const text = fc.constantFrom('a', 'a', 'b', 'b', 'b"', '\\', '"b":{', ',]}', '\u0001');
  const objectOf = (value) => fc.dictionary(text, value, { maxKeys: 3 });
  const around = (value) => fc.oneof(value, objectOf(value), fc.array(value, { maxLength: 2 }));
  const root = objectOf(fc.oneof(objectOf(around(around(fc.oneof(text, fc.nat())))), around(objectOf(text))));
  const property = fc.property(root, fc.nat(2), fc.array(fc.nat()), (object, indent, cuts) => {
    const text = JSON.stringify(object, null, indent);
    const found = [];
    const scanner = new JsonScanner({
      parents: ['a'],
      isWanted: (name) => name === 'b',
      onField: (_, json) => found.push(JSON.parse(json)),
    });
    for (const piece of piecesOf(text, cuts)) scanner.feed(piece);
    const expected = JSON.parse(text).a?.b;
    expect(found).toEqual(expected === undefined ? [] : [expected]);
  });
  fc.assert(property, { seed: 15, numRuns: 500 });
});

test.each([undefined, 'gzip'])('each event is passed on before the next is sent (encoding: %s)', async (encoding) => {
  const team = await startTeam();
  let upstream;
  team.provider.encoding = encoding;
  team.provider.answer = (response) => {
    upstream = begin(response, 'text/event-stream', encoding);
    response.flushHeaders();
  };
  const response = await (await team.begin(STREAMED)).response();
  for (const event of [saying('one'), saying('two')]) {
    upstream.write(event);
    expect(`${await once(response, 'data')}`).toBe(event);
  }
});

const running = (output) => saying('a', { usage: { ...USAGE, completion_tokens: output } });
const delta = (usage) => eventText({ type: 'message_delta', delta: {}, usage });
const START = eventText({ type: 'message_start', message: { usage: { input_tokens: 30, output_tokens: 1 } } });

test.each([
  ['a running total in each chunk', running(1) + running(2) + running(12) + AFTER, 42],
  ['no empty line at the end', USAGE_CHUNK.trimEnd(), 42],
  [
    'several totals in message_delta',
    START + delta({ output_tokens: 5 }) + delta({ output_tokens: 12, input_tokens: null }),
    42,
  ],
  ['cache counts only in message_delta', START + delta({ output_tokens: 2, cache_read_input_tokens: 10 }), 42],
  ['an error in place of message_delta', START + eventText({ type: 'error' }), 30],
  [
    'a response that failed',
    eventText({ type: 'response.failed', response: { usage: { input_tokens: 30, output_tokens: 12 } } }),
    42,
  ],
  ['an event too long to read', saying('a'.repeat(17 * MIB)) + USAGE_CHUNK, 42],
  [
    'events that are not what they should be',
    `data: null\n\ndata: {\n\ndata: {"choices":[null,7]}\n\n${delta(null)}`,
    RESERVED.tokens,
  ],
])('a stream with %s is charged rightly', async (_, stream, tokens) => {
  const team = await startTeam();
  team.provider.answer = (response) => begin(response, 'text/event-stream').end(stream);
  const { body } = await team.post(STREAMED, '/v1/messages');
  expect([body === stream, (await team.used()).tokens]).toEqual([true, tokens]);
});

test("a usage in the model's own JSON is not taken for the answer's, wherever the answer is cut", () => {
  const content = [{ type: 'tool_use', input: { usage: { input_tokens: 0, output_tokens: 0 } } }];
  const body = JSON.stringify({ content, usage: { input_tokens: 30, output_tokens: 12 } });
  const charge = { rule: { metering: { tokens: 'total' } }, cost: 1000 };
  for (let cut = 1; cut <= body.length; cut++) {
    const report = new Report([charge]);
    for (const piece of [body.slice(0, cut), body.slice(cut)]) report.readJson(piece);
    report.hasEnded = true;
    expect(report.billFor(undefined, {}).usage).toMatchObject({ input: 30, output: 12 });
  }
});

test('a running total is charged if the stream is cut', async () => {
  const team = await startTeam();
  team.provider.answer = (response) => begin(response, 'text/event-stream').write(running(1));
  const call = await team.begin(STREAMED);
  await once(
    (await call.response()).on('error', () => {}),
    'data',
  );
  call.request.destroy();
  expect(await team.used()).toEqual({ tokens: 31, budget: 105 });
});

test('a client that does not read holds the provider back, so that nothing piles up between them', async () => {
  const team = await startTeam();
  let upstream;
  team.provider.answer = (response) => {
    upstream = begin(response, 'text/event-stream');
  };
  const { downloadStopped } = watchBackPressure();
  const call = await team.begin(STREAMED);
  const events = saying('a'.repeat(1000)).repeat(1000);
  let megabytes = 0;
  const fill = () => {
    while (megabytes++ < 100 && upstream.write(events));
  };
  upstream.on('drain', fill);
  fill();
  await downloadStopped(upstream, await call.response());
  expect(megabytes).toBeLessThan(50);
});

test('the usage is found at the end of a 30 MiB answer', async () => {
  const team = await startTeam();
  team.provider.answer = (response) =>
    response.end(JSON.stringify({ data: 'A'.repeat(30 * MIB), usage: { prompt_tokens: 42 } }));
  await team.post({ model: 'large-1', input: 'a' }, '/v1/embeddings');
  expect((await team.used()).tokens).toBe(42);
});

test.each([
  '{"usage":USAGE,"content":[{"input":{"usage":FAKE}}]}',
  '{"usage":USAGE,"metadata":{"usage":FAKE}}',
  '{"usage":USAGE,"a\\"usage":FAKE}',
])('only the top level has the usage in %s', async (shape) => {
  const team = await startTeam();
  const body = shape.replace('USAGE', JSON.stringify(USAGE)).replace('FAKE', '{"input_tokens":1,"output_tokens":1}');
  team.provider.answer = (response) => response.end(body);
  await team.post();
  expect((await team.used()).tokens).toBe(42);
});
