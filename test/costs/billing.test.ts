// The charge is what the provider bills. Money is in millionths.
import { once } from 'node:events';
import { describe, expect, test } from 'vitest';
import { eventText } from '../../examples/team-gateway/provider.js';
import { START } from '../gateway/setup.js';
import { eventually } from '../support/processes.js';
import { begin, CHAT, NOTHING, PROMPT, RESERVED, startTeam, WITH_FILE } from './setup.js';
import { BILLED, PRICED } from './usages.js';

const STREAM = 'text/event-stream';
const saying = (content, finish = null) => eventText({ choices: [{ delta: { content }, finish_reason: finish }] });
const STARTED = eventText({ type: 'message_start', message: { usage: { input_tokens: 30, output_tokens: 1 } } });
const LARGE = { ...CHAT, max_tokens: 32_000, stream: true };
const SEARCHING = { ...LARGE, tools: [{ type: 'web_search_20250305' }] };
const SEARCHED = eventText({ type: 'content_block_start', content_block: { type: 'server_tool_use' } });
const ASIDE = eventText({ model: 'large-1', choices: [{ delta: { content: PROMPT }, finish_reason: null }] });

/** The provider has sent `first`, and the client has read it. */
async function underWay(team, first, body = LARGE, path = undefined) {
  let upstream;
  team.provider.answer = (response) => {
    upstream = response;
    begin(response, STREAM).write(first);
  };
  const { request, response } = await team.begin(body, path);
  await once((await response()).on('error', () => {}).resume(), 'data');
  return { upstream, leave: () => request.destroy() };
}

/** The gateway has seen the client go. */
const hasLeft = (team) => eventually(async () => (await team.used(0)).slots === 0);
const WITH_SLOTS = `${PRICED}\n  - { name: slots, limits: { algorithm: concurrency, limit: 1 } }`;

describe.each(BILLED)('%s', (_, answer, expected) => {
  const { usage, ...rest } = answer;
  const events = usage.prompt_tokens
    ? [
        { ...rest, choices: [{ delta: { content: 'Hi' }, finish_reason: 'stop' }] },
        { ...rest, choices: [], usage },
      ]
    : usage.input_tokens_details
      ? [
          { type: 'response.created', response: { service_tier: 'auto' } },
          { type: 'response.completed', response: answer },
        ]
      : [
          { type: 'message_start', message: { ...rest, usage: { input_tokens: 1 } } },
          { type: 'message_delta', delta: { stop_reason: 'end_turn' }, usage },
        ];

  test('is charged in a whole answer and in a stream', async () => {
    const team = await startTeam({ rules: PRICED });
    team.provider.answer = (response) => response.end(JSON.stringify(answer));
    await team.post();
    expect(await team.used()).toEqual(expected);
    team.provider.answer = (response) => begin(response, STREAM).end(events.map(eventText).join(''));
    await team.post(LARGE);
    expect(await team.used(2)).toEqual({ tokens: 2 * expected.tokens, budget: 2 * expected.budget });
  });
});

test("each of OpenAI's searches is found in the output, whole or streamed", async () => {
  const team = await startTeam({ rules: PRICED });
  const output = [{ type: 'web_search_call' }, { type: 'message' }, { type: 'web_search_call' }];
  const whole = { output, usage: { input_tokens: 100, output_tokens: 0 } };
  team.provider.answer = (response) => response.end(JSON.stringify(whole));
  await team.post();
  const closing = eventText({ type: 'response.completed', response: whole });
  team.provider.answer = (response) => begin(response, STREAM).end(closing);
  await team.post(LARGE);
  expect(await team.used(2)).toEqual({ tokens: 200, budget: 2 * 20_300 });
});

test("Groq's usage is found under its own name", async () => {
  const team = await startTeam({ rules: PRICED });
  const usage = { prompt_tokens: 40, completion_tokens: 12 };
  team.provider.answer = (response) => begin(response, STREAM).end(eventText({ choices: [{}], x_groq: { usage } }));
  await team.post(LARGE);
  expect(await team.used()).toEqual({ tokens: 52, budget: 300 });
});

describe('the model that answered sets the price', () => {
  const SMALL = { ...CHAT, model: 'small-1' };
  test.each([
    ["by Azure's path", SMALL, '/openai/deployments/prod/chat/completions'],
    ["by Azure's path alone", { ...CHAT, model: undefined }, '/openai/deployments/huge-1/chat/completions'],
    ["among OpenRouter's models", { ...SMALL, models: ['huge-1'] }, undefined],
    ["among Anthropic's fallbacks", { ...SMALL, fallbacks: [{ model: 'huge-1' }] }, '/v1/messages'],
    ['among those that Anthropic chooses', { ...SMALL, fallbacks: 'default' }, '/v1/messages'],
  ])('%s, and the dearest is reserved', async (_, body, path) => {
    const team = await startTeam({ rules: PRICED });
    const held = [];
    team.provider.answer = (response) => held.push(response);
    await team.begin(body, path);
    expect(await team.used(0)).toEqual({ tokens: 2010, budget: 150_150 });
    held[0].end(JSON.stringify({ model: 'huge-1', usage: { prompt_tokens: 100, completion_tokens: 10 } }));
    expect(await team.used()).toEqual({ tokens: 110, budget: 2250 });
  });

  test.each([
    ['exact', 'exact-2027-01-15', 110],
    ['exact', 'exact-20270115', 110],
    ['alias-latest', 'alias-2701', 220],
    ['exact', 'exact-2026-05-13', 330],
    ['exact', 'other', 990],
  ])('%s that answers as %s costs %i', async (model, answered, budget) => {
    const each = Object.entries({ exact: 1, 'alias-latest': 2, 'exact-2026-05-13': 3, '*': 9 });
    const prices = Object.fromEntries(each.map(([name, price]) => [name, { input: price, output: price }]));
    const team = await startTeam({ rules: JSON.stringify([{ name: 'budget', cost: { prices }, limits: '1/d' }]) });
    const usage = { prompt_tokens: 100, completion_tokens: 10 };
    team.provider.answer = (response) => response.end(JSON.stringify({ model: answered, usage }));
    await team.post({ ...CHAT, model });
    expect(await team.used()).toEqual({ budget });
  });
});

describe('a failure after status 200', () => {
  const error = { type: 'overloaded_error', message: 'Overloaded' };
  test.each([
    ['an error event', eventText({ type: 'error', error }), NOTHING],
    ['a chunk with an error', eventText({ error }) + eventText('[DONE]'), NOTHING],
    ['a response that failed', eventText({ type: 'response.failed', response: { error, usage: null } }), NOTHING],
    [
      'an error after the input was reported',
      STARTED + eventText({ type: 'error', error }),
      { tokens: 30, budget: 90 },
    ],
    ['an error after some text', saying(PROMPT) + eventText({ error }), { tokens: 20, budget: 180 }],
  ])('with %s costs what was reported or seen', async (_, stream, expected) => {
    const team = await startTeam();
    team.provider.answer = (response) => begin(response, STREAM).end(stream);
    expect((await team.post(LARGE)).body).toBe(stream);
    expect(await team.used()).toEqual(expected);
  });

  test('with only an error for a body costs nothing', async () => {
    const team = await startTeam();
    team.provider.answer = (response) => response.end(JSON.stringify({ error }));
    await team.post();
    expect(await team.used()).toEqual(NOTHING);
  });
});

describe('a client that leaves', () => {
  const closing = (usage) => eventText({ type: 'response.completed', response: { usage } });
  test.each([
    [
      'at finish_reason, with a large file,',
      { ...WITH_FILE, stream: true },
      saying('Yes.', 'stop'),
      eventText({ choices: [], usage: { prompt_tokens: 150_000, completion_tokens: 2 } }),
      { tokens: 150_002, budget: 450_030 },
    ],
    [
      'at its finished tool call',
      LARGE,
      eventText({ type: 'response.output_item.done', item: { type: 'function_call' } }),
      closing({ input_tokens: 100, output_tokens: 50 }),
      { tokens: 150, budget: 1050 },
    ],
  ])('%s pays the usage that follows, and frees its slot at once', async (_, body, first, last, expected) => {
    const team = await startTeam({ rules: WITH_SLOTS });
    const { upstream, leave } = await underWay(team, first, body);
    leave();
    await hasLeft(team);
    upstream.write(last);
    expect(await team.used()).toEqual({ ...expected, slots: 0 });
  });

  test.each([undefined, 'gzip'])('before a whole answer pays its usage, if that comes soon (%s)', async (encoding) => {
    const team = await startTeam({ rules: WITH_SLOTS });
    const { answer } = team.provider;
    const held = [];
    Object.assign(team.provider, { encoding, answer: (...call) => held.push(call) });
    (await team.begin()).request.destroy();
    await hasLeft(team);
    answer(...held[0]);
    expect(await team.used()).toEqual({ tokens: 1050, budget: 2205, slots: 0 });
  });

  test('before a failure pays nothing', async () => {
    const team = await startTeam({ rules: WITH_SLOTS });
    const held = [];
    team.provider.answer = (response) => held.push(response);
    (await team.begin()).request.destroy();
    await hasLeft(team);
    held[0].writeHead(529).end();
    expect(await team.used()).toEqual({ ...NOTHING, slots: 0 });
  });
});

describe('a stream that is cut after 20 tokens and 2 s', () => {
  const CUTS = {
    client: (_, { leave }) => leave(),
    provider: (_, { upstream }) => upstream.destroy(),
    'provider, cleanly,': (_, { upstream }) => upstream.end(),
    deploy: (team) => team.runtime.stop({ delayMs: 0, timeoutMs: 0 }),
  };
  test.each(Object.keys(CUTS))('by the %s pays for its input, them and 200 more', async (side) => {
    const clock = { now: START };
    const team = await startTeam({ clock });
    const call = await underWay(team, saying(PROMPT + PROMPT));
    const closed = once(call.upstream, 'close');
    clock.now += 2000;
    await CUTS[side](team, call);
    await Promise.all([closed, eventually(() => team.lines().length === 1)]);
    expect(team.lines()[0]).toMatchObject({ ending: 'cut', costs: { tokens: 230, budget: 3330 } });
  });

  test.each([
    ['the input that was reported', STARTED, LARGE, 2000, { tokens: 230, budget: 3090 }],
    ['no more than its reservation', saying(PROMPT), { ...CHAT, stream: true }, 60_000, RESERVED],
    ['the guess for its file', saying(PROMPT), { ...WITH_FILE, stream: true }, 0, { tokens: 200_020, budget: 600_180 }],
    ['nothing for a hosted tool that has not run', STARTED, SEARCHING, 0, { tokens: 30, budget: 90 }],
    ['the guess for one that has', STARTED + SEARCHED, SEARCHING, 0, { tokens: 200_030, budget: 600_090 }],
    ['for text that was put aside unread', ASIDE.repeat(2000), LARGE, 0, { tokens: 20_010, budget: 300_030 }],
  ])('pays %s', async (_, first, body, ms, expected) => {
    const clock = { now: START };
    const team = await startTeam({ clock });
    const { upstream } = await underWay(team, first, body, '/v1/messages');
    clock.now += ms;
    upstream.end();
    expect(await team.used()).toEqual(expected);
  });
});

test("forty calls that outlast the gateway's timeout pay their reservations", async () => {
  const team = await startTeam({ timeout: '100ms' });
  team.provider.answer = () => {};
  const answers = await Promise.all(Array.from({ length: 40 }, () => team.post({ ...CHAT, max_tokens: 8000 })));
  expect(answers.map(({ status }) => status)).toEqual(Array(40).fill(504));
  expect(await team.used(40)).toEqual({ tokens: 40 * 8010, budget: 40 * 120_030 });
});

test('a background call pays for the stored conversation whose usage never comes, whatever its record', async () => {
  const team = await startTeam();
  const body = { model: 'large-1', previous_response_id: 'resp-1', max_output_tokens: 100 };
  team.provider.usage = { input: 10, output: 0 };
  for (let i = 0; i < 10; i++) await team.post(body, '/v1/responses');
  team.provider.answer = (response) => response.end('{"status":"queued","usage":null}');
  await team.post({ ...body, background: true }, '/v1/responses');
  expect(await team.used(11)).toEqual({ tokens: 100 + 200_100, budget: 300 + 601_500 });
});

describe.each([400, 422])('a provider that answers %i', (status) => {
  const STREAMED = { ...CHAT, stream: true };
  const asked = ({ provider }) => provider.calls.map(({ body }) => body.includes('stream_options'));
  const rejecting = ({ provider }, isRejected) => {
    const usage = { prompt_tokens: 40, completion_tokens: 12 };
    provider.answer = (response) =>
      isRejected(provider.calls.at(-1).body)
        ? response.writeHead(status).end('{"message":"No."}')
        : begin(response, STREAM).end(eventText({ choices: [], usage }));
  };

  test('to stream_options gets the call as it was written, and is not asked again for an hour', async () => {
    const clock = { now: START };
    const team = await startTeam({ clock });
    rejecting(team, (body) => body.includes('stream_options'));
    for (const ms of [0, 3_599_999, 1]) {
      clock.now += ms;
      expect(await team.post(STREAMED)).toMatchObject({ status: 200, body: expect.stringContaining('usage') });
    }
    expect(asked(team)).toEqual([true, false, false, true, false]);
    expect(team.provider.calls[1].body).toBe(JSON.stringify(STREAMED));
    expect((await team.used(3)).budget).toBe(900);
  });

  test('to a bad call, or for one model, is still asked for the usage of others', async () => {
    const team = await startTeam();
    rejecting(team, (body) => body.includes('"bad"') || /stream_options.*small/.test(body));
    const statuses = [];
    for (const more of [{ bad: 1 }, {}, { model: 'small-1' }, {}])
      statuses.push((await team.post({ ...STREAMED, ...more })).status);
    expect(statuses).toEqual([status, 200, 200, 200]);
    expect(asked(team)).toEqual([true, false, true, true, false, true]);
  });
});
