import { createPublicKey, createSecretKey, type KeyObject } from 'node:crypto';
import type { JWTPayload, JWTVerifyGetKey } from 'jose';
import { listOf } from '../common/arguments.js';
import type { Clock } from '../stores/store.js';
import { type OwnerSource, RETRY_MS } from './cache.js';
import { claimsReader, type NamedPlans } from './claims.js';
import { KEY_SET_MAX_AGE_MS, KeySet } from './key-set.js';
import type { JwtSettings } from './settings.js';

/** Leeway on `nbf`, for an issuer whose clock is ahead. Expiry is checked exactly, on each request. */
const NOT_BEFORE_LEEWAY_S = 5;
const TIMEOUT_MS = 5000;
/** Tokens that wait for a key set share one fetch, but each holds its request and a copy of itself. */
const MAX_WAITING_FOR_KEYS = 1500;

// No reason quotes a token whose signature has not been checked, so a stranger cannot write to the log.
const WRONG_KEY = 'no key fits its signature';
const REASONS: Readonly<Record<string, string>> = {
  ERR_JWKS_NO_MATCHING_KEY: WRONG_KEY,
  ERR_JWS_SIGNATURE_VERIFICATION_FAILED: WRONG_KEY,
  ERR_JWT_EXPIRED: 'it has expired',
  ERR_JWS_INVALID: 'it is not a signed token',
  ERR_JWT_INVALID: 'it is not a signed token',
};

type Key = KeyObject | JWTVerifyGetKey;
/** A token's claims, or why it is refused. */
type Verification = JWTPayload | string;

export interface TokenOptions {
  readonly now: Clock;
  /** Set if the settings have a `jwksUrl`. */
  readonly keySet: KeySet | undefined;
  readonly plans: NamedPlans;
  readonly warn: (message: string) => void;
}

function reasonFor(error: unknown): string {
  const { code = '', claim, payload } = error as { code?: string; claim?: string; payload?: JWTPayload };
  if (REASONS[code]) return REASONS[code];
  if (!claim) return 'its algorithm does not suit the key';
  if (payload?.[claim] === undefined) return `it has no ${claim} claim`;
  return claim === 'nbf' ? 'it is not valid yet' : `its ${claim} is ${JSON.stringify(payload[claim])}`;
}

/** Cognito's access tokens have no `aud`, and name the application in `client_id`. */
function forAudience(payload: JWTPayload, audience: readonly string[]): Verification {
  const claim = ['aud', 'client_id'].find((name) => payload[name] !== undefined);
  if (!claim) return 'it has no aud or client_id claim';
  const isOurs = listOf<unknown>(payload[claim]).some((name) => audience.includes(name as string));
  return isOurs ? payload : `its ${claim} is ${JSON.stringify(payload[claim])}`;
}

/** The owners of JSON Web Tokens. */
export function tokenSource(settings: JwtSettings, { now, keySet, plans, warn }: TokenOptions): OwnerSource {
  const { secret, publicKey, issuer, audience, claims } = settings;
  const keys = keySet ?? (secret !== undefined ? createSecretKey(secret, 'utf8') : createPublicKey(publicKey!));
  const checks = { requiredClaims: ['exp'], clockTolerance: NOT_BEFORE_LEEWAY_S, ...(issuer && { issuer }) };
  const ownerIn = claimsReader(claims, plans, warn);
  let waitingForKeys = 0;

  // jose refuses `none`, and an algorithm of another kind than the key.
  async function verifyWith(key: Key, token: string): Promise<Verification> {
    const { jwtVerify, errors } = await import('jose');
    try {
      const { payload } = await jwtVerify(token, key as JWTVerifyGetKey, { ...checks, currentDate: new Date(now()) });
      return audience ? forAudience(payload, audience) : payload;
    } catch (error) {
      if (!(error instanceof errors.JWKSMultipleMatchingKeys)) return reasonFor(error);
      for await (const candidate of error) {
        const verification = await verifyWith(() => candidate, token);
        if (verification !== WRONG_KEY) return verification;
      }
      return WRONG_KEY;
    }
  }

  async function verify(token: string): Promise<Verification | undefined> {
    if (!(keys instanceof KeySet)) return verifyWith(keys, token);
    const tried = await keys.current();
    const verification = await verifyWith(tried, token);
    if (verification !== WRONG_KEY) return verification;
    if (waitingForKeys >= MAX_WAITING_FOR_KEYS) return undefined;
    waitingForKeys++;
    const newer = await keys.refreshed().finally(() => waitingForKeys--);
    return newer === tried ? verification : verifyWith(newer, token);
  }

  return {
    // Those that wait for a key that may never come cannot take every place.
    maxOpen: 2 * MAX_WAITING_FOR_KEYS,
    timeoutMs: TIMEOUT_MS,
    async ask({ credential }) {
      const payload = await verify(credential);
      if (payload === undefined) return undefined;
      const owner = typeof payload === 'string' ? payload : ownerIn(payload);
      if (typeof owner === 'string') return { owner: undefined, reason: owner, until: now() + RETRY_MS };
      // A key that its issuer withdraws takes its tokens with it.
      const keptMs = keySet?.isOverdue ? RETRY_MS : keySet ? KEY_SET_MAX_AGE_MS : Infinity;
      return { owner, until: now() + keptMs };
    },
  };
}
