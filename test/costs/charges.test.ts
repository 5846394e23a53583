import { once } from 'node:events';
import { describe, expect, test } from 'vitest';
import { eventText } from '../../examples/team-gateway/provider.js';
import { eventually, freePort } from '../support/processes.js';
import { begin, CHAT, NOTHING, onBothStores, PROMPT, RESERVED, RULES } from './setup.js';

const TEXT = 'Hello from the stand-in.';
const RESPONSE = { model: 'large-1', max_output_tokens: 2000, input: PROMPT };
/** 300 × 3 + 600 × 0.3 + 100 × 3.75 + 50 × 15 */
const REPORTED = { tokens: 1050, budget: 2205 };
/** Responses has no count of cache writes. */
const REPORTED_BY_RESPONSES = { tokens: 1050, budget: 2130 };

async function joined(stream, textOf) {
  let text = '';
  for await (const event of await stream) text += textOf(event) ?? '';
  return text;
}

const CALLS = [
  [
    'Chat Completions',
    REPORTED,
    async ({ openai }) => (await openai.chat.completions.create(CHAT)).choices[0].message.content,
  ],
  // It would throw on a chunk with no choices.
  [
    'streamed Chat Completions',
    REPORTED,
    ({ openai }) =>
      joined(openai.chat.completions.create({ ...CHAT, stream: true }), (chunk) => chunk.choices[0].delta.content),
  ],
  ['Responses', REPORTED_BY_RESPONSES, async ({ openai }) => (await openai.responses.create(RESPONSE)).output_text],
  [
    'streamed Responses',
    REPORTED_BY_RESPONSES,
    ({ openai }) => joined(openai.responses.create({ ...RESPONSE, stream: true }), (event) => event.delta),
  ],
  [
    'Embeddings',
    { tokens: 1000, budget: 3000 },
    async ({ openai }) =>
      (await openai.embeddings.create({ model: 'large-1', input: PROMPT })).data[0].embedding[1] === 0.5 && TEXT,
  ],
  ['Messages', REPORTED, async ({ anthropic }) => (await anthropic.messages.create(CHAT)).content[0].text],
  ['streamed Messages', REPORTED, ({ anthropic }) => anthropic.messages.stream(CHAT).finalText()],
];

function suite(start) {
  test.each(CALLS)('%s is charged what it reports, plain or compressed', async (_, { tokens, budget }, call) => {
    const team = await start();
    for (const [i, encoding] of [undefined, 'gzip', 'deflate', 'br'].entries()) {
      team.provider.encoding = encoding;
      expect(await call(team)).toBe(TEXT);
      expect(await team.used(i + 1)).toEqual({ tokens: tokens * (i + 1), budget: budget * (i + 1) });
    }
  });

  test('money is rounded up to a millionth for each request', async () => {
    const team = await start();
    team.provider.usage = { input: 7, output: 0 };
    for (const model of ['small-1', 'SMALL-2']) await team.post({ ...CHAT, model });
    expect(await team.used(2)).toEqual({ tokens: 14, budget: 4 });
  });

  test.each([
    ['', 5],
    [', maxReserve: 400', 13],
  ])('of twenty parallel calls for 1,000 tokens at a limit of 5,500%s, %i are admitted', async (cap, admitted) => {
    const team = await start({ rules: `[{ name: tokens, cost: { tokens: total${cap} }, limits: 5500/h }]` });
    const held = [];
    const { answer } = team.provider;
    team.provider.answer = (...call) => held.push(call);
    team.provider.usage = { input: 10, output: 1000 };
    const calls = Array.from({ length: 20 }, () => team.post({ ...CHAT, max_tokens: 1000 }));
    await eventually(() => held.length + team.lines().length === 20);
    for (const call of held) answer(...call);
    expect((await Promise.all(calls)).filter(({ status }) => status === 200)).toHaveLength(admitted);
    expect(await team.used(20)).toEqual({ tokens: admitted * 1010 });
  });

  describe('a call that fails', () => {
    test.each([400, 429, 500])('with %i costs nothing', async (status) => {
      const team = await start();
      team.provider.answer = (response) => response.writeHead(status).end('{"error":{"message":"No."}}');
      await expect(team.openai.chat.completions.create(CHAT)).rejects.toThrow(`${status} No.`);
      expect(await team.used()).toEqual(NOTHING);
    });

    test('costs what it reports', async () => {
      const team = await start();
      team.provider.answer = (response, { pieces }) => response.writeHead(500).end(pieces[0]);
      await team.post();
      expect(await team.used()).toEqual(REPORTED);
    });

    test('before it reaches the provider costs nothing', async () => {
      const port = await freePort();
      const team = await start({ upstream: () => `http://127.0.0.1:${port}` });
      await expect(team.anthropic.messages.create(CHAT)).rejects.toThrow(
        '502 The upstream server could not be reached',
      );
      expect(await team.used()).toEqual(NOTHING);
    });
  });

  describe('the reservation stands', () => {
    test('if the usage is missing, negative or not a number', async () => {
      const team = await start();
      const usages = [
        ...[undefined, null, 7, {}, { prompt_tokens: 1 }, { prompt_tokens: 1, completion_tokens: -5 }],
        ...[
          { prompt_tokens: '1', completion_tokens: 1 },
          { input_tokens: 1, output_tokens: null },
        ],
        { input_tokens: 1, output_tokens: 1, cache_read_input_tokens: -9 },
      ];
      for (const usage of usages) {
        team.provider.answer = (response) => response.end(JSON.stringify({ usage }));
        await team.post();
      }
      const count = usages.length;
      expect(await team.used(count)).toEqual({ tokens: RESERVED.tokens * count, budget: RESERVED.budget * count });
    });

    test.each(['gzip', 'zstd'])('if the body is not the %s that can be read', async (encoding) => {
      const team = await start();
      team.provider.answer = (response, { pieces }) =>
        response.writeHead(200, { 'content-encoding': encoding }).end(pieces[0]);
      expect((await team.post()).body).toContain('"usage"');
      expect(await team.used()).toEqual(RESERVED);
    });

    test('if the client leaves before any answer', async () => {
      const team = await start();
      team.provider.answer = () => {};
      (await team.begin()).request.destroy();
      expect(await team.used()).toEqual(RESERVED);
    });
  });

  describe.each(['client', 'provider'])('a stream that the %s cuts short pays for what was seen', (side) => {
    test.each([
      ['/v1/chat/completions', CHAT, { tokens: 14, budget: 90 }],
      ['/v1/responses', RESPONSE, { tokens: 13, budget: 75 }],
      ['/v1/messages', CHAT, { tokens: 1002, budget: 1485 }],
    ])('at %s', async (path, body, expected) => {
      const team = await start();
      let upstream;
      team.provider.answer = (response, { type, pieces }) => {
        upstream = begin(response, type);
        upstream.write(pieces.slice(0, 3).join(''));
      };
      const call = await team.begin({ ...body, stream: true }, path);
      await once(
        (await call.response()).on('error', () => {}),
        'data',
      );
      (side === 'client' ? call.request : upstream).destroy();
      expect(await team.used()).toEqual(expected);
    });
  });

  test.each([
    ['text/event-stream', eventText({ choices: [{ delta: { content: 'é\n'.repeat(2000) } }] })],
    ['text/event-stream', eventText({ type: 'response.output_text.delta', delta: 'é\n'.repeat(2000) })],
    ['text/event-stream', eventText({ type: 'content_block_delta', delta: { partial_json: 'é\n'.repeat(2000) } })],
    ['application/json', JSON.stringify({ id: 'chat-1', choices: [{ message: { content: 'é\n'.repeat(2000) } }] })],
  ])('text that shows more than the reservation is charged (%#)', async (type, body) => {
    const team = await start();
    team.provider.answer = (response) => begin(response, type).end(body);
    await team.post({ ...CHAT, max_tokens: 5 });
    expect(await team.used()).toEqual({ tokens: 1010, budget: 15_030 });
  });

  test('a client that leaves after the usage has come pays that', async () => {
    const team = await start();
    team.provider.answer = (response, { type, pieces }) => begin(response, type).write(pieces.join(''));
    const call = await team.begin({ ...CHAT, stream: true });
    for await (const chunk of await call.response()) if (`${chunk}`.includes('[DONE]')) break;
    expect(await team.used()).toEqual(REPORTED);
  });

  test('requests, tokens, money and concurrency are charged all or nothing, by tier', async () => {
    const more = `
    overrides: [{ tier: pro, limits: 0.032/h }]
  - { name: requests, limits: 10/h }
  - { name: slots, limits: { algorithm: concurrency, limit: 1 } }
  - { name: trial, shadow: true, cost: { tokens: input }, limits: 5000/h }
  - { name: output, action: delay, maxWait: 1ms, cost: { tokens: output }, limits: 5000/h }`;
    const team = await start({ rules: RULES + more });
    expect([(await team.post()).status, (await team.post()).status]).toEqual([200, 429]);
    const expected = { ...REPORTED, requests: 1, slots: 0, trial: 1000, output: 50 };
    await expect.poll(() => team.used(2), { timeout: 20_000 }).toEqual(expected);
  });

  test.each([
    ['header:X-Cost', 200, { 'x-cost': '7' }, '', 7],
    ['header:X-Cost', 200, { 'x-cost': '0' }, '', 0],
    ['header:X-Cost', 500, { 'x-cost': '250.2' }, '', 251],
    ['header:X-Cost', 200, { 'x-cost': '-7' }, '', 100],
    ['header:X-Cost', 200, { 'x-cost': '' }, '', 100],
    ['header:X-Cost', 500, {}, '', 0],
    ['body:extensions.cost', 200, {}, '{"data":{"extensions":{"cost":1}},"extensions":{"cost":42},"cost":2}', 42],
    ['body:extensions.cost', 200, {}, '{"extensions":{"cost":"many"}}', 100],
    [
      'body:extensions.cost',
      200,
      { 'content-type': 'text/event-stream' },
      'data: {"extensions":{"cost":9}}\n\ndata: {}\n\n',
      9,
    ],
  ])('actual: %s with status %i, %j and %s costs %i', async (actual, status, headers, body, cost) => {
    const team = await start({ rules: `[{ name: api, cost: { reserve: 100, actual: "${actual}" }, limits: 5000/h }]` });
    team.provider.answer = (response) => response.writeHead(status, headers).end(body);
    expect((await team.post('any body', '/graphql')).body).toBe(body);
    expect(await team.used()).toEqual({ api: cost });
  });
}

onBothStores(suite);
