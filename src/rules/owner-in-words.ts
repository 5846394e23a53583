// Apart from keys.ts, which needs Node, since middleware on the edge words refusals too.

import { percentDecoded } from '../request/target.js';

/** Whose count a key is, such as `team red` or `client ada and model large-1`. */
export function ownerInWords(key: string): string {
  const inWords = (part: string): string => {
    const [, name, value] = /^(?:\w+:(?=[^=#]*[=#]))?([^:=#]*)(?:[:=](.*))?/.exec(
      part.replace(/^(ip|client|key|tool):/, '$1='),
    )!;
    if (part === 'global') return 'everyone together';
    const label = name === 'ip' ? 'address' : name!;
    return value === undefined ? `this ${label}` : `${label} ${percentDecoded(value)}`;
  };
  return key.split(' ').map(inWords).join(' and ');
}
