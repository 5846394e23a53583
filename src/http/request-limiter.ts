import { ArgumentError, listOf, optionalFunction } from '../common/arguments.js';
import { andThen, type MaybePromise } from '../common/promises.js';
import type { Warn } from '../common/warnings.js';
import { storedPartOf } from '../engine/adaptive/index.js';
import type { Identity } from '../identity/identity.js';
import type { Decision } from '../model/decision.js';
import { parseAddress, TRUSTS_EVERYONE, TrustedProxies } from '../request/address.js';
import type { RequestBody, RequestFacts } from '../request/facts.js';
import { ABANDONED } from '../rules/admission.js';
import { Demand, type RuleCharge } from '../rules/demand.js';
import { enforce } from '../rules/enforce.js';
import type { Terms } from '../rules/rule.js';
import type { RuleSettings } from '../rules/settings.js';
import { type Cors, DEFAULT_API_KEY_HEADER, parseCors, parseDialects } from '../rules/settings.js';
import { isDelayed } from '../rules/stages.js';
import type { Admission, Enforcement } from '../rules/types.js';
import { encoderFor, type ProblemEncoder, type Refusal } from './dialects.js';
import { headerNamesOf, headerWriter } from './headers.js';
import { limiterNameOf, safeName } from './labels.js';
import { LLM_HEADER_NAMES, llmLimitHeaders } from './llm-headers.js';
import { asToolFailure } from './mcp.js';
import { EXPOSE_HEADERS } from './merge.js';
import { type CommonOptions, optionalText, type RulesOptions } from './options.js';
import { problemOf } from './refusal.js';
import { type HttpRequest, LiveFacts } from './request.js';
import { attachTrail, type Trail } from './trail.js';
import type { Answer } from './types.js';

const WARNINGS = {
  forwarded:
    'A request came with forwarded headers, and no proxy is trusted, so it was counted by the address of its socket. ' +
    'If there is a proxy in front, all its clients share one count: list its address in trustedProxies.',
  noAddress: 'A request had no address, so it shares one count with all such requests.',
  onSockets: 'Behind a proxy on a Unix socket, add unix to trustedProxies. Otherwise give a key.',
};

const SKIPPED = new Demand([], undefined, 'exempt');

/** The rules of a file, or a bare limiter's one rule. */
export interface RuleSource<Native> extends Enforcement {
  readonly config?: RuleSettings;
  demandFor(facts: RequestFacts, identity: Identity | undefined, native: Native): MaybePromise<Demand>;
  usesAddress(charges: readonly RuleCharge[], facts: RequestFacts): boolean;
}

type RequestOptions<Native> = CommonOptions<Native> & Pick<RulesOptions<Native>, 'identify'>;

/** Turns an HTTP request into what to do with it, for the gateway, `/v1/auth` and every middleware. */
export class RequestLimiter<Native> {
  /** The rate limit headers for a decision, in the chosen dialects. */
  readonly headersFor: (decision: Decision) => string[];
  /** Passes each message on once. */
  readonly warn: Warn;
  readonly #rules: RuleSource<Native>;
  readonly #skip: RequestOptions<Native>['skip'];
  readonly #identify: RequestOptions<Native>['identify'];
  readonly #encode: ProblemEncoder;
  readonly #contact: string | undefined;
  readonly #proxies: TrustedProxies;
  /** Whether the user has said which proxies to trust, which outranks the framework's setting. */
  readonly #hasOwnTrust: boolean;
  readonly #apiKeyHeader: string;
  readonly #cors: Cors;
  readonly #exposed: string;

  /** The options replace the file's keys of the same name. */
  constructor(rules: RuleSource<Native>, warn: Warn, options: RequestOptions<Native> = {}) {
    this.warn = warn;
    this.#rules = rules;
    const file = this.#rules.config;
    const dialects = (options.headers === undefined && file?.headers) || parseDialects(options.headers);
    const isLlm = file?.errors === 'llm';
    const inDialects = headerWriter(dialects);
    this.headersFor = isLlm ? (decision) => inDialects(decision).concat(llmLimitHeaders(decision)) : inDialects;
    this.#encode = encoderFor(file?.errors);
    this.#contact = optionalText('contact', options.contact ?? file?.contact);
    this.#skip = optionalFunction('skip', options.skip);
    this.#identify = optionalFunction('identify', options.identify);
    this.#proxies = new TrustedProxies(listOf(options.trustedProxies ?? file?.trustedProxies ?? []));
    this.#hasOwnTrust = options.trustedProxies !== undefined || !this.#proxies.isEmpty;
    this.#apiKeyHeader = file?.clients.apiKeyHeader ?? DEFAULT_API_KEY_HEADER;
    this.#cors = options.cors === undefined ? (file?.cors ?? true) : parseCors(options.cors);
    this.#exposed = ['Retry-After', ...headerNamesOf(dialects), ...(isLlm ? LLM_HEADER_NAMES : [])].join(', ');
    if (this.#proxies.isEveryone) warn(TRUSTS_EVERYONE);
  }

  /** It answers at once when the engine and the user's functions do. It throws or rejects only if those functions do. */
  decide(request: HttpRequest, native: Native): MaybePromise<Answer> {
    const { peerAddress, trail } = request;
    if (trail && this.#rules.config) attachTrail(native as object, trail).files.push(this.#rules.config.rules);
    const peer = peerAddress === undefined ? undefined : parseAddress(peerAddress);
    const isProxy = this.#proxies.has(peer);
    const resolved = isProxy || this.#hasOwnTrust ? undefined : request.resolveAddress?.(this.warn);
    const address = isProxy
      ? this.#proxies.clientBehind(peer, request.header('x-forwarded-for'))
      : ((resolved === undefined ? peer : parseAddress(resolved)) ?? peer);
    const facts = new LiveFacts(request, address, isProxy || address !== peer, this.#apiKeyHeader);
    // Otherwise hanging up would be a way round blocks and bans, and a way to pass for a proxy on a Unix socket.
    if (peerAddress === undefined && request.hasLostPeer) return this.#answer(facts, trail, SKIPPED, ABANDONED);

    const doubt = isProxy ? undefined : this.#doubtAbout(request, facts, this.#hasOwnTrust || resolved !== undefined);
    const demand =
      this.#skip || this.#identify
        ? this.#askApplication(facts, native)
        : this.#rules.demandFor(facts, undefined, native);
    if (demand instanceof Promise) return demand.then((known) => this.#enforce(facts, trail, known, doubt));
    return this.#enforce(facts, trail, demand, doubt);
  }

  refusalFor({ problem, decision, refusedBy }: Admission, body?: RequestBody): Refusal {
    const why = problem ?? problemOf(decision!, refusedBy, this.#rules.config?.currency);
    const refusal = this.#encode(why, this.#contact);
    if (!refusedBy?.rule.isForTools) return refusal;
    return asToolFailure(refusal, why, body?.json, why.detail === refusedBy.rule.message);
  }

  /** A warning, if the address is probably not the client's. */
  #doubtAbout(request: HttpRequest, facts: RequestFacts, knowsProxies: boolean): string | undefined {
    if (facts.address === undefined) return `${WARNINGS.noAddress} ${request.addressRemedy ?? WARNINGS.onSockets}`;
    if (knowsProxies) return undefined;
    const forwarded = facts.header('x-forwarded-for') ?? facts.header('forwarded') ?? facts.header('x-real-ip');
    return forwarded ? WARNINGS.forwarded : undefined;
  }

  #askApplication(facts: RequestFacts, native: Native): MaybePromise<Demand> {
    const [skip, identify] = [this.#skip, this.#identify];
    return andThen(skip?.(native), (skips): MaybePromise<Demand> => {
      if (skips) return SKIPPED;
      // A preflight brings no credentials to identify.
      return andThen(facts.isPreflight ? undefined : identify?.(native), (identity) => {
        if (identity && typeof identity !== 'object')
          throw new ArgumentError('identify', typeof identity, 'Return { id, tier }, or nothing.');
        return this.#rules.demandFor(facts, identity || undefined, native);
      });
    });
  }

  #enforce(
    facts: RequestFacts,
    trail: Trail | undefined,
    whole: Demand,
    doubt: string | undefined,
  ): MaybePromise<Answer> {
    if (doubt && !whole.verdict && this.#rules.usesAddress(whole.charges, facts)) this.warn(doubt);
    const demand = trail?.charges.length ? { ...whole, charges: unpaid(whole.charges, trail.charges) } : whole;
    const admission = enforce(this.#rules, demand, facts);
    if (admission instanceof Promise) return admission.then((known) => this.#answer(facts, trail, demand, known));
    return this.#answer(facts, trail, demand, admission);
  }

  #answer(
    facts: RequestFacts,
    trail: Trail | undefined,
    { charges, caller, body, call }: Demand,
    admission: Admission,
  ): Answer {
    const { allowed, decision, decisions, flags, reservation, givingBack, refusedBy, abandoned } = admission;
    if (trail) extend(trail, admission, charges);
    const headers = decision ? this.headersFor(reservation?.isTimed ? storedPartOf(decision) : decision) : [];
    const refusal = allowed ? undefined : this.refusalFor(admission, body);
    const origin = (refusal || headers.length > 0) && this.#cors ? facts.header('origin') : undefined;
    if (origin !== undefined) {
      headers.push(EXPOSE_HEADERS, this.#exposed);
      refusal?.headers.push(...this.#permissionFor(origin));
    }
    const flag =
      flags.length > 0 ? flags.map((name) => safeName(name || limiterNameOf(decision!))).join(', ') : undefined;
    return {
      facts,
      caller,
      body,
      call,
      refusal,
      headers,
      decision,
      charges,
      decisions,
      flag,
      reservation,
      givingBack,
      refusedBy,
      abandoned,
    };
  }

  /** A refusal never reaches the application's own CORS handling, so a page could not otherwise read it. */
  #permissionFor(origin: string): string[] {
    if (typeof this.#cors === 'boolean') return ['access-control-allow-origin', '*'];
    if (!this.#cors.has(origin)) return [];
    return ['access-control-allow-origin', origin, 'access-control-allow-credentials', 'true', 'vary', 'Origin'];
  }
}

function extend(trail: Trail, { allowed, reservation }: Admission, charges: readonly RuleCharge[]): void {
  // Our refusal, or our queue, is not the latency of the server that earlier middleware is timing.
  for (const earlier of trail.reservations) {
    if (!allowed) earlier.stopTiming('unused');
    else if (charges.some(isDelayed)) earlier.restartTiming();
  }
  if (allowed) trail.charges.push(...charges);
  if (reservation) trail.reservations.push(reservation);
}

/** A charge that may only flag, or be given back, must not stand in for one that may not. */
const bindingForce = ({ action, countStatuses = new Set() }: Terms): string =>
  `${action === 'flag'} ${[...countStatuses]}`;

/** What is left to charge of a request that has met some of these limits before. */
function unpaid(charges: readonly RuleCharge[], charged: readonly RuleCharge[]): RuleCharge[] {
  return charges.flatMap((charge) => {
    const cost = charged
      .filter(({ policy, key }) => policy === charge.policy && key === charge.key)
      .filter(({ rule }) => bindingForce(rule) === bindingForce(charge.rule))
      .reduce((left, paid) => (paid.estimate ? 0 : left - paid.cost), charge.cost);
    return cost > 0 ? { ...charge, cost } : [];
  });
}
