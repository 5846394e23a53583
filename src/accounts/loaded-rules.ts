import { ArgumentError, checkOptions } from '../common/arguments.js';
import { type Duration, parseDuration } from '../common/units.js';
import type { Holding } from '../engine/accounting.js';
import { checkedTime } from '../engine/survey.js';
import type { ClientPlan } from '../identity/identity.js';
import { MAX_BLOCK_MS } from '../model/policy.js';
import type { Notifier } from '../notify/notifier.js';
import type { RuleCharge } from '../rules/demand.js';
import { clientIn } from '../rules/keys.js';
import type {
  BlockedClient,
  RuleChoice,
  RuleGrant,
  RuleLimitChoice,
  RulePeriod,
  Rules,
  RuleUsage,
} from '../rules/public-types.js';
import { RuleSet, type RuleSetOptions } from '../rules/rule-set.js';
import type { RuleSettings } from '../rules/settings.js';
import type { Observer } from '../stores/observers.js';
import type { Store } from '../stores/store.js';
import { type Account, accountOf, countsUnder, namesInWords, whyUncounted } from './account.js';
import { holdingFor, readStatements, type Statement } from './books.js';
import { type AccountChange, changeAccount } from './changes.js';
import { listBlocked, listPeriods, withStoredKeys } from './listing.js';
import { readUsage } from './usage.js';

const CHOICE = ['rule', 'name'];

interface LoadedRulesOptions extends RuleSetOptions {
  readonly notifier?: Notifier;
  /** Listens to the store for as long as the rules live. */
  readonly observer?: Observer | undefined;
  /** Whether `close` closes the store. */
  readonly ownsStore?: boolean;
}

/** What `loadRules` gives: to middleware a rule set, and to the application its clients' accounts. */
export class LoadedRules extends RuleSet implements Rules {
  readonly #options: LoadedRulesOptions;

  constructor(config: RuleSettings, store: Store, options: LoadedRulesOptions) {
    super(config, store, options);
    this.#options = options;
    options.notifier?.follow(this.compiled.values());
    if (options.observer) this.engine.store.observers.add(options.observer);
  }

  async usage(client: string | number, plan?: ClientPlan): Promise<RuleUsage[]> {
    const rowsOf = async (count: RuleCharge): Promise<RuleUsage[]> =>
      (await readUsage(this, count, plan)).map(([usage]) => ({ rule: count.rule.name, key: count.key, ...usage }));
    return (await Promise.all(accountOf(this, String(client), plan).counts.map(rowsOf))).flat();
  }

  async block(client: string | number, duration: Duration, options?: RuleChoice): Promise<void> {
    await this.#change(client, { kind: 'block', blockMs: parseDuration('duration', duration, MAX_BLOCK_MS) }, options);
  }

  unblock(client: string | number, options?: RuleChoice): Promise<void> {
    return this.#change(client, { kind: 'unblock' }, options);
  }

  reset(client: string | number, options?: RuleChoice): Promise<void> {
    return this.#change(client, { kind: 'reset' }, options);
  }

  async grant(client: string | number, units: number, options: Parameters<Rules['grant']>[2]): Promise<boolean> {
    const holding = await this.#holding('grant', client, options, ['id', 'for']);
    return this.engine.accounting.grant(holding, units, options.id, options.for);
  }

  async revoke(client: string | number, id: string, options: RuleLimitChoice = {}): Promise<number> {
    return this.engine.accounting.revoke(await this.#holding('grant', client, options), id);
  }

  async grants(client: string | number, options: RuleLimitChoice = {}): Promise<RuleGrant[]> {
    const statements = await this.#statements(client, options);
    return statements.flatMap(({ rule, key, grants }) => grants.map((grant) => ({ rule, key, ...grant })));
  }

  async override(
    client: string | number,
    limit: number | null,
    options: Parameters<Rules['override']>[2] = {},
  ): Promise<void> {
    await this.engine.accounting.override(
      await this.#holding('override', client, options, ['for']),
      limit,
      options.for,
    );
  }

  async history(client: string | number, options: RuleLimitChoice = {}): Promise<RulePeriod[]> {
    const statements = await this.#statements(client, options);
    return statements
      .flatMap(({ rule, key, history }) => history.map((period) => ({ rule, key, client: clientIn(key), ...period })))
      .sort((a, b) => b.start - a.start);
  }

  async *report(options: Parameters<Rules['report']>[0] = {}): AsyncGenerator<RulePeriod> {
    checkOptions('report', options, [...CHOICE, 'at']);
    for await (const { unit: _, ...period } of listPeriods(this, { ...options, at: checkedTime(options.at) }))
      yield period;
  }

  async *blocked(options: RuleChoice = {}): AsyncGenerator<BlockedClient> {
    checkOptions('blocked', options, ['rule']);
    yield* listBlocked(this, options);
  }

  forget(client: string | number): void {
    this.clients.forget(String(client));
  }

  async close(): Promise<void> {
    await this.#options.notifier?.close();
    if (this.#options.ownsStore) await this.store.close();
  }

  async #change(client: string | number, change: AccountChange, options: RuleChoice = {}): Promise<void> {
    checkOptions(change.kind, options, ['rule']);
    const name = checkedClient(client);
    // A block under a rule with several parts in `by` would hold only for the keys that happen to be there.
    const known = accountOf(this, name);
    const account = change.kind === 'block' ? known : await withStoredKeys(this, known, name, options.rule);
    await changeAccount(this, { ...account, counts: this.#countsOf(name, options, account) }, change);
  }

  async #holding(
    change: 'grant' | 'override',
    client: string | number,
    options: RuleLimitChoice,
    more: string[] = [],
  ): Promise<Holding> {
    checkOptions(change, options, [...CHOICE, ...more]);
    return holdingFor(this, this.#countsOf(checkedClient(client), options), change, options.name);
  }

  async #statements(client: string | number, options: RuleLimitChoice): Promise<Statement[]> {
    checkOptions('the call', options, CHOICE);
    const statements = await readStatements(this, this.#countsOf(checkedClient(client), options));
    return statements.filter(({ name }) => (options.name ?? name) === name);
  }

  /** Throws if there are none. */
  #countsOf(name: string, options: RuleChoice, account: Account = accountOf(this, name)): RuleCharge[] {
    const counts = account.range ? [] : countsUnder(account, options.rule);
    if (counts.length > 0) return counts;
    const names = namesInWords(this.rules.map((rule) => rule.name)) ?? 'none';
    const remedy = `${whyUncounted(this, name, account, options.rule)} The rules are: ${names}.`;
    if (options.rule === undefined || this.rule(options.rule)) throw new ArgumentError('client', name, remedy);
    throw new ArgumentError('rule', options.rule, remedy);
  }
}

function checkedClient(client: unknown): string {
  const name = typeof client === 'string' || Number.isFinite(client) ? String(client).trim() : '';
  if (name === '') throw new ArgumentError('client', client, 'Give an address, a client id or a key.');
  return name;
}
