// biome-ignore-all lint/suspicious/noTemplateCurlyInString: this is how a rules file names a variable
import { afterEach, describe, expect, test, vi } from 'vitest';
import { loadRules } from '../../src/config/index.js';
import { parseConfig } from '../../src/config/read.js';
import { warningsAbout } from '../../src/config/warnings.js';
import { createLimiter, fixedWindow, tokenBucket } from '../../src/index.js';
import { fileWith, mistakesIn } from '../support/rules.js';

const ruleWith = (lines) => `rules:\n  - name: api\n    ${lines.replaceAll('\n', '\n    ')}\n`;
const warningsIn = (text) => [...warningsAbout(parseConfig(text, 'rules.yaml', { RATE: '10.000/h' }))];
const watchConsole = () => vi.spyOn(console, 'warn').mockImplementation(() => {}).mock.calls;

afterEach(() => vi.restoreAllMocks());

describe('a dot that may group thousands', () => {
  const BOTH = '"10.000" is read as 10, and not as 10000. Write 10000 or 10, whichever you mean.';

  test.each([
    'limits: 10.000/h',
    'limits: [10.000/h]',
    'limits: ${RATE}',
    'limits: 1/10.000s',
    'limits: { limit: 10.000, window: 1h }',
    'limits: { limit: 1, window: 10.000ms }',
    'limits: { capacity: "10.000", refill: 1/s }',
    'limits: { capacity: 1, refill: 10.000 per day }',
    'limits: { algorithm: calendar-quota, limit: 1, per: day, overage: 10.000 }',
    'cost: 10.000\nlimits: 50/h',
    'overrides: [{ tier: pro, limits: 10.000/h }]\nlimits: 1/h',
    'limits: 10.000 tokens/h\ncost: { tokens: total }',
    'limits: 10.000/d\ncost: { prices: { "*": { input: 1, output: 2 } } }',
    'limits: 10.000/h\nmessage: You have 10.000 calls an hour.',
  ])('is warned of in %j', (lines) => {
    const printed = watchConsole();
    expect([warningsIn(ruleWith(lines)), printed]).toEqual([[`On line 3, ${BOTH}`], []]);
  });

  test('is not seen in other numbers, names or addresses', () => {
    const lines =
      'limits: [10.0/h, 10.0000/d, { capacity: 1, refill: 0.125/s }]\noverrides: [{ client: 10.000, limits: 1/s }]';
    expect(warningsIn(`${ruleWith(lines)}exempt: [10.100.100.100]`)).toEqual([]);
  });

  test.each(['limits: 2.500/h', 'limits: 1.000.000/h', 'limits: { limit: 1.125, window: 1h }'])(
    'is named where %j is refused',
    (lines) => expect(mistakesIn(ruleWith(lines))).toEqual([expect.stringContaining('If dots group thousands, leave')]),
  );

  test('is warned of by loadRules', async () => {
    const printed = watchConsole();
    const file = fileWith(ruleWith('limits: 10.000/h'));
    expect((await loadRules(file)).rules[0].limits[0].quota).toBe(10);
    expect(printed).toEqual([[`sluicegate: ${file}:3: ${BOTH}`]]);
  });

  test('is warned of once in code', () => {
    const printed = watchConsole();
    for (let i = 0; i < 2; i++) expect(createLimiter({ limits: '10.000/h' }).consumeSync('a').limit).toBe(10);
    tokenBucket({ capacity: 1, refill: '1.125/s' });
    fixedWindow({ limit: 1, window: '10.000ms' });
    expect(printed.flat()).toEqual([
      `sluicegate: In "10.000/h", ${BOTH}`,
      'sluicegate: In "1.125/s", "1.125" is read as 1.125, and not as 1125. Write 1125 or 1.1250, whichever you mean.',
      `sluicegate: In "10.000ms", ${BOTH}`,
    ]);
  });
});

describe('what is left open is reported where it opens', () => {
  const AFTER = [
    '',
    '\n',
    '\n    limits: 1/s\n',
    `\n\n    message: "It's over"\n  - name: 'b'\n    limits: [1/s]\ncontact: x\n`,
  ];
  const BEFORE = `# Don't: "edit\ncontact: "two\n  lines"\nrules:\n  - name: it's\n    `;

  test.each([
    ['description: "Slow down', 'quote'],
    ["description: 'It''s slow", 'quote'],
    ['description: "Say \\"no\\"', 'quote'],
    ['description: "Slow\n      down', 'quote'],
    [`description: "Mixed'`, 'quote'],
    ['"description: Slow', 'quote'],
    ['match: { path: "/a }', 'quote'],
    ['match: { path: "/a]"', 'bracket'],
    ['by: [\n      ip,\n      client', 'bracket'],
  ])('%j', (open, kind) => {
    for (const after of AFTER)
      expect(mistakesIn(BEFORE + open + after)).toEqual([
        expect.stringContaining(`rules.yaml:6: A ${kind} opens here`),
      ]);
  });

  test('but a value on two lines is not blamed for a later mistake', () => {
    expect(mistakesIn(`${BEFORE}limits: 1/s\n   cost: 1`)).toEqual([
      expect.stringMatching(/^rules.yaml:7: The indent/),
    ]);
  });
});
