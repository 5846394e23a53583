import type { IncomingMessage, ServerResponse } from 'node:http';
import { andThen, type MaybePromise } from '../../common/promises.js';
import type { Warn } from '../../common/warnings.js';
import type { Config } from '../../config/config.js';
import { FLAG_HEADER } from '../../http/flag.js';
import { TOOL_REFUSAL_STATUS } from '../../http/mcp.js';
import { NodeRequest, sendRefusal } from '../../http/node.js';
import type { Answer } from '../../http/types.js';
import type { BodySource } from '../../request/facts.js';
import { Problem } from '../../request/problem.js';
import type { Rule } from '../../rules/rule.js';
import type { Runtime } from '../runtime.js';

/** With `?deny=403`, it has the status that the client should get. */
const STATUS_HEADER = 'x-sluicegate-status';

const NO_BODY =
  'The proxy did not pass a body on to /v1/auth, so a rule by body: counted by address, and one for a tool counted nothing. ' +
  "Set Traefik's forwardBody, or use the gateway.";

/** The request that a proxy is asking about. */
class ForwardedRequest extends NodeRequest {
  readonly #method: string;

  constructor(
    request: IncomingMessage,
    response: ServerResponse,
    readonly warn: Warn,
  ) {
    super(request, response, required(request, 'x-forwarded-uri'));
    this.#method = required(request, 'x-forwarded-method').toUpperCase();
  }

  override get method(): string {
    return this.#method;
  }

  override get host(): string | undefined {
    return this.header('x-forwarded-host') ?? super.host;
  }

  override async readBody(maxBytes: number, sender: string): Promise<BodySource> {
    const source = await super.readBody(maxBytes, sender);
    if (source === undefined && this.header('content-type') !== undefined) this.warn(NO_BODY);
    return source;
  }
}

// A guess would quietly switch off every rule that matches on what is missing.
function required({ headers }: IncomingMessage, name: string): string {
  if (headers[name]) return headers[name] as string;
  throw new Problem(400, `The header ${name} is missing. Have the proxy set it from the client's request.`);
}

function asksFor403(query: URLSearchParams): boolean {
  const deny = query.get('deny');
  if (deny === null || deny === '403') return deny !== null;
  throw new Problem(400, 'deny can only be 403, which is for nginx. Without it, a refusal has its own status.');
}

const needsResponse = (rule: Rule): boolean =>
  rule.countStatuses !== undefined ||
  [rule, ...rule.overrides].some(({ limits }) => limits.some((limit) => limit.isHeld));

/** Answers nginx's auth_request, Traefik's forwardAuth and Caddy's forward_auth. */
export class AuthRoute {
  readonly #runtime: Runtime;
  #warnedOf: Config | undefined;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  handle(request: IncomingMessage, query: URLSearchParams, response: ServerResponse): MaybePromise<undefined> {
    const refusesWith403 = asksFor403(query);
    const { limiter } = this.#runtime;
    const answer = limiter.decide(new ForwardedRequest(request, response, limiter.warn), undefined);
    return andThen(answer, (known) => this.#send(response, known, refusesWith403));
  }

  #send(response: ServerResponse, answer: Answer, refusesWith403: boolean): undefined {
    const { flag, reservation } = answer;
    // A proxy would take that status for a yes.
    const refusal =
      answer.refusal?.status === TOOL_REFUSAL_STATUS ? { ...answer.refusal, status: 429 } : answer.refusal;
    if (reservation) {
      void reservation.end(undefined);
      this.#warnOfUnseenResponses();
    }
    if (!refusal) {
      const headers = answer.headers.concat('content-length', '0');
      if (flag !== undefined) headers.push(FLAG_HEADER, flag);
      response.writeHead(200, headers).end();
    } else if (refusesWith403) {
      sendRefusal(response, { ...refusal, status: 403 }, answer.headers.concat(STATUS_HEADER, `${refusal.status}`));
    } else sendRefusal(response, refusal, answer.headers);
  }

  #warnOfUnseenResponses(): void {
    const { config, log } = this.#runtime;
    if (this.#warnedOf === config) return;
    this.#warnedOf = config;
    const rules = config.rules.filter(needsResponse).map(({ name }) => name);
    if (rules.length === 0) return;
    log.warn(
      { rules },
      '/v1/auth never sees a response, so there countStatuses counts every request and a concurrency limit holds no slot',
    );
  }
}
