import protobuf from 'protobufjs';
import { MAX_COUNT, show } from '../../../common/arguments.js';
import type { Warn } from '../../../common/warnings.js';
import { Problem } from '../../../request/problem.js';
import type { RuleOutcome } from '../../../rules/types.js';
import type { Runtime } from '../../runtime.js';
import { MAX_LIST_LENGTH } from '../bounds.js';
import { type Domains, envoyPaths, limitOf, loadEnvoyFiles } from './files.js';
import { decideHits, type Hit, isOver } from './hits.js';
import { overrideOf } from './limit.js';
import { type Domain, type EnvoyLimit, keyOf } from './matching.js';
import type { Descriptor, RateLimitRequest, RateLimitResponse } from './messages.js';
import { DetailedNames } from './metric-names.js';
import { type Matched, responseOf } from './response.js';

/** Answers Envoy's ShouldRateLimit, whichever way the call came. */
export class EnvoyService {
  readonly #runtime: Runtime;
  readonly #warn: Warn;
  readonly #names = new DetailedNames();
  #domains: Domains = new Map();

  /** Reads the Envoy files, now and with each reload. */
  static async open(runtime: Runtime, warn: Warn): Promise<EnvoyService> {
    const service = new EnvoyService(runtime, warn);
    const prepare = async (config: Runtime['config']): Promise<() => void> => {
      await Promise.all(envoyPaths(config).map((path) => runtime.watch(path)));
      const domains = await loadEnvoyFiles(config, (message) => runtime.log.warn(message), runtime.store);
      return () => {
        service.#domains = domains;
      };
    };
    (await prepare(runtime.config))();
    runtime.beforeReload(prepare);
    return service;
  }

  private constructor(runtime: Runtime, warn: Warn) {
    this.#runtime = runtime;
    this.#warn = warn;
  }

  async shouldRateLimit(request: RateLimitRequest): Promise<RateLimitResponse> {
    const matches = this.#match(request);
    const hits = matches.map(({ hit }) => hit).filter((hit) => hit !== undefined);
    const allowed = await decideHits(this.#runtime.rules.engine, hits);
    this.#report(hits, allowed);

    // An error, unlike OVER_LIMIT, leaves the choice to Envoy's own failure_mode_deny.
    const unanswered = allowed ? undefined : hits.find((hit) => !hit.rule.shadow && isUnanswered(hit));
    if (unanswered) throw new Problem(503, `The store is ${unanswered.decision!.reason}.`);
    return responseOf(allowed, matches);
  }

  #report(all: readonly Hit[], allowed: boolean): void {
    const hits = all.filter((hit) => !hit.isRefund);
    const { onOutcome, onAdmission } = this.#runtime.rules;
    if (onOutcome) for (const hit of hits) onOutcome(hit, outcomeOf(hit, allowed), hit.decision!);
    if (!onAdmission) return;
    const refusedBy = allowed ? undefined : hits.find((hit) => isOver(hit) && !hit.rule.shadow);
    const decisions = hits.filter(({ rule }) => rule.shadow).map(({ decision }) => decision!);
    onAdmission({ charges: hits }, { allowed, decision: refusedBy?.decision, decisions, refusedBy, abandoned: false });
  }

  #match(request: RateLimitRequest): Matched[] {
    const { descriptors } = request;
    if (request.domain === '') throw new Problem(400, 'domain is empty. Name the domain of an Envoy file.');
    if (descriptors.length === 0 || descriptors.length > MAX_LIST_LENGTH) {
      throw new Problem(400, `descriptors has ${descriptors.length} entries. Send from 1 to ${MAX_LIST_LENGTH}.`);
    }
    const domain = this.#domains.get(request.domain);
    if (!domain) {
      this.#warn(`No file in service.envoy has the domain ${show(request.domain)}, so its requests all pass.`);
      return descriptors.map(() => ({}));
    }
    const matches = descriptors.map((descriptor, i) => this.#matchOne(request, domain, descriptor, i));
    if (!matches.some(({ limit }) => limit?.replaces.length)) return matches;
    const replaced = new Set(matches.flatMap(({ limit }) => limit?.replaces ?? []));
    return matches.map((match) => (match.hit && replaced.has(match.hit.limit.current.name) ? {} : match));
  }

  #matchOne(request: RateLimitRequest, domain: Domain, descriptor: Descriptor, index: number): Matched {
    const { entries, isNegativeHits: isRefund } = descriptor;
    const path = descriptor.limit ? undefined : domain.root.follow(entries);
    const limit = descriptor.limit ? overriding(request.domain, domain, descriptor, index) : path?.at(-1)?.limit;
    if (!limit?.policy) return { limit };

    const cost = costOf(request, descriptor);
    if (cost === 0 && !isRefund && path && !limit.chargesRefusals) {
      this.#warn(
        `${limit.rule.name} was asked with hits_addend 0. That passes until the count is above the limit, ` +
          'and it only gets there if the rate_limit has charge_refusals: true.',
      );
    }
    const rule = path ? this.#names.termsFor(request.domain, entries, path, limit) : limit.rule;
    const key = keyOf(entries, path);
    const hit = { policy: limit.policy, key, cost, rule, limit, isRefund, decision: undefined, status: undefined };
    return { limit, hit };
  }
}

const isUnanswered = ({ decision }: Hit): boolean =>
  decision?.reason === 'unavailable' || decision?.reason === 'overloaded';

function costOf(request: RateLimitRequest, { hitsAddend }: Descriptor): number {
  if (!hitsAddend) return request.hitsAddend || 1;
  return Math.min(protobuf.util.LongBits.from(hitsAddend.value).toNumber(true), MAX_COUNT);
}

function overriding(name: string, domain: Domain, descriptor: Descriptor, index: number): EnvoyLimit {
  const { requestsPerUnit, unit } = descriptor.limit!;
  const limit = overrideOf(requestsPerUnit, unit);
  if (!limit) throw new Problem(400, `descriptors[${index}].limit.unit is ${unit}. Send a unit, such as MINUTE.`);
  return limitOf({ rate_limit: limit }, `${name}.override`, domain)!;
}

function outcomeOf(hit: Hit, allowed: boolean): RuleOutcome {
  if (isOver(hit)) return hit.rule.shadow ? 'shadowed' : 'refused';
  return allowed || hit.rule.shadow ? 'allowed' : 'spared';
}
