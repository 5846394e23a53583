import { ArgumentError, checkOptions, listOf, optionalFunction } from '../common/arguments.js';
import { andThen, type MaybePromise } from '../common/promises.js';
import type { Warn } from '../common/warnings.js';
import { storedPartOf } from '../engine/adaptive/index.js';
import type { Decision } from '../model/decision.js';
import { parseAddress, TRUSTS_EVERYONE, TrustedProxies } from '../request/address.js';
import { ABANDONED } from '../rules/admission.js';
import { enforce } from '../rules/enforce.js';
import type { Terms } from '../rules/rule.js';
import type { RuleSet } from '../rules/rule-set.js';
import type { RuleSettings } from '../rules/settings.js';
import { type Cors, DEFAULT_API_KEY_HEADER, parseCors, parseDialects } from '../rules/settings.js';
import { isDelayed } from '../rules/stages.js';
import type { Admission, Demand, Enforcement, RuleCharge } from '../rules/types.js';
import { headerNamesOf, headerWriter } from './headers.js';
import { limiterNameOf, safeName } from './labels.js';
import { LimiterRule } from './limiter-rule.js';
import { LLM_HEADER_NAMES, llmLimitHeaders } from './llm-errors.js';
import { EXPOSE_HEADERS } from './merge.js';
import { knownOptions, optionalText, type RequestLimitOptions, type RulesOptions } from './options.js';
import { llmRefusalWriter, refusalWriter } from './refusal.js';
import { type HttpRequest, isPreflight } from './request.js';
import { attachTrail, type Trail } from './trail.js';
import type { Answer } from './types.js';

const WARNINGS = {
  forwarded:
    'A request came with forwarded headers, and no proxy is trusted, so it was counted by the address of its socket. ' +
    'If there is a proxy in front, all its clients share one count: list its address in trustedProxies.',
  noAddress:
    'A request had no address, so it shares one count with all such requests. ' +
    'Behind a proxy on a Unix socket, add unix to trustedProxies. Otherwise give a key.',
};

/** The rules of a file, or a bare limiter's one rule. */
interface RuleSource<Native> extends Enforcement {
  readonly config?: RuleSettings;
  chargesFor(request: HttpRequest, native: Native): MaybePromise<Demand>;
  usesAddress(charges: readonly RuleCharge[], request: HttpRequest): boolean;
}

function rulesIn<Native>(options: RequestLimitOptions<Native>, warn: Warn): RuleSource<Native> {
  if (options.rules === undefined) return new LimiterRule(options, warn);
  // Not instanceof: importing the class would bring the YAML reader into every bundle.
  if (typeof (options.rules as RuleSet | null)?.chargesFor === 'function') return options.rules as RuleSet;
  throw new ArgumentError('rules', options.rules, 'Pass the result of `await loadRules(file)`.');
}

/** Turns an HTTP request into what to do with it, for the gateway, `/v1/auth` and every middleware. */
export class RequestLimiter<Native> {
  /** The rate limit headers for a decision, in the chosen dialects. */
  readonly headersFor: (decision: Decision) => string[];
  readonly refusalFor: ReturnType<typeof refusalWriter>;
  /** Passes each message on once. */
  readonly warn: Warn;
  readonly #rules: RuleSource<Native>;
  readonly #skip: RequestLimitOptions<Native>['skip'];
  readonly #identify: RulesOptions<Native>['identify'];
  readonly #proxies: TrustedProxies;
  /** Whether the user has said which proxies to trust, which outranks the framework's setting. */
  readonly #hasOwnTrust: boolean;
  readonly #apiKeyHeader: string;
  readonly #cors: Cors;
  readonly #exposed: string;

  /** `ownOptions` are those that an adapter reads itself. */
  constructor(options: RequestLimitOptions<Native>, warn: Warn, ownOptions: readonly string[] = []) {
    const known = [...knownOptions(options), ...ownOptions];
    const given = Object.entries(options).filter(([, value]) => value !== undefined);
    checkOptions('rateLimit', Object.fromEntries(given), known);
    this.warn = warn;
    this.#rules = rulesIn(options, warn);
    const file = this.#rules.config;
    const dialects = (options.headers === undefined && file?.headers) || parseDialects(options.headers);
    const isLlm = file?.errors === 'llm';
    const inDialects = headerWriter(dialects);
    this.headersFor = isLlm ? (decision) => inDialects(decision).concat(llmLimitHeaders(decision)) : inDialects;
    this.refusalFor = (isLlm ? llmRefusalWriter : refusalWriter)(
      optionalText('contact', options.contact ?? file?.contact),
    );
    this.#skip = optionalFunction('skip', options.skip);
    this.#identify = options.rules && optionalFunction('identify', options.identify);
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
    // Otherwise hanging up would be a way round blocks and bans, and a way to pass for a proxy on a Unix socket.
    if (peerAddress === undefined && request.hasLostPeer) return this.#answer(request, ABANDONED);
    const doubt = this.#findClient(request, peerAddress === undefined ? undefined : parseAddress(peerAddress));
    request.isPreflight = request.method === 'OPTIONS' && isPreflight(request, this.#apiKeyHeader);
    const demand =
      this.#skip || this.#identify ? this.#askApplication(request, native) : this.#rules.chargesFor(request, native);
    if (demand instanceof Promise) return demand.then((known) => this.#enforce(request, known, doubt));
    return this.#enforce(request, demand, doubt);
  }

  /** Sets the client's address. Gives a warning if that is probably not the client's. */
  #findClient(request: HttpRequest, peer: string | undefined): string | undefined {
    if (this.#proxies.has(peer)) {
      request.address = this.#proxies.clientBehind(peer, request.header('x-forwarded-for'));
      request.viaTrustedProxy = true;
      return undefined;
    }
    const resolved = this.#hasOwnTrust ? undefined : request.resolveAddress?.(this.warn);
    request.address = resolved === undefined ? peer : (parseAddress(resolved) ?? peer);
    request.viaTrustedProxy = request.address !== peer;
    if (request.address === undefined) return WARNINGS.noAddress;
    if (this.#hasOwnTrust || resolved !== undefined) return undefined;
    const forwarded = request.header('x-forwarded-for') ?? request.header('forwarded') ?? request.header('x-real-ip');
    return forwarded ? WARNINGS.forwarded : undefined;
  }

  #askApplication(request: HttpRequest, native: Native): MaybePromise<Demand> {
    const [skip, identify] = [this.#skip, this.#identify];
    return andThen(skip?.(native), (skips): MaybePromise<Demand> => {
      if (skips) return 'exempt';
      // A preflight brings no credentials to identify.
      return andThen(request.isPreflight ? undefined : identify?.(native), (identity) => {
        if (identity && typeof identity !== 'object')
          throw new ArgumentError('identify', typeof identity, 'Return { id, tier }, or nothing.');
        request.identity = identity || undefined;
        return this.#rules.chargesFor(request, native);
      });
    });
  }

  #enforce(request: HttpRequest, demand: Demand, doubt: string | undefined): MaybePromise<Answer> {
    if (!Array.isArray(demand)) return this.#answer(request, enforce(this.#rules, demand, request) as Admission);
    if (doubt && this.#rules.usesAddress(demand, request)) this.warn(doubt);
    const charges = request.trail?.charges.length ? unpaid(demand, request.trail.charges) : demand;
    const admission = enforce(this.#rules, charges, request);
    if (admission instanceof Promise) return admission.then((known) => this.#answer(request, known, charges));
    return this.#answer(request, admission, charges);
  }

  #answer(request: HttpRequest, admission: Admission, charges?: readonly RuleCharge[]): Answer {
    const { allowed, decision, flags, reservation, refusedBy, abandoned } = admission;
    if (request.trail) extend(request.trail, admission, charges);
    const headers = decision ? this.headersFor(reservation?.isTimed ? storedPartOf(decision) : decision) : [];
    const refusal = allowed ? undefined : this.refusalFor(admission);
    const origin = decision && this.#cors ? request.header('origin') : undefined;
    if (origin !== undefined) {
      if (refusal || headers.length > 0) headers.push(EXPOSE_HEADERS, this.#exposed);
      refusal?.headers.push(...this.#permissionFor(origin));
    }
    const flag =
      flags.length > 0 ? flags.map((name) => safeName(name || limiterNameOf(decision!))).join(', ') : undefined;
    return { request, refusal, headers, decision, flag, reservation, refusedBy, abandoned };
  }

  /** A refusal never reaches the application's own CORS handling, so a page could not otherwise read it. */
  #permissionFor(origin: string): string[] {
    if (typeof this.#cors === 'boolean') return ['access-control-allow-origin', '*'];
    if (!this.#cors.has(origin)) return [];
    return ['access-control-allow-origin', origin, 'access-control-allow-credentials', 'true', 'vary', 'Origin'];
  }
}

function extend(trail: Trail, { allowed, reservation }: Admission, charges: readonly RuleCharge[] = []): void {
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
      .reduce((left, paid) => left - paid.cost, charge.cost);
    return cost > 0 ? { ...charge, cost } : [];
  });
}
