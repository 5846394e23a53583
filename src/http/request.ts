import type { BodySource, RequestFacts } from '../request/facts.js';
import type { Trail } from './trail.js';

/** A request as any framework has it. Members are read only when needed, so getters are welcome. */
export interface HttpRequest extends Pick<RequestFacts, 'method' | 'target' | 'host' | 'header'> {
  /** The other end of the socket. */
  readonly peerAddress: string | undefined;
  /** Whether there is no `peerAddress` only because the connection is dead. */
  readonly hasLostPeer: boolean;
  /** What to do about a missing address, if that would not have come from a socket. */
  readonly addressRemedy?: string | undefined;
  /** Only middleware has one. */
  readonly trail?: Trail;
  /** The client's address according to a framework that was told to trust a proxy. `trustedProxies` outranks it. */
  resolveAddress?(warn: (message: string) => void): string | undefined;
  readBody(maxBytes: number, sender: string): Promise<BodySource>;
  signal(): AbortSignal | undefined;
}

/** A request whose client's address has been worked out. */
export class LiveFacts implements RequestFacts {
  readonly isPreflight: boolean;
  readonly #request: HttpRequest;

  constructor(
    request: HttpRequest,
    readonly address: string | undefined,
    readonly viaTrustedProxy: boolean,
    apiKeyHeader: string,
  ) {
    this.#request = request;
    this.isPreflight = request.method === 'OPTIONS' && isPreflight(request, apiKeyHeader);
  }

  get method(): string {
    return this.#request.method;
  }

  get target(): string {
    return this.#request.target;
  }

  get host(): string | undefined {
    return this.#request.host;
  }

  header(name: string): string | undefined {
    return this.#request.header(name);
  }

  readBody(maxBytes: number, sender: string): Promise<BodySource> {
    return this.#request.readBody(maxBytes, sender);
  }

  signal(): AbortSignal | undefined {
    return this.#request.signal();
  }
}

/** Whether an OPTIONS request is a browser's. One with a body or credentials is only dressed up as that. */
export function isPreflight(request: Pick<RequestFacts, 'header'>, apiKeyHeader: string): boolean {
  const has = (name: string): boolean => request.header(name) !== undefined;
  const hasBody = has('transfer-encoding') || (request.header('content-length') ?? '0') !== '0';
  const hasCredentials = has('authorization') || has('cookie') || has(apiKeyHeader);
  return has('origin') && has('access-control-request-method') && !hasBody && !hasCredentials;
}
