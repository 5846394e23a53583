import type { Unit } from '../../common/amounts.js';
import { ArgumentError, checkOptions } from '../../common/arguments.js';
import { formatDuration, parseDuration } from '../../common/units.js';
import { type Holding, MAX_LASTING_MS } from '../../engine/accounting.js';
import { StoreError } from '../../model/outcome.js';
import { MAX_BLOCK_MS } from '../../model/policy.js';
import { Problem } from '../../request/problem.js';
import type { RuleCharge } from '../../rules/demand.js';
import { canRefuse } from '../../rules/enforce.js';
import type { RuleSet } from '../../rules/rule-set.js';
import { namesInWords, rulesOf } from '../account.js';
import { holdingFor } from '../books.js';
import { type AccountChange, changeAccount, shortenedBy } from '../changes.js';
import { readStandings, type Standing, type Standings } from '../usage.js';
import {
  amountInWords,
  describeBlock,
  describeLongerBlock,
  keysOf,
  NO_TRAFFIC,
  type RecentTraffic,
} from './consequences.js';
import { type Dossier, readDossier } from './dossier.js';
import { type AccountSearch, type FoundAccount, findAccount, searchAccount } from './search.js';

export interface ChangeReport extends Dossier {
  /** False if the client's requests will be admitted and refused just as before. */
  readonly hasEffect: boolean;
  readonly message: string;
}

export interface DeskOptions extends Pick<AccountSearch, 'takesRanges' | 'onProgress'> {
  /** Hears each change that the store has confirmed. */
  readonly log: (details: object, message: string) => void;
  readonly traffic?: RecentTraffic;
  /** Default: amounts come as they are stored, with money in millionths. */
  readonly readAmount?: (value: unknown, unit: Unit) => number;
}

type DeskCall = Readonly<Record<string, unknown>> & { readonly client: string };

/** The limit that a grant or an override is meant for. */
interface AmendmentTarget {
  readonly holding: Holding;
  /** Its key, rule and name in words. */
  readonly place: string;
  amount(units: number): string;
  log(terms: object, message: string): void;
}

const LOGGED_AS = { block: 'client blocked', unblock: 'client unblocked', reset: 'client reset' };

const blocksIn = ({ rules }: Standings, except: readonly Standing[] = []) =>
  rules.flatMap((each) =>
    each.block && !except.includes(each) ? { rule: each.rule, key: each.key, ...each.block } : [],
  );

/** Each call takes `client`, and `rule` to leave the other rules alone. */
export function deskCall(call: unknown, ...fields: string[]): DeskCall {
  checkOptions('the call', call, ['client', ...fields]);
  const { client } = call as { client?: unknown };
  if (typeof client === 'string' && client.trim() !== '') return { ...(call as object), client: client.trim() };
  throw new ArgumentError('client', client, 'Give an address, a client id, or a key as the dashboard shows it.');
}

/** As text, so that a bare number is refused: nobody can tell its unit. */
const durationIn = (argument: string, value: unknown, maxMs: number): number =>
  parseDuration(argument, typeof value === 'number' ? String(value) : value, maxMs);

const lastingIn = (call: DeskCall): number | undefined =>
  call.for === undefined || call.for === null ? undefined : durationIn('for', call.for, MAX_LASTING_MS);

const lasting = (forMs: number | undefined): string => (forMs ? `for ${formatDuration(forMs)}` : 'with no end');

/** What an operator can do with one client, through the admin API or the command, and what each change did in words. */
export class SupportDesk {
  readonly #rules: RuleSet;
  readonly #options: DeskOptions;
  readonly #traffic: RecentTraffic;

  constructor(rules: RuleSet, options: DeskOptions) {
    this.#rules = rules;
    this.#options = options;
    this.#traffic = options.traffic ?? NO_TRAFFIC;
  }

  async lookUp(given: unknown): Promise<Dossier> {
    return this.#report(await searchAccount(this.#rules, this.#searchFor(deskCall(given, 'rule'))));
  }

  async reset(given: unknown): Promise<ChangeReport> {
    const account = await searchAccount(this.#rules, this.#searchFor(deskCall(given, 'rule')));
    const before = await this.#report(account);
    const cleared = before.usage.filter(({ used }) => used > 0);
    const was = {
      cleared: cleared.map(({ rule, key, name, used, unit }) => ({ rule, key, name, used, unit })),
      lifted: blocksIn(before),
    };
    const unseen = await this.#change(account, { kind: 'reset' }, was);
    const held = cleared.length + was.lifted.length + unseen.length > 0;
    const counts = account.counts.length > 0 ? `${keysOf(account.counts)} under ${rulesOf(account.counts)}` : '';
    const items = [
      ...cleared.map(({ rule, name, used, unit }) => `${this.#inWords(used, unit)} of ${name} (${rule})`),
      ...was.lifted.map(({ rule, cause }) => `a ${cause} (${rule})`),
      ...unseen.map(({ rule }) => `a count under the client's own plan (${rule.name})`),
    ];
    const message = held
      ? `Cleared the counts and blocks of ${counts}. That was ${namesInWords(items)}.`
      : `There was nothing to clear for ${counts || account.owner}.`;
    const report = await this.#report(account);
    return {
      ...report,
      warnings: held ? before.warnings : report.warnings,
      hasEffect: held && !account.listing,
      message,
    };
  }

  /** A block or a ban that ends later stays, unless the call says `shorten`. */
  async block(given: unknown): Promise<ChangeReport> {
    const call = deskCall(given, 'rule', 'duration', 'shorten');
    const account = findAccount(this.#rules, this.#searchFor(call));
    const blockMs = durationIn('duration', call.duration, MAX_BLOCK_MS);
    if (typeof (call.shorten ?? false) !== 'boolean')
      throw new ArgumentError('shorten', call.shorten, 'Use true or false.');
    const before = await readStandings(this.#rules, account.counts);
    const longer = shortenedBy(this.#rules, before, blockMs);
    const kept = call.shorten ? [] : longer;
    const counts =
      account.listing === 'exempt' ? [] : account.counts.filter((_, i) => !kept.includes(before.rules[i]!));
    await this.#change({ ...account, counts }, { kind: 'block', blockMs }, { replaced: blocksIn(before, kept) });
    const outcome = call.shorten ? 'This block has shortened that.' : 'That stays, unless you ask to shorten it.';
    const caveats = [
      ...longer.map((each) => `${describeLongerBlock(each)} ${outcome}`),
      account.blockWarning ?? [],
    ].flat();
    const done =
      counts.length > 0 ? describeBlock(counts, blockMs) : `Did not block ${keysOf(account.counts) ?? account.owner}.`;
    const report = await this.#report(account);
    return {
      ...report,
      warnings: [...caveats, ...report.warnings],
      hasEffect: !account.listing && !account.range && counts.some(canRefuse),
      message: [done, ...caveats].join(' '),
    };
  }

  async unblock(given: unknown): Promise<ChangeReport> {
    const account = await searchAccount(this.#rules, this.#searchFor(deskCall(given, 'rule')));
    const before = await readStandings(this.#rules, account.counts);
    const lifted = account.counts.filter((_, i) => before.rules[i]!.blocked);
    await this.#change(account, { kind: 'unblock' }, { lifted: blocksIn(before) });
    const message =
      lifted.length > 0
        ? `Lifted the block of ${keysOf(lifted)} under ${rulesOf(lifted)}.`
        : `There was no block to lift for ${keysOf(account.counts) ?? account.owner}.`;
    return { ...(await this.#report(account)), hasEffect: !account.listing && lifted.some(canRefuse), message };
  }

  grant(given: unknown): Promise<ChangeReport> {
    const call = deskCall(given, 'rule', 'name', 'units', 'id', 'for');
    return this.#amend('grant', call, async ({ holding, place, amount, log }) => {
      const [units, forMs] = [this.#amountIn(call.units, holding), lastingIn(call)];
      if (!(await this.#rules.engine.accounting.grant(holding, units, call.id, forMs)))
        return [false, `Nothing was added, since ${place} has already had the grant ${call.id}.`];
      log({ units, id: call.id, forMs }, 'credit granted');
      return [true, `Granted ${amount(units)} to ${place}, ${lasting(forMs)}. Its id is ${call.id}.`];
    });
  }

  revoke(given: unknown): Promise<ChangeReport> {
    const call = deskCall(given, 'rule', 'name', 'id');
    return this.#amend('grant', call, async ({ holding, place, amount, log }) => {
      const units = await this.#rules.engine.accounting.revoke(holding, call.id);
      log({ units, id: call.id }, 'grant revoked');
      if (units > 0) return [true, `Took back the ${amount(units)} left of a grant to ${place}.`];
      return [false, `Nothing was taken back, since ${place} has nothing left of a grant ${call.id}.`];
    });
  }

  /** A `limit` of null lifts it. */
  override(given: unknown): Promise<ChangeReport> {
    const call = deskCall(given, 'rule', 'name', 'limit', 'for');
    return this.#amend('override', call, async ({ holding, place, amount, log }) => {
      const [limit, forMs] = [call.limit === null ? null : this.#amountIn(call.limit, holding), lastingIn(call)];
      const previous = await this.#rules.engine.accounting.override(holding, limit, forMs);
      log({ limit, previous, forMs }, limit === null ? 'override lifted' : 'limit overridden');
      const was = previous === undefined ? undefined : `the override of ${amount(previous)}`;
      if (limit === null) return [!!was, was ? `Lifted ${was} for ${place}.` : `There was no override for ${place}.`];
      return [
        true,
        `Set a limit of ${amount(limit)} for ${place}, ${lasting(forMs)}${was ? `, in place of ${was}` : ''}.`,
      ];
    });
  }

  async #amend(
    change: 'grant' | 'override',
    call: DeskCall,
    make: (target: AmendmentTarget) => Promise<[hasEffect: boolean, message: string]>,
  ): Promise<ChangeReport> {
    const account = findAccount(this.#rules, this.#searchFor(call));
    if (account.counts.length === 0)
      throw new Problem(404, `Each rule counts ${account.owner} together with something else. Give one whole key.`);
    const holding = await holdingFor(this.#rules, account.counts, change, call.name ?? undefined);
    const { key, count, limit } = holding;
    const [hasEffect, message] = await make({
      holding,
      place: `${key} under ${count.rule.name} (${limit.name})`,
      amount: (units) => this.#inWords(units, limit.unit),
      log: (terms, what) =>
        this.#options.log({ rule: count.rule.name, key, name: limit.name, unit: limit.unit, ...terms }, what),
    });
    return { ...(await this.#report(account)), hasEffect: hasEffect && !account.listing, message };
  }

  #amountIn(value: unknown, { limit }: Holding): number {
    return this.#options.readAmount?.(value, limit.unit) ?? (value as number);
  }

  #inWords(amount: number, unit: Unit): string {
    return amountInWords(amount, unit, this.#rules.config.currency);
  }

  #change(account: FoundAccount, change: AccountChange, was: object): Promise<RuleCharge[]> {
    if (account.searchWarning && account.counts.length === 0) throw new StoreError(account.searchWarning);
    return changeAccount(this.#rules, account, change, (confirmed) => {
      const counts = confirmed.map(({ rule, key }) => ({ rule: rule.name, key }));
      const { kind, ...terms } = change;
      this.#options.log({ counts, ...terms, ...was }, LOGGED_AS[kind]);
    });
  }

  #report(account: FoundAccount): Promise<Dossier> {
    return readDossier(this.#rules, account, this.#traffic);
  }

  #searchFor({ client, rule }: DeskCall): AccountSearch {
    return { ...this.#options, client, rule: rule ?? undefined, traffic: this.#traffic };
  }
}
