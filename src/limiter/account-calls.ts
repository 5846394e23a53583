import { ArgumentError, oneOf } from '../common/arguments.js';
import { type Duration, parseDuration } from '../common/units.js';
import { type Holding, limitFor } from '../engine/accounting.js';
import type { Engine } from '../engine/engine.js';
import { blockOf, checkedTime, historyOf, periodsAt, type Reading, survey, viewsOf } from '../engine/survey.js';
import { type GrantBalance, grantsIn, type Period } from '../model/books/statement.js';
import { MAX_BLOCK_MS, type Policy } from '../model/policy.js';
import { type Usage, usageOf } from '../model/usage.js';
import type { BlockedKey, GrantOptions, KeyPeriod, LimitChoice, OverrideOptions, ReportOptions } from './types.js';

const CHOICE_OPTIONS = ['name', 'limits'];

/** The calls of a limiter that read or change a key's account, and decide nothing. */
export abstract class AccountCalls {
  abstract readonly engine: Engine;
  abstract readonly policy: Policy;

  /** Checks a call's options, and gives the policy on the limits that they bring, or else on the limiter's own. */
  protected abstract policyFor(options: LimitChoice, known: readonly string[]): Policy;

  async usage(key: string, options: LimitChoice = {}): Promise<Usage[]> {
    const statuses = await this.engine.read(this.#chosen(options), checkedKey(key));
    return statuses.map((status) => usageOf(status, options.limits !== undefined));
  }

  async block(key: string, duration: Duration): Promise<void> {
    await this.engine.block(this.policy, checkedKey(key), parseDuration('duration', duration, MAX_BLOCK_MS));
  }

  async unblock(key: string): Promise<void> {
    await this.engine.block(this.policy, checkedKey(key), 0);
  }

  async reset(key: string): Promise<void> {
    await this.engine.reset(this.policy, checkedKey(key));
  }

  async grant(key: string, units: number, options: GrantOptions): Promise<boolean> {
    const holding = this.#holding('grant', key, options, ['id', 'for']);
    return this.engine.accounting.grant(holding, units, options.id, options.for);
  }

  async revoke(key: string, id: string, options: LimitChoice = {}): Promise<number> {
    return this.engine.accounting.revoke(this.#holding('grant', key, options), id);
  }

  async grants(key: string, options: LimitChoice = {}): Promise<GrantBalance[]> {
    return (await this.engine.read(this.#quotas(options), checkedKey(key))).flatMap(grantsIn);
  }

  async override(key: string, limit: number | null, options: OverrideOptions = {}): Promise<void> {
    await this.engine.accounting.override(this.#holding('override', key, options, ['for']), limit, options.for);
  }

  async history(key: string, options: LimitChoice = {}): Promise<Period[]> {
    const charge = { policy: this.#quotas(options), key: checkedKey(key), cost: 1 };
    return historyOf({ charge, statuses: await this.engine.read(charge.policy, key) });
  }

  async *report(options: ReportOptions = {}): AsyncGenerator<KeyPeriod> {
    const [policy, at] = [this.#quotas(options, ['at']), checkedTime(options.at)];
    for await (const page of this.#survey(policy)) {
      for (const reading of page)
        for (const period of periodsAt(reading, at)) yield { key: reading.charge.key, ...period };
    }
  }

  async *blocked(): AsyncGenerator<BlockedKey> {
    for await (const page of this.#survey(viewsOf(this.policy).guard)) {
      for (const reading of page) {
        const block = blockOf(reading);
        if (block) yield { key: reading.charge.key, ...block };
      }
    }
  }

  /** The policy on the limits that the options choose. */
  #chosen(options: LimitChoice, more: readonly string[] = []): Policy {
    const policy = this.policyFor(options, [...CHOICE_OPTIONS, ...more]);
    if (options.name === undefined) return policy;
    const name = oneOf(
      'name',
      options.name,
      policy.limits.map((limit) => limit.name),
    );
    return policy.with({ limits: policy.limits.filter((limit) => limit.name === name) });
  }

  #quotas(options: LimitChoice, more?: readonly string[]): Policy {
    const policy = this.#chosen(options, more);
    const { quotas } = viewsOf(policy);
    if (quotas.limits.length > 0) return quotas;
    throw new ArgumentError(
      'limits',
      policy.limits.map(({ name }) => name).join(', '),
      'Only a calendarQuota has periods and grants.',
    );
  }

  #holding(change: 'grant' | 'override', key: string, options: LimitChoice, more?: readonly string[]): Holding {
    const policy = this.#chosen(options, more);
    return { policy, key: checkedKey(key), limit: limitFor(change, policy.limits, options.name) };
  }

  #survey(policy: Policy): AsyncGenerator<Reading[]> {
    return survey(this.engine.store, (scope, key) => (scope === policy.scope ? { policy, key, cost: 1 } : undefined));
  }
}

export function checkedKey(key: string): string {
  if (typeof key === 'string') return key;
  throw new ArgumentError('key', key, 'Use a string.');
}
