import { ArgumentError, checkOptions } from '../common/arguments.js';
import { type Duration, parseDuration } from '../common/units.js';
import type { ClientPlan } from '../identity/identity.js';
import { MAX_BLOCK_MS } from '../limiter/limiter.js';
import type { Notifier } from '../notify/notifier.js';
import type { RuleCharge } from '../rules/demand.js';
import type { RuleChoice, Rules, RuleUsage } from '../rules/public-types.js';
import { RuleSet, type RuleSetOptions } from '../rules/rule-set.js';
import type { RuleSettings } from '../rules/settings.js';
import type { Observer } from '../stores/observers.js';
import type { Store } from '../stores/store.js';
import { accountOf, countsUnder, namesInWords, whyUncounted } from './account.js';
import { type AccountChange, changeAccount } from './changes.js';
import { readUsage } from './usage.js';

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

  forget(client: string | number): void {
    this.clients.forget(String(client));
  }

  async close(): Promise<void> {
    await this.#options.notifier?.close();
    if (this.#options.ownsStore) await this.store.close();
  }

  async #change(client: string | number, change: AccountChange, options: RuleChoice = {}): Promise<void> {
    checkOptions(change.kind, options, ['rule']);
    const name = typeof client === 'string' || Number.isFinite(client) ? String(client).trim() : '';
    if (name === '') throw new ArgumentError('client', client, 'Give an address, a client id or a key.');
    const account = accountOf(this, name);
    const counts = account.range ? [] : countsUnder(account, options.rule);
    if (counts.length > 0) return changeAccount(this, { ...account, counts }, change);

    const names = namesInWords(this.rules.map((rule) => rule.name)) ?? 'none';
    const remedy = `${whyUncounted(this, name, account, options.rule)} The rules are: ${names}.`;
    if (options.rule === undefined || this.rule(options.rule)) throw new ArgumentError('client', client, remedy);
    throw new ArgumentError('rule', options.rule, remedy);
  }
}
