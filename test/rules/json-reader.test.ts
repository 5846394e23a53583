import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseJson } from '../../src/common/json-scanner.js';
import { BodyBudget } from '../../src/http/body-budget.js';
import { closingQuote } from '../../src/request/json-bytes.js';
import { valuesInJson } from '../../src/request/json-fields.js';
import { readJsonDocument } from '../../src/request/json-reader.js';

const string = fc
  .array(fc.constantFrom('a', 'é', '語', '😀', '\\"', '\\\\', '\\n', '\\u00e9', '\\ud83d\\ude00', ',', ':', '{', ']'))
  .map((parts) => `"${parts.join('')}"`);
const name = fc.oneof(fc.constantFrom('"a"', '"\\u0061"', '"__proto__"', '""', '"0"'), string);
const { value: text } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    fc.oneof(string, fc.constantFrom('1', '-2.5e3', ' true', 'null ')),
    fc.array(tie('value'), { maxLength: 5 }).map((items) => `[${items}]`),
    fc.array(fc.tuple(name, tie('value')), { maxLength: 5 }).map((all) => `{${all.map((each) => each.join(' : '))}}`),
  ),
}));
const slip = fc.option(fc.tuple(fc.nat(), fc.constantFrom('', ...'",:[]{}\\1é')), { freq: 2 });

test('in pieces of any size, JSON with or without a slip reads as JSON.parse has it', async () => {
  const property = fc.asyncProperty(text, slip, fc.integer({ min: 12, max: 40 }), async (valid, change, size) => {
    const characters = [...valid];
    if (change) characters[change[0] % characters.length] = change[1];
    const bytes = Buffer.from(characters.join(''));
    const expected = parseJson(String(bytes));
    const read = await readJsonDocument(bytes, undefined, size).catch(
      (error) => expect(error.name).toBe('SyntaxError') && undefined,
    );
    expect(JSON.stringify(read?.json)).toBe(JSON.stringify(expected));
    if (!read || bytes[0] !== '{'.charCodeAt(0)) return;
    const fields = read.fields.map(({ name, start, end }) => [name, JSON.parse(bytes.toString('utf8', start, end))]);
    expect(JSON.stringify(Object.fromEntries(fields))).toBe(JSON.stringify(expected));
  });
  await fc.assert(property, { seed: 1, numRuns: 5000 });
});

test('the end of a string is found after any run of text and escapes, and not beyond the limit', () => {
  const run = fc.tuple(fc.constantFrom('a', '語', '\\"', '\\\\', '\\n'), fc.nat(40));
  const property = fc.property(fc.array(run), fc.integer({ min: -2, max: 2 }), (runs, slack) => {
    const inside = runs.map(([part, times]) => part.repeat(times)).join('');
    const end = 1 + Buffer.byteLength(inside);
    expect(closingQuote(Buffer.from(`"${inside}","b"`), 1, end + slack)).toBe(slack < 0 ? -1 : end);
    expect(closingQuote(Buffer.from(`"${inside}`), 1)).toBe(-1);
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});

test('a field is found each time that it is repeated, between fields that only look as if they held it', async () => {
  const other = '"arguments": [{ "name": "no" }, "\\"},\\"name\\":\\"no", [1, {}]]';
  const bytes = Buffer.from(`{"params": {"name" : "a", ${other}, "name": [2, null], ${other}}, "params_name": true}`);
  expect(valuesInJson(bytes, (await readJsonDocument(bytes)).fields, 'params.name')).toEqual(['a', '2', 'true']);
});

test('a full budget gives up an unfinished upload of whoever holds the most, and gets all its room back', () => {
  const MIB = 1024 * 1024;
  const budget = new BodyBudget(100 * MIB);
  const givenUp = [];
  const claims = [];
  const upload = (sender, size) => {
    const claim = budget.claimFor(sender);
    claims.push(claim);
    claim.whileArriving(() => givenUp.push(`${sender} ${size}`));
    return claim.resize(size * MIB);
  };
  expect([upload('a', 30), upload('a', 50), upload('a', 1), upload('b', 20), givenUp]).toEqual([
    true,
    true,
    false,
    true,
    [],
  ]);
  expect([upload('c', 25), givenUp, claims[0].resize(MIB)]).toEqual([true, ['a 30'], false]);
  for (const claim of claims) claim.release();
  expect([upload('d', 100), givenUp.length]).toEqual([true, 1]);
});

test.each([
  ['an object', Object.fromEntries(Array.from({ length: 20_000 }, (_, i) => [`_${i}`, i % 10]))],
  ['a list', Array.from({ length: 20_000 }, (_, i) => i)],
])('%s of many short values is read in pieces, though its bytes would fit one', async (_, value) => {
  let pieces = 0;
  const read = await readJsonDocument(Buffer.from(JSON.stringify(value)), () => void pieces++);
  expect([read, pieces]).toEqual([expect.objectContaining({ json: value }), 3]);
});
