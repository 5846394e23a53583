import type { KeyPart, Rule } from './rule.js';
import type { RuleSettings } from './settings.js';

/** Whether the owner of a key gives the value of this part of `by`. */
const isOfOwner = (part: KeyPart, { clients }: RuleSettings): boolean =>
  part.kind === 'attr' || (part.kind === 'header' && part.name === clients.apiKeyHeader);

/** `unknown: reject` holds where an unknown caller would be counted by address, and could be refused. */
export const needsKnownCaller = ({ by, shadow, action }: Rule, config: RuleSettings): boolean =>
  config.clients.unknown === 'reject' &&
  !shadow &&
  action !== 'flag' &&
  by.some((part) => part.kind === 'client' || isOfOwner(part, config));

/** Whether the rules read more of a key's owner than the id and the tier. */
export const needsWholeOwner = (config: RuleSettings): boolean =>
  config.rules.some(
    ({ by, overrides }) => by.some((part) => isOfOwner(part, config)) || overrides.some(({ region }) => region),
  );
