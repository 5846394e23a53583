import { z } from 'zod';
import { checkedPercent, DEFAULT_PERCENTS, inOrder, MAX_PERCENT } from '../../model/thresholds.js';
import type { Notify } from '../../notify/webhook.js';
import { field, oneOrMany, readText, refuse } from '../fields.js';
import { httpUrl } from './clients.js';

const BASE64 = /^(?:[a-z\d+/]{4})*(?:[a-z\d+/]{2}(?:==)?|[a-z\d+/]{3}=?|[a-z\d+/]{4})$/i;

const percent = field({ type: ['integer', 'string'], minimum: 1, maximum: MAX_PERCENT }, (value) =>
  readText(value).includes(',')
    ? refuse('List several in brackets: [80, 100].')
    : checkedPercent(Number(readText(value).replace(/%$/, ''))),
);

// Receivers' libraries decode a secret from base64, with or without its prefix. Other text they only take as raw bytes.
const secret = field({ type: 'string' }, (value): Uint8Array => {
  const text = readText(value);
  const encoded = text.replace(/^whsec_/, '');
  if (BASE64.test(encoded)) return Buffer.from(encoded, 'base64');
  return encoded === text ? Buffer.from(text) : refuse('Put base64 after whsec_, as from: openssl rand -base64 32');
});

/** A command that sends nothing reads the file without these keys, so the schema leaves it to `crossCheck` to ask for them. */
export const DELIVERY_KEYS = ['url', 'secret'];

export const notifySection = z
  .strictObject({
    at: oneOrMany(percent)
      .transform(inOrder)
      .default([...DEFAULT_PERCENTS])
      .describe('Percentages of the limit. Default: 80 and 100.'),
    url: httpUrl.optional().describe('Where to post.'),
    secret: secret.optional().describe('It signs each webhook: whsec_, then 32 random bytes in base64.'),
  })
  .meta({ required: DELIVERY_KEYS }) as z.ZodType<Notify>;
