import { ArgumentError, optionalFunction } from '../../common/arguments.js';
import { type Warn, warner } from '../../common/warnings.js';
import type { Refusal } from '../../http/dialects.js';
import { LimiterRule } from '../../http/limiter-rule.js';
import { TOOL_REFUSAL_STATUS } from '../../http/mcp.js';
import { RequestLimiter, type RuleSource } from '../../http/request-limiter.js';
import type { Answer } from '../../http/types.js';
import { type ResolvedOptions, type RespondOption, type RouteOptions, withSource } from './options.js';

/** Its headers replace any of the same name. */
export type OwnRefusal = Omit<Refusal<string | Uint8Array<ArrayBuffer>>, 'type'>;

function sourceIn<Request>(options: ResolvedOptions<Request>, warn: Warn): RuleSource<Request> {
  if (options.rules === undefined) return new LimiterRule(options, warn);
  // Not instanceof: importing the class would bring all that reads a rule into every bundle.
  if ('demandFor' in Object(options.rules)) return options.rules as unknown as RuleSource<Request>;
  throw new ArgumentError('rules', options.rules, 'Pass the result of `await loadRules(file)`.');
}

/** A request limiter with the `respond` option, which every adapter has. */
export class Middleware<Request> extends RequestLimiter<Request> {
  readonly respond: RespondOption<Request>['respond'];

  constructor(given: RouteOptions<Request>, ownOptions: readonly string[] = [], warn: Warn = warner(), place?: string) {
    const options = withSource(given, ownOptions, place);
    super(sourceIn(options, warn), warn, options);
    this.respond = optionalFunction('respond', options.respond);
  }

  /** The refusal as `respond` wants it. That hears only of a limit's, and not of a 400 or a 401. */
  async ownRefusal({ refusal, decision }: Answer, request: Request): Promise<OwnRefusal> {
    const { status, body, type: ownType } = refusal!;
    const typed = (type: string, body: string): OwnRefusal => ({ status, headers: ['content-type', type], body });
    const { respond } = this;
    // An MCP client would wait for ever for a reply in any other form.
    const own = status === TOOL_REFUSAL_STATUS ? undefined : decision && (await respond?.(request, decision));
    if (own === undefined || own === null || isSender(own)) return typed(ownType, body);
    if (typeof own === 'string') return typed('text/plain; charset=utf-8', own);
    if (!isResponse(own)) return typed('application/json; charset=utf-8', JSON.stringify(own));
    // A copy, so that one response can serve for every refusal.
    const copy = new Uint8Array(await own.clone().arrayBuffer());
    return { status: own.status, headers: [...own.headers].flat(), body: copy };
  }
}

// Not instanceof, since some servers replace the global class.
const isResponse = (value: unknown): value is Response => typeof (value as Response)?.arrayBuffer === 'function';

/** Some frameworks send a `Response` that is thrown. What they make of anything else is not known here. */
export const statusOfThrown = (thrown: unknown): number | undefined => (isResponse(thrown) ? thrown.status : undefined);

/** `(request) => request.res.json(...)` has answered by itself, and returns the framework's response. */
const isSender = (value: { getHeader?: unknown }): boolean => typeof value.getHeader === 'function';

/** To a `next` callback, anything else that is thrown could mean "go on". */
export function asError(thrown: unknown): Error {
  return typeof thrown === 'object' && thrown !== null ? (thrown as Error) : new Error(String(thrown));
}
