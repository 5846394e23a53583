import { ArgumentError, checkOptions } from '../../common/arguments.js';

export const DEFAULT_PREFIX = 'sluicegate:';

/** What a URL says about a server. */
export interface ServerAddress {
  /** The URL as messages give it, with no password in it. */
  readonly name: string;
  readonly scheme: string;
  readonly host: string;
  readonly port: number;
  readonly username: string | undefined;
  readonly password: string | undefined;
  /** The number in the path. */
  readonly db: number | undefined;
}

/** Anything that is not plainly a scheme, a host, a port or a database could be part of a password. */
export function redacted(value: unknown): unknown {
  if (typeof value !== 'string') return value;
  const [, scheme = '', secret, rest = ''] = /^(\s*[\w+-]+:\/\/)?(.*@)?(.*)$/s.exec(value)!;
  const isPlain = !/[?,=]/.test(secret ?? '') && /^([\w.-]*|\[[\da-f:]+\])(:\d{1,5})?(\/\w*)?\s*$/i.test(rest);
  return `${scheme}${secret ? '***@' : ''}${isPlain ? rest : '***'}`;
}

/** `checkOptions`, for a function that is easily handed a URL in place of its options. */
export function checkStoreOptions(owner: string, options: unknown, known: readonly string[]): void {
  checkOptions(owner, redacted(options), known);
}

export function parseEndpoint(argument: string, url: unknown, schemes: string[], defaultPort: number): ServerAddress {
  const invalid = (remedy: string): Error => new ArgumentError(argument, redacted(url), remedy);
  const form = `Write ${schemes.map((scheme) => `${scheme}://host:${defaultPort}`).join(' or ')}.`;
  const escaping = 'In a password, write % / ? and # as %25 %2F %3F and %23.';
  const parsed = typeof url === 'string' && URL.canParse(url) ? new URL(url) : undefined;
  const scheme = parsed?.protocol.slice(0, -1) ?? '';
  if (!parsed?.hostname || !schemes.includes(scheme) || !/^(\/\d*)?$/.test(parsed.pathname) || parsed.hash) {
    throw invalid(String(url).includes('@') ? `${form} ${escaping}` : form);
  }
  if (parsed.search) throw invalid(`Settings go in the store's options, not after a ?. ${escaping}`);
  try {
    return {
      name: `${scheme}://${parsed.host}`,
      scheme,
      host: parsed.hostname.replace(/^\[|\]$/g, ''),
      port: Number(parsed.port || defaultPort),
      username: decodeURIComponent(parsed.username) || undefined,
      password: decodeURIComponent(parsed.password) || undefined,
      db: parsed.pathname.length > 1 ? Number(parsed.pathname.slice(1)) : undefined,
    };
  } catch {
    throw invalid(escaping);
  }
}
