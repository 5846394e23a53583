import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { send } from '../gateway/setup.js';
import { eventually } from '../support/processes.js';
import { CHAT, NOTHING, PROMPT, RULES, startTeam } from './setup.js';

const TOKENS = '[{ name: tokens, cost: { tokens: total }, limits: 1000000/h }]';
const COMPLETIONS = '/v1/chat/completions';

/** The provider reports nothing, so the reservation stands. */
async function reserved(body, path = COMPLETIONS, headers = {}) {
  const team = await startTeam({ rules: TOKENS });
  team.provider.answer = (response) => response.end('{}');
  const { status } = await team.post(body, path, headers);
  return status === 200 ? (await team.used()).tokens : `status ${status}`;
}

describe('a request reserves', () => {
  test.each([
    ['{}', 1000],
    ['{"max_tokens":null,"max_completion_tokens":20}', 20],
    ['{"max_tokens":20,"max_completion_tokens":3000}', 3000],
    ['{"max_tokens":3000,"max_completion_tokens":20}', 3000],
    ['{"max_tokens":3000,"max_tokens":20}', 3000],
    ['{"max_tokens":20,"max_tokens":null}', 1000],
    ['{"max_tokens":20,"MAX_TOKENS":3000}', 3000],
    ['{"max_tokens":20,"max_toKenſ":3000}', 3000],
    ['{"MAX_TOKENS":20}', 1000],
    ['{"max\\u005ftokens":3e3}', 3000],
    ['{"max_tokens":"3000"}', 3000],
    ['{"max_tokens":2999.5}', 3000],
    ['{"max_tokens":-1}', 1000],
    ['{"max_tokens":0}', 1000],
    ['{"max_output_tokens":20}', 1000],
    ['{"metadata":{"max_tokens":20}}', 1000],
    ['{"n":3}', 3000],
    ['{"max_tokens":20,"n":"4","n":1}', 80],
    ['{"max_tokens":20,"n":0}', 20],
    ['{"max_tokens":20,"n":2,"best_of":5,"prompt":["",""]}', 200],
    ['{"max_tokens":20,"prompt":["","",""],"prompt":""}', 60],
    ['{"max_tokens":20,"Prompt":["","",""]}', 60],
    ['[{"max_tokens":3000}]', 'status 400'],
    ['\ufeff {"max_tokens":3000}', 3000],
    ['{"max_tokens":1e999,"n":1e999}', 1_000_000],
    ['{"max_tokens":"3_000"}', 'status 400'],
    ['{"max_tokens":[3000]}', 'status 400'],
    ['{"max_tokens":3000,"temperature":NaN}', 'status 400'],
    ['{"model":"small-1","model":"large-1"}', 'status 400'],
  ])('for %s, %s', async (body, expected) => expect(await reserved(body)).toBe(expected));

  test.each([
    ['/v1/responses', 1000],
    ['/v1/messages', 20],
    ['/openai/deployments/a/chat/completions?next=/embeddings', 20],
    ['/v1/chat/completions#/embeddings', 20],
    ['/ask', 20],
    ['/v1/embeddings', 1],
    ['/v1/messages/count_tokens', 0],
  ])('at %s, for max_tokens: 20, %i', async (path, expected) =>
    expect(await reserved({ max_tokens: 20 }, path)).toBe(expected),
  );

  test.each([
    '/v1/chat/completions;a',
    '/v1/chat/completions/.',
    '/v1/chat/completions;/count_tokens',
    `/v1/chat/completions;${'/..%2fa\\b;c/.'.repeat(4)}/../v1/messages/count_tokens`.replace(';', '%2f..;'),
  ])('nothing at %s, which servers read differently, since it is refused', async (path) =>
    expect(await reserved({ n_predict: 1 }, path)).toBe('status 400'),
  );

  test('nothing for JSON in UTF-16 that is called a form, since it is refused', async () => {
    const body = Buffer.from('{"max_tokens":3000}', 'utf16le').swap16();
    expect(await reserved(body, COMPLETIONS, { 'content-type': 'application/x-www-form-urlencoded' })).toBe(
      'status 400',
    );
  });

  test('all that it asks for if its answer is fetched later, whatever maxReserve says', async () => {
    const team = await startTeam({ rules: TOKENS.replace('total', 'total, maxReserve: 400') });
    team.provider.answer = (response) => response.end('{"status":"queued","usage":null}');
    const messageFor = async (...call) => JSON.parse((await team.post(...call)).body).error?.message;
    expect(await messageFor({ background: true, max_output_tokens: 32_000 }, '/v1/responses')).toBe(undefined);
    expect(await messageFor({ background: true }, '/v1/responses')).toContain('Set max_output_tokens');
    expect(await messageFor({ max_tokens: 1, requests: [{ params: CHAT }] }, '/v1/messages/batches')).toContain(
      'batch',
    );
    expect([await team.used(3), team.provider.calls.length]).toEqual([{ tokens: 32_000 }, 1]);
    await team.post({ background: false, max_output_tokens: 32_000 }, '/v1/responses');
    expect(await team.used(4)).toEqual({ tokens: 32_400 });
  });

  test('the same if it is compressed, or not called JSON', async () => {
    expect(await reserved(gzipSync(JSON.stringify(CHAT)), COMPLETIONS, { 'content-encoding': 'gzip' })).toBe(2010);
    expect(await reserved(CHAT, COMPLETIONS, { 'content-type': 'text/plain' })).toBe(2010);
  });

  test('a quarter of its text, and a guess for each image and file', async () => {
    const data = 'A'.repeat(5_000_000);
    const content = [
      { type: 'text', text: PROMPT },
      { type: 'image_url', image_url: { url: `data:image/png;base64,${data}` } },
      { type: 'image', source: { type: 'base64', media_type: 'image/png', data } },
      { type: 'input_file', filename: 'a.pdf', file_data: data },
      { type: 'tool_result', tool_use_id: 'call-1', content: [{ type: 'text', text: PROMPT }] },
    ];
    expect(await reserved({ max_tokens: 5, system: PROMPT, messages: [{ role: 'user', content }] })).toBe(
      35 + 2 * 8000 + 200_000,
    );
    expect(await reserved({ input: [[1, 2, 3], [4]] }, '/v1/embeddings')).toBe(4);
    expect(await reserved(`{"input":${'['.repeat(9999)}"${PROMPT}"${']'.repeat(9999)}}`, '/v1/embeddings')).toBe(10);
  });

  test('nothing if it has no body, but a WebSocket is refused', async () => {
    const team = await startTeam();
    const headers = { authorization: 'Bearer ada-key' };
    const listing = await send(team.url(), '/v1/models', { headers });
    const socket = await send(team.url(), '/v1/realtime', {
      headers: { ...headers, connection: 'upgrade', upgrade: 'websocket' },
    });
    expect([listing.status, socket.status, await team.used(2)]).toEqual([200, 426, NOTHING]);
  });
});

describe('is refused, with the remedy', () => {
  const SMALL = '[{ name: tokens, cost: { tokens: total }, limits: 900/min, message: Slow down. }]';

  test('text that can never fit', async () => {
    const body = { ...CHAT, max_tokens: 1, messages: [{ content: PROMPT.repeat(100) }] };
    const message =
      'This request needs 1000 tokens for about 1000 tokens of text, which can never fit the limit of 900 tokens per 1m';
    const { openai } = await startTeam({ rules: SMALL });
    const error = await openai.chat.completions.create(body).catch((thrown) => thrown);
    expect([error.status, error.headers.get('x-should-retry')]).toEqual([429, 'false']);
    expect(error.message).toContain(message);
  });

  test('a model with no price, unless the rule is a shadow', async () => {
    const body = { ...CHAT, model: 'huge-1' };
    const team = await startTeam();
    await expect(team.anthropic.messages.create(body)).rejects.toThrow('400 The model "huge-1" has no price.');
    expect([team.provider.calls, await team.used()]).toEqual([[], NOTHING]);
    expect((await (await startTeam({ rules: `${RULES}\n    shadow: true` })).post(body)).status).toBe(200);
  });

  test('a body of over 50 MiB', async () => {
    const { post } = await startTeam();
    const { status, body } = await post('{', COMPLETIONS, { 'content-length': 50 * 1024 * 1024 + 1 });
    expect([status, JSON.parse(body).error.type]).toEqual([413, 'request_too_large']);
  });
});

test('bodies are bounded by what they take once they are inflated and parsed', async () => {
  const team = await startTeam({ rules: TOKENS });
  expect((await team.post(`{"input":[${'{},'.repeat(1_000_000)}0]}`)).status).toBe(413);
  const held = [];
  team.provider.answer = (response) => held.push(response);
  // Each counts as 38 MB, and as twice that until it is passed on. One client may hold 80% of 256 MiB.
  const small = gzipSync(JSON.stringify({ data: ' '.repeat(38_000_000) }));
  const calls = [];
  for (let i = 1; i <= 6; i++) {
    calls.push(team.post(small, COMPLETIONS, { 'content-encoding': 'gzip' }));
    await eventually(() => held.length + team.lines().length === 1 + i);
  }
  for (const response of held) response.end();
  expect((await Promise.all(calls)).map(({ status }) => status)).toEqual([200, 200, 200, 200, 503, 503]);
});

describe("the provider's key", () => {
  test("replaces the client's, and each upstream has its own", async () => {
    const team = await startTeam({
      upstream: (url) =>
        `[{ match: { path: /v1/messages }, url: "${url}", headers: { X-API-Key: one } }, { url: "${url}", headers: { authorization: Bearer two } }]`,
    });
    await team.anthropic.messages.create(CHAT, { headers: { authorization: 'Bearer ada-key' } });
    await team.openai.chat.completions.create(CHAT, { headers: { 'x-api-key': 'ada-key' } });
    const keys = team.provider.calls.map(({ headers }) => [headers['x-api-key'], headers.authorization]);
    expect(keys).toEqual([
      ['one', undefined],
      [undefined, 'Bearer two'],
    ]);
  });

  test('is in no answer, log or page, even if the provider quotes it', async () => {
    const team = await startTeam({ settings: 'admin: { listen: 0 }' });
    team.provider.answer = (response) => response.writeHead(401).end(`Bad key: ${response.req.headers.authorization}`);
    const answers = [
      await team.post(),
      await send(team.url(), '/', { method: 'TRACE', headers: { 'x-api-key': 'ada-key' } }),
    ];
    for (const path of ['/api/dashboard', '/metrics']) answers.push(await send(team.url('admin'), path));
    expect(answers.map(({ status }) => status)).toEqual([401, 501, 200, 200]);
    expect(JSON.stringify([answers.map(({ body }) => body), team.logs])).not.toContain('provider-secret');
  });

  describe.each(['Authorization: Bearer provider-secret', 'X-Auth-Token: provider-secret'])('set as %s', (header) => {
    const start = () => startTeam({ upstream: (url) => `{ url: "${url}", headers: { ${header} } }` });

    test('is taken out of any error and any header', async () => {
      const team = await start();
      const quote = 'The key provider-secret is suspended.';
      for (const [status, headers, body] of [
        [401, {}, 'The key provider-se*** is wrong.'],
        [403, {}, quote],
        [400, { 'content-encoding': 'gzip' }, gzipSync(quote)],
        [500, { 'content-encoding': 'zstd' }, 'provider-se'],
        [500, {}, ' '.repeat(2_000_000) + quote],
      ]) {
        team.provider.answer = (response) =>
          response.writeHead(status, headers).write(body.slice(0, 12), () => response.end(body.slice(12)));
        const answer = await team.post();
        expect([answer.status, JSON.parse(answer.body).error.message]).toEqual([
          status,
          expect.stringContaining("the gateway's key"),
        ]);
      }
      team.provider.answer = (response) => response.writeHead(307, quote, { location: '/?key=provider-secret' }).end();
      const { status, headers } = await team.post();
      expect([status, headers.location]).toEqual([307, undefined]);
    });

    test('leaves other errors as they are, with the cost that they report', async () => {
      const team = await start();
      const body = '{"error":{"message":"Slow down."},"usage":{"prompt_tokens":7,"completion_tokens":0}}';
      team.provider.answer = (response) => response.writeHead(429, { 'retry-after': 3 }).end(body);
      expect(await team.post()).toMatchObject({ status: 429, headers: { 'retry-after': '3' }, body });
      expect(await team.used()).toEqual({ tokens: 7, budget: 21 });
    });
  });
});

describe.each([
  ['OpenAI', ({ openai }) => openai.chat.completions.create(CHAT, { maxRetries: 1 })],
  ['Anthropic', ({ anthropic }) => anthropic.messages.create(CHAT, { maxRetries: 1 })],
])("with errors: llm, %s's SDK", (_, call) => {
  test('waits out a short refusal', async () => {
    const clock = { now: 0 };
    const team = await startTeam({ clock, rules: '[{ name: api, limits: { capacity: 1, refill: 10/s } }]' });
    await call(team);
    team.runtime.onOutcome((_charge, outcome) => {
      if (outcome === 'refused') clock.now += 100;
    });
    await call(team);
    await team.used(3);
    expect(team.lines().map(({ status }) => status)).toEqual([200, 429, 200]);
  });

  test('shows a long one at once, in money', async () => {
    const team = await startTeam({
      rules: `${RULES.replace(/{ algorithm.*/, '{ algorithm: fixed-window, limit: 0.031, window: 1d }')}\n  - { name: api, limits: 60/min }`,
    });
    await call(team);
    const error = await call(team).catch((thrown) => thrown);
    expect(error.message).toContain(
      '429 Over the limit of 0.031 per 1d (fixed window) for client ada: this call needs 0.03003, with 0.028795 left. It renews on 2026-01-06 at 00:00 UTC.',
    );
    expect(Object.fromEntries(error.headers)).toMatchObject({
      'x-should-retry': 'false',
      'x-ratelimit-limit': '31000',
      'x-ratelimit-limit-requests': '60',
      'x-ratelimit-remaining-requests': '59',
      'x-ratelimit-limit-tokens': '1000000',
      'x-ratelimit-remaining-tokens': '998950',
      'x-ratelimit-reset-tokens': '3600s',
    });
  });
});
