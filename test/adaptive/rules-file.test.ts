import { expect, test } from 'vitest';
import { parseConfig } from '../../src/config/read.js';
import { warningsAbout } from '../../src/config/warnings.js';
import { replay } from '../../src/replay/replay.js';
import { customerPage } from '../../src/reports/customer-page.js';
import { explain } from '../../src/reports/explain.js';
import { fileOf, gateway, rulesOf, times } from '../replay/samples.js';
import { factsOf, mistakesIn, ruleSetOf } from '../support/rules.js';

const ADAPTIVE = 'limits: { algorithm: adaptive-concurrency }';
const SHARED = `by: global, ${ADAPTIVE}, action: delay, share: { weights: { pro: "2.5" }, priority: [Internal, pro] }`;
const fileWith = (keys) => `rules: [{ name: backend, ${keys} }]`;
const warningsIn = (text) => [...warningsAbout(parseConfig(text, 'rules.yaml', {}))];

test.each([
  ['limits: 5/s, share: { by: client }', 'Add action: delay, or remove it.'],
  ['limits: 5/s, action: delay, share: { weights: { pro: 0 } }', 'Use a number from 0.001 to 1,000,000.'],
  ['limits: 5/s, action: delay, share: { weights: [pro] }', 'as in { pro: 4 }'],
  ['limits: 5/s, action: delay, share: { by: "param:id" }', "Put :id in the rule's path."],
  ['limits: { algorithm: adaptive-concurrency, min: 9, max: 8 }', 'from 1 to 8'],
])('%s is a mistake', (keys, remedy) => {
  expect(mistakesIn(fileWith(keys)).join('\n')).toContain(remedy);
});

test('check warns where a rule cannot do its job', () => {
  expect(warningsIn(fileWith(SHARED))).toEqual([]);
  expect(warningsIn(`service: { listen: 8081 }\n${fileWith(SHARED)}`)).toEqual([
    expect.stringContaining('In rule backend, the adaptive limit cannot see requests end behind /v1/auth'),
  ]);
  expect(warningsIn(fileWith(ADAPTIVE))).toEqual([expect.stringContaining('an adaptive limit of its own')]);
  expect(warningsIn(fileWith('limits: 5/s, action: delay, share: {}'))).toEqual([
    expect.stringContaining('nothing to share'),
  ]);
});

test("explain gives a caller's place, and the customers' page keeps the tiers to itself", async () => {
  const { rules } = ruleSetOf(fileWith(SHARED));
  const text = await explain(rules, factsOf(), { id: 'acme', tier: 'PRO' });
  expect(text).toContain('by client; first tier internal, then pro; weight 2.5 for tier pro');
  expect(text).toContain('client:acme, with weight 2.5 and priority 1');
  const page = customerPage(rules.config, 'Limits');
  expect(page).toMatch(/take turns.*503/);
  expect(page).not.toMatch(/internal/i);
});

test("replay shares by the log's clock, and says what it cannot know of an adaptive limit", async () => {
  const lines = [...times(10, () => '10.0.0.1'), '10.0.0.2'].map((address) =>
    gateway(0, { address, durationMs: 1000 }),
  );
  const run = async (more) => {
    const limits = { algorithm: 'adaptive-concurrency', max: 1 };
    const rules = rulesOf([{ name: 'backend', by: 'global', limits, action: 'delay', maxWait: '2500ms', ...more }]);
    return (await replay(rules, [fileOf(lines)], {})).rules[0];
  };
  expect(await run({ share: {} })).toMatchObject({
    delayed: 2,
    refused: 8,
    missing: [{ field: 'latency under a lower load' }],
  });
});
