import type { Identity } from '../rules/public-types.js';
import type { RequestFacts } from '../rules/types.js';
import type { GateRequest } from './types.js';

/** Whether an OPTIONS request is a browser's. One with a body or credentials is only dressed up as that. */
export function isPreflight(request: Pick<GateRequest, 'header'>, apiKeyHeader: string): boolean {
  const has = (name: string): boolean => request.header(name) !== undefined;
  const hasBody = has('transfer-encoding') || (request.header('content-length') ?? '0') !== '0';
  const hasCredentials = has('authorization') || has('cookie') || has(apiKeyHeader);
  return has('origin') && has('access-control-request-method') && !hasBody && !hasCredentials;
}

/** A request whose client has been worked out. */
export class Visit implements RequestFacts {
  readonly method: string;
  readonly isPreflight: boolean;
  identity: Identity | undefined = undefined;

  constructor(
    readonly request: GateRequest,
    readonly address: string | undefined,
    readonly viaTrustedProxy: boolean,
    apiKeyHeader: string,
  ) {
    this.method = request.method;
    this.isPreflight = this.method === 'OPTIONS' && isPreflight(request, apiKeyHeader);
  }

  get target(): string {
    return this.request.target;
  }

  get host(): string | undefined {
    return this.request.host;
  }

  header(name: string): string | undefined {
    return this.request.header(name);
  }

  signal(): AbortSignal | undefined {
    return this.request.signal();
  }
}
