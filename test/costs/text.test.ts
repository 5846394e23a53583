import { expect, test } from 'vitest';
import { tokensIn } from '../../src/costs/text.js';

test('a long text in one script is estimated as its pieces are', () => {
  const perMillion = ['a', 'я', 'ก', '語'].map((letter) => tokensIn(letter.repeat(1_000_000)));
  expect(perMillion).toEqual([250_000, 375_000, 500_000, 1_000_000]);
});

test.each([2, 16, 256, 1000, 4096, 2 ** 20])(
  'so is one whose script changes with a period of %i, within 1%',
  (period) => {
    const times = Math.ceil(2 ** 20 / period);
    const text = ('a'.repeat(period / 2) + '語'.repeat(period / 2)).repeat(times);
    expect(Math.abs(tokensIn(text) / (text.length * 0.625) - 1)).toBeLessThan(0.01);
  },
);
