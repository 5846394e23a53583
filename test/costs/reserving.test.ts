// What a request does not bound is guessed. No guess refuses a call, and parallel calls pass a budget by one at most.
import { describe, expect, test } from 'vitest';
import { eventually } from '../support/processes.js';
import { CHAT, onBothStores, PROMPT, startTeam, WITH_FILE } from './setup.js';
import { PRICED } from './usages.js';

const UNBOUNDED = { ...CHAT, max_tokens: undefined };
const onBudget = (limits = 'limit: 1', more = '') =>
  `[{ name: budget, cost: { prices: { "*": { input: 3, output: 15 } } }, limits: { algorithm: calendar-quota, per: month, ${limits} }, ${more} }]`;

/** Sends the calls at once, through the gateways in turn, and ends none until each is decided. Gives how many got in. */
async function atOnce(teams, count, body, usage) {
  const held = [];
  const ended = () => teams.reduce((sum, team) => sum + team.lines().length, 0);
  const before = ended();
  const answers = teams.map(({ provider }) => provider.answer);
  for (const [i, { provider }] of teams.entries())
    Object.assign(provider, { usage, answer: (...call) => held.push(() => answers[i](...call)) });
  const calls = Array.from({ length: count }, (_, i) => teams[i % teams.length].post(body));
  await eventually(() => held.length + ended() === before + count);
  const reserved = (await teams[0].used(0)).budget;
  for (const answer of held) answer();
  await Promise.all(calls);
  await eventually(() => ended() === before + count);
  for (const [i, { provider }] of teams.entries()) provider.answer = answers[i];
  return { admitted: held.length, reserved };
}

const spent = (team) => expect.poll(async () => (await team.used(0)).budget, { timeout: 20_000 });

onBothStores((start, isShared) => {
  const fleet = async (rules) => {
    const prefix = `${expect.getState().currentTestName.replace(/\W/g, '').slice(-60)}:`;
    return Promise.all((isShared ? [0, 1] : [0]).map(() => start({ rules, prefix })));
  };

  test.each([
    ['no maximum and 8,000-token answers', UNBOUNDED, { input: 10, output: 8000 }, 3, 360_090],
    ['a 50,000-token file each', WITH_FILE, { input: 50_010, output: 200 }, 2, 306_060],
    ['a stored conversation', { ...CHAT, conversation: 'c-1' }, { input: 180_000, output: 200 }, 2, 1_086_000],
  ])(
    'of 100 parallel calls on 1.00 with %s, the last reserves what is left',
    async (_, body, usage, admitted, cost) => {
      const teams = await fleet(onBudget());
      expect(await atOnce(teams, 100, body, usage)).toEqual({ admitted, reserved: 1_000_000 });
      await spent(teams[0]).toBe(cost);
    },
  );

  test('of 100 parallel calls on 1.00 with 35,000 Chinese characters, nine get in', async () => {
    const teams = await fleet(onBudget());
    const body = { ...CHAT, max_tokens: 100, messages: [{ role: 'user', content: '限'.repeat(35_000) }] };
    expect(await atOnce(teams, 100, body, { input: 35_000, output: 100 })).toEqual({ admitted: 9, reserved: 958_500 });
    await spent(teams[0]).toBe(958_500);
  });

  test('after 50 short calls with no maximum, a client on 1.00 can run 100 more at once', async () => {
    const teams = await fleet(onBudget());
    const usage = { input: 10, output: 100 };
    for (let i = 0; i < 50; i++) await atOnce([teams[i % teams.length]], 1, UNBOUNDED, usage);
    expect((await atOnce(teams, 100, UNBOUNDED, usage)).admitted).toBe(100);
    await spent(teams[0]).toBe(150 * 1530);
  });

  test('what is left includes the overage', async () => {
    const teams = await fleet(onBudget('limit: 0.4, overage: 0.3'));
    expect(await atOnce(teams, 10, UNBOUNDED, { input: 10, output: 1 })).toEqual({ admitted: 2, reserved: 700_000 });
  });

  test.each(['', 'action: delay', 'shadow: true', 'ban: { after: 1, within: 1h, for: 1h }'])(
    'a maximum of 128,000 fits 90,000 a minute { %s }',
    async (more) => {
      const team = await start({ rules: `[{ name: budget, cost: { tokens: total }, limits: 90000/min, ${more} }]` });
      const held = [];
      const { answer } = team.provider;
      team.provider.answer = (...call) => held.push(call);
      for (const calls of [1, 2]) {
        await team.begin({ ...CHAT, max_tokens: 128_000 }, '/v1/messages');
        await spent(team).toBe(90_000);
        answer(...held.pop());
        await spent(team).toBe(calls * 1050);
      }
    },
  );
});

describe('the guess for output', () => {
  const TOKENS = '[{ name: budget, cost: { tokens: output }, limits: 10000000/h }]';
  async function guessAfter(team, outputs, body = UNBOUNDED) {
    for (const output of outputs) await atOnce([team], 1, UNBOUNDED, { input: 10, output });
    const before = (await team.used(0)).budget;
    return (await atOnce([team], 1, body, { input: 10, output: 0 })).reserved - before;
  }

  test.each([
    ['is generous until there is a record', Array(9).fill(500), 32_000],
    ['is then twice the recent peak', Array(10).fill(500), 1000],
    ['has a floor', Array(10).fill(1), 256],
    ['rises at once', [...Array(10).fill(500), 9000], 18_000],
    ['rises even before there is a record', [50_000], 100_000],
  ])('%s', async (_, outputs, guess) =>
    expect(await guessAfter(await startTeam({ rules: TOKENS }), outputs)).toBe(guess),
  );

  test('outlives a reload, and is not lent to another model', async () => {
    const team = await startTeam({ rules: TOKENS });
    expect(await guessAfter(team, Array(10).fill(500), { ...UNBOUNDED, model: 'huge-1' })).toBe(32_000);
    await team.rewrite(team.text.replace('10000000/h', '20000000/h'));
    expect(await guessAfter(team, [])).toBe(1000);
  });

  test.each([
    ['reserve: 700', 700],
    ['maxReserve: 400', 400],
  ])('gives way to %s', async (setting, reserved) =>
    expect(await guessAfter(await startTeam({ rules: TOKENS.replace('output', `output, ${setting}`) }), [])).toBe(
      reserved,
    ),
  );
});

test('the guess for a file follows the record, and doubles with each call whose usage never comes', async () => {
  const team = await startTeam({ rules: '[{ name: budget, cost: { tokens: input }, limits: 10000000/h }]' });
  team.provider.usage = { input: 510, output: 1 };
  for (let i = 0; i < 10; i++) await team.post(WITH_FILE);
  team.provider.answer = (response) => response.end('{}');
  for (let i = 0; i < 3; i++) await team.post(WITH_FILE);
  await team.used(13);
  expect(
    team
      .lines()
      .slice(10)
      .map(({ costs }) => costs.budget),
  ).toEqual([1010, 2010, 4010]);
});

describe('a call', () => {
  const saying = (...content) => ({ messages: [{ role: 'user', content }] });
  const cached = (ttl) => saying({ type: 'text', text: PROMPT.repeat(100), cache_control: { type: 'ephemeral', ttl } });
  const AUDIO = saying({ type: 'input_audio', input_audio: { data: 'A'.repeat(1980), format: 'mp3' } });

  test.each([
    ['for the priority tier', { service_tier: 'priority' }, 60_060],
    ['for the flex tier', { service_tier: 'flex' }, 30_030],
    ['for the fast speed', { speed: 'fast' }, 180_180],
    ['that writes to the cache', cached(undefined), 3750 + 30_000],
    ['that writes to it for an hour', cached('1h'), 6000 + 30_000],
    ['with 300,000 tokens', saying(PROMPT.repeat(30_000)), 1_800_000 + 45_000],
    ['with audio', { ...AUDIO, modalities: ['text', 'audio'] }, 3200 + 128_000],
    ['that may search', { tools: [{ type: 'web_search_20250305', max_uses: 3 }] }, 1_200_060 + 45_000 + 30_000],
    ['with an advisor', { tools: [{ type: 'advisor_20260301', model: 'huge-1' }] }, 3_000_180 + 150_000],
  ])('%s reserves the dearest price', async (_, more, reserved) => {
    const team = await startTeam({ rules: PRICED });
    expect((await atOnce([team], 1, { ...CHAT, ...more }, { input: 1, output: 1 })).reserved).toBe(reserved);
  });

  test.each([
    [{ service_tier: 'priority' }, 'tiers.priority'],
    [{ Service_Tier: 'priority' }, 'tiers.priority'],
    [{ speed: 'fast' }, 'tiers.fast'],
    [AUDIO, 'audioInput'],
    [{ modalities: ['audio'] }, 'audioOutput'],
    [{ models: ['other-1'] }, '"other-1" has no price'],
  ])('for what has no price gets 400 (%#)', async (more, key) => {
    const team = await startTeam({ rules: PRICED });
    const { status, body } = await team.post({ ...CHAT, model: 'small-1', ...more });
    expect([status, JSON.parse(body).error.message, team.provider.calls]).toEqual([
      400,
      expect.stringContaining(key),
      [],
    ]);
  });

  const blob = 'QUJD'.repeat(100_000);
  const uri = `data:image/png;base64,${blob}`;
  test.each([
    { type: 'image_generation_call', result: blob },
    { type: 'computer_call_output', output: { type: 'computer_screenshot', image_url: uri } },
    { type: 'function_call_output', output: [{ type: 'input_image', image_url: uri }] },
    { type: 'code_interpreter_call', outputs: [{ type: 'image', url: uri }] },
    { type: 'reasoning', encrypted_content: blob },
    { content: [{ type: 'document_url', document_url: uri }] },
    { content: [{ type: 'redacted_thinking', data: blob }] },
    { content: [{ type: 'tool_use', input: { picture: uri } }] },
    { content: [{ inlineData: { mimeType: 'image/png', data: blob } }] },
    { images: [blob], audio: { id: 'a-1' } },
  ])('is not refused for what is not text (%#)', async (part) => {
    const team = await startTeam({ rules: '[{ name: budget, cost: { tokens: total }, limits: 2100/h }]' });
    expect((await team.post({ ...CHAT, messages: [part] })).status).toBe(200);
  });

  test.each([
    ['a document of text', { type: 'document', source: { type: 'text', data: PROMPT } }, 10],
    ["a tool's input, whatever its names", { type: 'tool_use', input: { file: PROMPT, data: PROMPT } }, 22],
    ['Russian', 'привет'.repeat(4), 9],
    ['Hindi', 'नमस्ते'.repeat(2), 6],
    ['Japanese and emoji', 'こんにちは👋', 7],
  ])('counts the text of %s', async (_, part, tokens) => {
    const team = await startTeam({ rules: '[{ name: budget, cost: { tokens: input }, limits: 2100/h }]' });
    expect((await atOnce([team], 1, saying(part), { input: 1, output: 1 })).reserved).toBe(tokens);
  });
});
