/** Set on a request that is over a `flag` rule's limit. It lists the rules. */
export const FLAG_HEADER = 'x-ratelimit-exceeded';

/** CGI, WSGI and Rack read an underscore as a dash, so such spellings are the flag too. */
export function isFlagHeader(name: string): boolean {
  return name.length === FLAG_HEADER.length && name.toLowerCase().replaceAll('_', '-') === FLAG_HEADER;
}

const flags = new WeakMap<object, string>();

/**
 * The flag that a request must carry from here on, or nothing if it must carry none. It is remembered beside the
 * request, so a second limiter can tell the first one's flag, which it keeps, from a client's.
 */
export function markRequest(request: object, flag: string | undefined): string | undefined {
  const earlier = flags.get(request);
  if (flag === undefined) return earlier;
  const all = earlier === undefined ? flag : `${earlier}, ${flag}`;
  flags.set(request, all);
  return all;
}
