import type { KeyTable } from './key-table.js';

export interface LookupSettings {
  readonly url: string;
  readonly token?: string | undefined;
  /** In milliseconds. */
  readonly ttl: number;
  readonly maxKeys: number;
}

export interface JwtSettings {
  readonly jwksUrl?: string | undefined;
  readonly secret?: string | undefined;
  readonly publicKeyFile?: string | undefined;
  /** The text of `publicKeyFile`, once that has been read. */
  publicKey?: string;
  readonly issuer?: string[] | undefined;
  readonly audience?: string[] | false | undefined;
  readonly claims: {
    readonly id: string;
    readonly tier?: string | undefined;
    readonly region?: string | undefined;
    readonly attrs?: Readonly<Record<string, string>> | undefined;
  };
}

/** How callers are recognised: a rules file's `clients`. Header names are in lower case. */
export interface ClientSettings {
  readonly apiKeyHeader: string;
  readonly idHeader?: string | undefined;
  readonly tierHeader?: string | undefined;
  readonly regionHeader?: string | undefined;
  readonly keys: KeyTable;
  readonly keysFile?: string | undefined;
  readonly lookup?: LookupSettings | undefined;
  readonly jwt?: JwtSettings | undefined;
  /** If it is not set, unknown callers are refused only by an upstream that holds a key. */
  readonly unknown?: 'allow' | 'reject' | undefined;
}
