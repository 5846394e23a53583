import { ArgumentError } from '../common/arguments.js';
import { textOf } from '../common/text.js';
import type { Clock } from '../stores/store.js';
import type { OwnerSource, OwnLimits } from './cache.js';
import type { Identity } from './identity.js';

const TIMEOUT_MS = 2000;

/** `lookupKey`, or the endpoint. */
export interface Lookup {
  readonly maxOpen: number;
  ask(...asked: Parameters<OwnerSource['ask']>): Promise<Identity | null | undefined | 'skipped'>;
}

/** The owners of API keys, as a lookup gives them. */
export function keySource(
  lookup: Lookup,
  ttlMs: number,
  now: Clock,
  readLimits: (limits: unknown) => OwnLimits | undefined,
): OwnerSource {
  const ask: OwnerSource['ask'] = async (question, signal, isKnown) => {
    const found = await lookup.ask(question, signal, isKnown);
    if (found === 'skipped') return undefined;
    if (found && typeof found !== 'object') throw new ArgumentError('owner', found, 'Return { id, tier }, or nothing.');
    if (!found) return { owner: undefined, until: now() + ttlMs };
    // A copy, so that the cache does not hold on to a whole row of a database.
    const owner = {
      id: textOf(found.id),
      tier: textOf(found.tier),
      region: textOf(found.region),
      attrs: found.attrs,
      limits: readLimits(found.limits),
      keyDigest: question.digest,
    };
    return { owner, until: now() + ttlMs };
  };
  return { maxOpen: lookup.maxOpen, timeoutMs: TIMEOUT_MS, ask };
}
