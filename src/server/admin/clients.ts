import { type Account, accountOf, countsUnder, rulesOf, whyUncounted } from '../../accounts/account.js';
import { type AccountChange, changeAccount } from '../../accounts/changes.js';
import { readStandings, type Standings } from '../../accounts/usage.js';
import { ArgumentError, checkOptions } from '../../common/arguments.js';
import { parseDuration } from '../../common/units.js';
import { MAX_BLOCK_MS } from '../../limiter/limiter.js';
import { Problem } from '../../request/problem.js';
import { canRefuse } from '../../rules/enforce.js';
import { clientIn } from '../../rules/keys.js';
import type { Runtime } from '../runtime.js';
import type { Activity } from './activity.js';
import { describeBlock, keysOf, warningsAbout } from './consequences.js';

export interface AccountReport extends Standings {
  /** Why a change to this client may do less, or more, than it seems to. */
  readonly warnings: string[];
}

export interface ChangeReport extends AccountReport {
  /** False if the client's requests will be admitted and refused just as before. */
  readonly hasEffect: boolean;
  readonly message: string;
}

const LOGGED_AS = { block: 'client blocked', unblock: 'client unblocked', reset: 'client reset' };
const WHO = ['client', 'rule'];

function clientOf(call: unknown, fields: readonly string[]): string {
  checkOptions('the call', call, fields);
  const { client } = call as { client?: unknown };
  if (typeof client === 'string' && client.trim() !== '') return client.trim();
  throw new ArgumentError('client', client, 'Give an address, a client id, or a key as the dashboard shows it.');
}

/** What an operator can do with one client. Each call takes `client`, and `rule` to leave the other rules alone. */
export class ClientApi {
  readonly #runtime: Runtime;
  readonly #activity: Activity;

  constructor(runtime: Runtime, activity: Activity) {
    this.#runtime = runtime;
    this.#activity = activity;
  }

  lookUp(call: unknown): Promise<AccountReport> {
    return this.#report(this.#accountOf(call, WHO));
  }

  async reset(call: unknown): Promise<ChangeReport> {
    const account = this.#accountOf(call, WHO);
    const before = await this.#report(account);
    const held = before.usage.some(({ used }) => used > 0) || before.rules.some(({ blocked }) => blocked);
    await this.#change(account, { kind: 'reset' });
    const counts = `${keysOf(account.counts)} under ${rulesOf(account.counts)}`;
    const message = held ? `Cleared the counts and blocks of ${counts}.` : `There was nothing to clear for ${counts}.`;
    return {
      ...(await this.#report(account)),
      warnings: before.warnings,
      hasEffect: held && !account.listing,
      message,
    };
  }

  async block(call: unknown): Promise<ChangeReport> {
    const account = this.#accountOf(call, [...WHO, 'duration']);
    const { duration } = call as { duration?: unknown };
    // As text, so that a bare number is refused: nobody can tell its unit.
    const blockMs = parseDuration('duration', typeof duration === 'number' ? String(duration) : duration, MAX_BLOCK_MS);
    await this.#change(account, { kind: 'block', blockMs });
    const message =
      account.listing === 'exempt'
        ? `Did not block ${keysOf(account.counts)}.`
        : describeBlock(account.counts, blockMs);
    const hasEffect = !account.listing && !account.range && account.counts.some(canRefuse);
    return { ...(await this.#report(account)), hasEffect, message };
  }

  async unblock(call: unknown): Promise<ChangeReport> {
    const account = this.#accountOf(call, WHO);
    const before = await this.#report(account);
    const lifted = account.counts.filter((_, i) => before.rules[i]!.blocked);
    await this.#change(account, { kind: 'unblock' });
    const message =
      lifted.length > 0
        ? `Lifted the block of ${keysOf(lifted)} under ${rulesOf(lifted)}.`
        : `There was no block to lift for ${keysOf(account.counts)}.`;
    return { ...(await this.#report(account)), hasEffect: !account.listing && lifted.some(canRefuse), message };
  }

  /** Drops what this instance has cached of the client's lookups, and says how many API keys that was. */
  forget(call: unknown): { forgotten: number } {
    const client = clientOf(call, ['client']);
    return { forgotten: this.#runtime.rules.clients.forget(clientIn(client) ?? client) };
  }

  #change(account: Account, change: AccountChange): Promise<unknown> {
    return changeAccount(this.#runtime.rules, account, change, (confirmed) => {
      const counts = confirmed.map(({ rule, key }) => ({ rule: rule.name, key }));
      const { kind, ...terms } = change;
      this.#runtime.log.info({ counts, ...terms }, LOGGED_AS[kind]);
    });
  }

  async #report(account: Account): Promise<AccountReport> {
    const { rules } = this.#runtime;
    const standings = await readStandings(rules, account.counts);
    return { ...standings, warnings: warningsAbout(account, standings, rules, this.#activity.traffic) };
  }

  #accountOf(call: unknown, fields: readonly string[]): Account {
    const client = clientOf(call, fields);
    const { rule } = call as { rule?: unknown };
    const { rules, config } = this.#runtime;
    const account = this.#activity.complete(accountOf(rules, client), client);
    const counts = countsUnder(account, rule);
    // Callers of the decision service choose their own keys, which may be spelt like a range.
    if (counts.length > 0 && (!account.range || config.service)) return { ...account, counts };
    throw new Problem(404, whyUncounted(rules, client, account, rule));
  }
}
