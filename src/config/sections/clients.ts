import { z } from 'zod';
import { KeyTable } from '../../identity/key-table.js';
import type { JwtSettings } from '../../identity/settings.js';
import {
  choice,
  duration,
  field,
  headerName,
  mappings,
  oneOrMany,
  orFalse,
  readText,
  refuse,
  reporting,
  text,
  token,
  wholeNumber,
} from '../fields.js';

const EMPTY_KEY_DIGEST = 'e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855';
const DIGEST_RECIPE = 'printf %s "$KEY" | sha256sum';

export function readDigest(value: unknown): string {
  const digest = readText(value).toLowerCase();
  if (digest === EMPTY_KEY_DIGEST) refuse(`It is the digest of an empty key. Set KEY, then run: ${DIGEST_RECIPE}`);
  return /^[\da-f]{64}$/.test(digest)
    ? digest
    : refuse(`Write the key's digest, not the key: the 64 hex digits from ${DIGEST_RECIPE}`);
}

export const apiKey = z.strictObject({
  id: text.describe('The client. Keys with one id share its counts.'),
  tier: text.optional(),
  region: text.optional(),
  attrs: z.record(z.string(), text).optional().describe('For by: attr:NAME.'),
  sha256: field({ type: 'string' }, readDigest).describe('The SHA-256 digest of the key, in hex.'),
});

export const DEFAULT_LOOKUP_TTL_MS = 60_000;
export const DEFAULT_CACHED_KEYS = 100_000;
export const MAX_CACHED_KEYS = 10_000_000;

export const httpUrl = field({ type: 'string' }, (value) => {
  const typed = readText(value);
  if (!/^https?:\/\//i.test(typed) || !URL.canParse(typed)) refuse('Write a URL that starts with http:// or https://.');
  const { username, password, href } = new URL(typed);
  return username || password ? refuse('Take the user and the password out of the URL.') : href;
});

const lookup = z.strictObject({
  url: httpUrl.describe('It is posted { "key": "…" }, and answers with the client, or with 404.'),
  token: token.optional().describe('Sent as a bearer token.'),
  ttl: duration().default(DEFAULT_LOOKUP_TTL_MS).describe('How long an answer is kept. Default: 1m.'),
  maxKeys: wholeNumber(1, MAX_CACHED_KEYS).default(DEFAULT_CACHED_KEYS).describe('The most answers to keep.'),
});

const KEY_SETTINGS = ['jwksUrl', 'secret', 'publicKeyFile'] as const;

const jwtKeys = z.strictObject({
  jwksUrl: httpUrl.optional().describe("The issuer's public keys."),
  secret: text.optional().describe('For HS256, HS384 and HS512.'),
  publicKeyFile: text.optional().describe('A public key or a certificate, in PEM.'),
  issuer: oneOrMany(text).optional().describe('What iss must be.'),
  audience: orFalse(oneOrMany(text))
    .optional()
    .describe('What aud must hold, or client_id where there is no aud. false takes tokens for any.'),
  claims: z
    .strictObject({
      id: text.default('sub'),
      tier: text.optional(),
      region: text.optional(),
      attrs: z.record(z.string(), text).optional().describe('For by: attr:NAME.'),
    })
    .prefault({})
    .describe('The claim that gives each, with dots for depth.'),
});

const jwt = jwtKeys.transform(
  reporting((settings: JwtSettings) => {
    const [first, second] = KEY_SETTINGS.filter((name) => name in settings);
    if (!first) refuse(`Add one of: ${KEY_SETTINGS.join(', ')}.`);
    if (second) refuse(`Tokens are checked with ${first} already. Remove one of the two.`, second);
    if (settings.secret?.startsWith('-----BEGIN'))
      refuse('Put a public key in a file, and use publicKeyFile.', 'secret');
    if (first !== 'secret' && settings.audience === undefined)
      refuse(
        "Tokens that the issuer makes for other applications would get in. Add your API's audience, or audience: false.",
      );
    return settings;
  }),
);

const FROM_PROXY = 'It is believed only from a trusted proxy, which must overwrite it.';

export const clientsSection = z
  .strictObject({
    apiKeyHeader: headerName.prefault('X-API-Key').describe('Without a known key in it, a bearer token is tried.'),
    idHeader: headerName.optional().describe(`Names the client. ${FROM_PROXY}`),
    tierHeader: headerName.optional().describe(`Names the tier. ${FROM_PROXY}`),
    regionHeader: headerName.optional().describe(`Names the region. ${FROM_PROXY}`),
    keys: mappings(apiKey)
      .default([])
      .transform((keys) => new KeyTable(keys)),
    keysFile: text
      .optional()
      .describe('A CSV file of more keys, with the columns id, sha256, tier, region and attr:NAME.'),
    lookup: lookup.optional().describe('Your endpoint, which is asked about keys that are not listed.'),
    jwt: jwt.optional().describe('Knows callers by their JSON Web Tokens.'),
    unknown: choice(['allow', 'reject'])
      .optional()
      .describe(
        'Counts an unknown caller by address, or gives it 401. Default: 401 only where an upstream holds a key.',
      ),
  })
  .prefault({})
  .describe('How callers are recognised.');
