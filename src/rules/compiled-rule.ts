import { textOf } from '../common/text.js';
import type { Sharing } from '../engine/waiting/waiter.js';
import { type Caller, type Clients, withoutBearer } from '../identity/clients.js';
import { Policy } from '../model/policy.js';
import { parseAddress } from '../request/address.js';
import { toolMatcher, toolsOf } from '../request/calls.js';
import { type Condition, surelyFits, valuesFit } from '../request/conditions.js';
import type { RequestBody, RequestFacts } from '../request/facts.js';
import type { Match } from '../request/match.js';
import { cookieValues, queryValues } from '../request/parameters.js';
import { paramIn, parsePathPattern } from '../request/patterns.js';
import { readingsOf } from '../request/target.js';
import type { Clock } from '../stores/store.js';
import type { RuleCharge } from './demand.js';
import { addressKey, clientKey, digestKey, isSecretName, keyMaker, otherKey, toolKey } from './keys.js';
import { type Plan, Plans } from './plans.js';
import { failurePolicyOf, type KeyPart, labelOf, type Rule, unitOf } from './rule.js';
import type { RuleSettings } from './settings.js';
import type { ThresholdListener } from './types.js';

/** What the rules of one file share. */
export interface RuleContext {
  readonly config: RuleSettings;
  readonly clock: Clock | undefined;
  readonly clients: Clients;
  readonly groupOf: (address: string | undefined) => string;
  readonly notifier: ThresholdListener | undefined;
}

type NamedPart = KeyPart & { readonly name: string };

/** Gives a part of a key for each value that the request has. */
type PartReader<Value = string> = (facts: RequestFacts, caller: Caller, body: RequestBody | undefined) => Value[];

/** The most counts of one rule that a request may be charged to. `keysFor` stops at one more. */
export const MAX_KEYS = 16;
const DEFAULT_MAX_BODY_BYTES = 1024 * 1024;
/** What a server of MCP's SDK takes. */
const DEFAULT_MAX_TOOL_BYTES = 4 * 1024 * 1024;
/** Room for images. */
const DEFAULT_MAX_PROMPT_BYTES = 50 * 1024 * 1024;

/** A rule with all that can be worked out before a request comes. */
export class CompiledRule {
  readonly rule: Rule;
  readonly match: Match;
  /** On the rule's own limits. */
  readonly policy: Policy;
  readonly plans: Plans;
  /** Whether its keys are addresses, clients or API keys, as the file's lists are. */
  readonly countsCallers: boolean;
  /** 0 if it needs no body. */
  readonly maxBodyBytes: number;
  /** Whether each call of a batch has a key of its own. */
  readonly readsCalls: boolean;
  readonly #context: RuleContext;
  readonly #parts: readonly PartReader[];
  readonly #shareParts: readonly PartReader[] | undefined;
  readonly #valuesFit: Condition;
  readonly #exceptions: readonly Condition[];
  readonly #isTool: (name: string) => boolean;
  readonly #toolExceptions: readonly { fits: Condition; isTool: (name: string) => boolean }[];

  constructor(rule: Rule, context: RuleContext) {
    const { name: scope, limits, ban, lease, notify } = rule;
    this.rule = rule;
    this.match = rule.match;
    this.policy = new Policy({
      scope,
      limits,
      ban,
      lease,
      thresholds: notify && {
        percents: notify.at,
        rule: scope,
        onCross: (event) => context.notifier?.crossed(event, rule),
        onPassed: (event) => context.notifier?.passed?.(event, rule),
        onCharging: (charge) => context.notifier?.charging?.(charge),
      },
      onStoreFailure: failurePolicyOf(rule, context.config.onStoreFailure),
      timeoutMs: context.config.storeTimeout,
      clock: context.clock,
    });
    this.#context = context;
    this.#parts = rule.by.map((part) => this.#readerOf(part));
    this.#shareParts = rule.share?.by.map((part) => this.#readerOf(part));
    this.#valuesFit = valuesFit(rule.match);
    this.#exceptions = (rule.except ?? []).filter(({ tool }) => !tool).map(surelyFits);
    this.#isTool = toolMatcher(rule.match.tool?.map((pattern) => pattern.toLowerCase()) ?? ['*']);
    this.#toolExceptions = (rule.except ?? []).flatMap((each) =>
      each.tool ? { fits: surelyFits(each), isTool: toolMatcher(each.tool) } : [],
    );
    this.readsCalls = rule.isForTools ?? rule.by.some(({ kind }) => kind === 'body');
    const readsPrompt = unitOf(rule) !== 'requests';
    const usualMax = readsPrompt
      ? DEFAULT_MAX_PROMPT_BYTES
      : rule.isForTools
        ? DEFAULT_MAX_TOOL_BYTES
        : DEFAULT_MAX_BODY_BYTES;
    this.maxBodyBytes =
      readsPrompt || this.readsCalls || rule.share?.by.some(({ kind }) => kind === 'body' || kind === 'tool')
        ? (rule.maxBodyBytes ?? usualMax)
        : 0;
    this.countsCallers = rule.by.every((part) => ('name' in part ? this.#holdsApiKey(part) : part.kind !== 'tool'));
    this.plans = new Plans(this.policy, rule.overrides);
  }

  planFor(caller: Caller): Plan {
    return this.plans.for(caller);
  }

  /** Undefined if the caller is unlimited. */
  chargeOn(key: string, caller: Caller, cost: number = this.rule.cost): RuleCharge | undefined {
    const { policy } = this.planFor(caller);
    const { rule } = this;
    if (policy && rule.notify && rule.metering) return { policy, key, cost, rule, isReservation: true };
    return policy && { policy, key, cost, rule };
  }

  /** Whether it applies to a request whose path, method and host fit. */
  appliesTo(facts: RequestFacts): boolean {
    return this.#valuesFit(facts) && !this.#exceptions.some((fits) => fits(facts));
  }

  /** Whether it applies to one call of such a request. As with paths, a match ignores case and an exception does not. */
  covers(facts: RequestFacts, call: RequestBody | undefined): boolean {
    if (!this.rule.isForTools) return true;
    const tools = call ? toolsOf(call) : [];
    if (!tools.some((name) => this.#isTool(name.toLowerCase()))) return false;
    return !this.#toolExceptions.some(({ fits, isTool }) => tools.every(isTool) && fits(facts));
  }

  /** Nearly always one. Where a value is repeated or can be read in several ways, the server may act on any of them. */
  keysFor(facts: RequestFacts, caller: Caller, body?: RequestBody): string[] {
    let keys: string[] | undefined;
    for (const read of this.#parts) {
      const found = read(facts, caller, body);
      const parts = found.length > 0 ? found : [this.keyForAddress(facts.address)];
      keys = keys?.flatMap((key) => parts.map((part) => `${key} ${part}`)).slice(0, MAX_KEYS + 1) ?? parts;
    }
    return keys!;
  }

  /** Undefined unless the rule shares. */
  sharingOf(facts: RequestFacts, caller: Caller, body?: RequestBody): Sharing | undefined {
    const parts = this.#shareParts?.map((read) => read(facts, caller, body)[0] ?? this.keyForAddress(facts.address));
    return parts && this.sharingAs(parts.join(' '), caller);
  }

  /** For a rule that shares. */
  sharingAs(share: string, caller: Caller): Sharing {
    const { weights, priority } = this.rule.share!;
    const tier = caller.tier?.toLowerCase() ?? '';
    return {
      share,
      weight: weights.get(tier) ?? 1,
      priority: priority.includes(tier) ? priority.length - priority.indexOf(tier) : 0,
    };
  }

  keyForAddress(address: string | undefined): string {
    return addressKey(this.#context.groupOf(address));
  }

  /** The key that a request would get if `value` were what the rule counts by. It names the client `id`, or an address. */
  keyForValue(value: string, id: string | undefined): string {
    const { by } = this.rule;
    const part = by[0]!;
    if (by.length > 1) return otherKey(id ?? value);
    if (part.kind === 'global') return 'global';
    if (part.kind === 'tool') return toolKey(value);
    if ('name' in part) return this.#keyMakerOf(part)(this.#holdsApiKey(part) ? value : (id ?? value));
    if (id === undefined) return this.keyForAddress(parseAddress(value));
    return part.kind === 'client' ? clientKey(id) : otherKey(id);
  }

  #holdsApiKey({ kind, name }: NamedPart): boolean {
    return kind === 'header' && (name === this.#context.config.clients.apiKeyHeader || name === 'authorization');
  }

  #keyMakerOf(part: NamedPart): (value: string) => string {
    const holdsApiKey = this.#holdsApiKey(part);
    const keyOf = keyMaker(labelOf(part), '=', holdsApiKey || part.kind === 'cookie' || isSecretName(part.name));
    // A login takes "Alice " for "alice".
    if (part.kind === 'body') return (value) => keyOf(value.normalize('NFKC').trim().toLowerCase());
    return holdsApiKey ? (value) => keyOf(withoutBearer(value)) : keyOf;
  }

  #readerOf(part: KeyPart): PartReader {
    if (!('name' in part)) {
      if (part.kind === 'client') return (_, { id }) => (id === undefined ? [] : [clientKey(id)]);
      if (part.kind === 'tool')
        return (_facts, _caller, body) => [...new Set(body && toolsOf(body))].slice(0, MAX_KEYS + 1).map(toolKey);
      return () => (part.kind === 'global' ? ['global'] : []);
    }
    const { config, clients } = this.#context;
    if (part.kind === 'header' && part.name === config.clients.apiKeyHeader && clients.knowsKeys) {
      // Where keys can be checked, a made-up one must not bring a fresh count, alone or beside a real one.
      const label = labelOf(part);
      return (_, { keyDigest }) => (keyDigest ? [digestKey(label, keyDigest)] : []);
    }
    const keyOf = this.#keyMakerOf(part);
    const read = this.#valueReaderOf(part);
    return (facts, caller, body) => {
      const keys: string[] = [];
      for (const value of read(facts, caller, body)) {
        const key = value && keyOf(value);
        if (key && !keys.includes(key) && keys.push(key) > MAX_KEYS) break;
      }
      // Two clients that have no team must not share one budget for being behind one address.
      if (keys.length === 0 && part.kind === 'attr' && caller.id !== undefined) keys.push(clientKey(caller.id));
      return keys;
    };
  }

  #valueReaderOf({ kind, name }: NamedPart): PartReader<string | undefined> {
    if (kind === 'attr') return (_, { attrs }) => (attrs && Object.hasOwn(attrs, name) ? [textOf(attrs[name])] : []);
    if (kind === 'header') return (facts) => [facts.header(name)];
    if (kind === 'query') return ({ target }) => queryValues(target, name);
    if (kind === 'cookie') return (facts) => cookieValues(facts.header('cookie'), name);
    if (kind === 'body') return (_facts, _caller, body) => [...new Set(body?.values(name))];
    const patterns = (this.match.path ?? []).map(parsePathPattern);
    return ({ target }) =>
      readingsOf(target).map((segments) => patterns.map((steps) => paramIn(steps, segments, name)).find(Boolean));
  }
}
