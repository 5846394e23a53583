import type { Identity } from '../identity/identity.js';
import type { BodySource, RequestBody, RequestFacts } from '../request/facts.js';
import type { Trail } from './trail.js';

/** A request as any framework has it. Members are read only when needed, so getters are welcome. */
export abstract class HttpRequest implements RequestFacts {
  abstract readonly method: string;
  /** The whole target as it came, with its query. A full URL will do. */
  abstract readonly target: string;
  abstract readonly host: string | undefined;
  /** The other end of the socket. */
  abstract readonly peerAddress: string | undefined;
  /** Whether there is no `peerAddress` only because the connection is dead. */
  abstract readonly hasLostPeer: boolean;
  /** Only middleware has one. */
  trail: Trail | undefined = undefined;

  // The request limiter works these out.
  address: string | undefined = undefined;
  viaTrustedProxy = false;
  isPreflight = false;
  identity: Identity | undefined = undefined;
  clientId: string | undefined = undefined;
  body: RequestBody | undefined = undefined;

  /** The client's address according to a framework that was told to trust a proxy. `trustedProxies` outranks it. */
  resolveAddress?(warn: (message: string) => void): string | undefined;

  /** The name is in lower case. Repeated headers are joined by commas. */
  abstract header(name: string): string | undefined;

  abstract readBody(maxBytes: number): Promise<BodySource>;

  /** Aborts when the client leaves. It is only asked for when a request may be delayed. */
  abstract signal(): AbortSignal | undefined;
}

/** Whether an OPTIONS request is a browser's. One with a body or credentials is only dressed up as that. */
export function isPreflight(request: Pick<RequestFacts, 'header'>, apiKeyHeader: string): boolean {
  const has = (name: string): boolean => request.header(name) !== undefined;
  const hasBody = has('transfer-encoding') || (request.header('content-length') ?? '0') !== '0';
  const hasCredentials = has('authorization') || has('cookie') || has(apiKeyHeader);
  return has('origin') && has('access-control-request-method') && !hasBody && !hasCredentials;
}
