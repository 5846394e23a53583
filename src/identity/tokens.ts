import { createPublicKey, createSecretKey, type KeyObject } from 'node:crypto';
import type { JWTPayload, JWTVerifyGetKey } from 'jose';
import { isMapping } from '../common/arguments.js';
import type { Clock } from '../stores/store.js';
import { type Owner, type OwnerSource, RETRY_MS } from './cache.js';
import { isName } from './endpoint.js';
import { KEY_SET_MAX_AGE_MS, KeySet } from './key-set.js';
import type { JwtSettings } from './settings.js';

/** Leeway on `nbf`, for an issuer whose clock is ahead. Expiry is checked exactly, on each request. */
const NOT_BEFORE_LEEWAY_S = 5;
const WRONG_KEY = ['ERR_JWKS_NO_MATCHING_KEY', 'ERR_JWS_SIGNATURE_VERIFICATION_FAILED'];

type Key = KeyObject | JWTVerifyGetKey;
type Verification = JWTPayload | 'wrong key' | 'invalid';

/** The owners of JSON Web Tokens. */
export function tokenSource(settings: JwtSettings, now: Clock): OwnerSource {
  const { jwksUrl, secret, publicKey, issuer, audience, claims } = settings;
  const keys =
    jwksUrl !== undefined
      ? new KeySet(jwksUrl, now)
      : secret !== undefined
        ? createSecretKey(secret, 'utf8')
        : createPublicKey(publicKey!);
  const checks = { requiredClaims: ['exp'], clockTolerance: NOT_BEFORE_LEEWAY_S };

  // jose refuses `none`, and an algorithm of another kind than the key.
  async function verifyWith(key: Key, token: string): Promise<Verification> {
    const { jwtVerify, errors } = await import('jose');
    const options = {
      ...checks,
      ...(issuer && { issuer }),
      ...(audience && { audience }),
      currentDate: new Date(now()),
    };
    try {
      return (await jwtVerify(token, key as JWTVerifyGetKey, options)).payload;
    } catch (error) {
      if (!(error instanceof errors.JWKSMultipleMatchingKeys))
        return WRONG_KEY.includes((error as { code: string }).code) ? 'wrong key' : 'invalid';
      for await (const candidate of error) {
        const verification = await verifyWith(() => candidate, token);
        if (verification !== 'wrong key') return verification;
      }
      return 'wrong key';
    }
  }

  async function verify(token: string): Promise<Verification> {
    if (!(keys instanceof KeySet)) return verifyWith(keys, token);
    const tried = await keys.current();
    const verification = await verifyWith(tried, token);
    if (verification !== 'wrong key') return verification;
    const newer = await keys.refreshed();
    return newer === tried ? verification : verifyWith(newer, token);
  }

  return async ({ credential }) => {
    const payload = await verify(credential);
    const owner = typeof payload === 'string' ? undefined : ownerIn(payload, claims);
    // A key that its issuer withdraws takes its tokens with it.
    const keptMs = owner ? (jwksUrl ? KEY_SET_MAX_AGE_MS : Infinity) : RETRY_MS;
    return { owner, until: now() + keptMs };
  };
}

function ownerIn(payload: JWTPayload, claims: JwtSettings['claims']): Owner | undefined {
  // A claim's own name may have dots, as a URL does.
  const read = (name: string | undefined): string | undefined => {
    if (name === undefined) return undefined;
    const value = payload[name] ?? name.split('.').reduce<unknown>((at, step) => isMapping(at) && at[step], payload);
    return isName(value) ? String(value) : undefined;
  };
  const id = read(claims.id);
  if (id === undefined) return undefined;
  const attrs = claims.attrs && Object.fromEntries(Object.entries(claims.attrs).map(([as, name]) => [as, read(name)]));
  return { id, tier: read(claims.tier), region: read(claims.region), attrs, expiresAt: payload.exp! * 1000 };
}
