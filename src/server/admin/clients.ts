import { ArgumentError, checkOptions, show } from '../../common/arguments.js';
import { parseDuration } from '../../common/units.js';
import { MAX_BLOCK_MS } from '../../limiter/limiter.js';
import { canRefuse } from '../../rules/enforce.js';
import { clientIn } from '../../rules/keys.js';
import type { RuleCharge } from '../../rules/types.js';
import { CallError } from '../call-error.js';
import type { Runtime } from '../runtime.js';
import type { Activity } from './activity.js';
import { describeBlock, keysOf, RANGE_WARNING, rulesOf, warningsAbout } from './consequences.js';
import { type Standings, standingsOf } from './standings.js';
import { type Target, targetOf } from './target.js';

interface Answer extends Standings {
  /** Why a change to this client may do less, or more, than it seems to. */
  readonly warnings: string[];
}

interface Change extends Answer {
  /** False if the client's requests will be admitted and refused just as before. */
  readonly hasEffect: boolean;
  readonly message: string;
}

const WHO = ['client', 'rule'];

function clientOf(call: unknown, fields: readonly string[]): string {
  checkOptions('the call', call, fields);
  const { client } = call as { client?: unknown };
  if (typeof client === 'string' && client.trim() !== '') return client.trim();
  throw new ArgumentError('client', client, 'Give an address, a client id, or a key as the dashboard shows it.');
}

/** What an operator can do with one client. Each call takes `client`, and `rule` to leave the other rules alone. */
export class Clients {
  readonly #runtime: Runtime;
  readonly #activity: Activity;

  constructor(runtime: Runtime, activity: Activity) {
    this.#runtime = runtime;
    this.#activity = activity;
  }

  lookUp(call: unknown): Promise<Answer> {
    return this.#answer(this.#targetOf(call, WHO));
  }

  async reset(call: unknown): Promise<Change> {
    const target = this.#targetOf(call, WHO);
    const before = await this.#answer(target);
    const held = before.usage.some(({ used }) => used > 0) || before.rules.some(({ blocked }) => blocked);
    await this.#apply('reset', target.charges, undefined);
    const counts = `${keysOf(target.charges)} under ${rulesOf(target.charges)}`;
    const message = held ? `Cleared the counts and blocks of ${counts}.` : `There was nothing to clear for ${counts}.`;
    return { ...(await this.#answer(target)), warnings: before.warnings, hasEffect: held && !target.listing, message };
  }

  async block(call: unknown): Promise<Change> {
    const target = this.#targetOf(call, [...WHO, 'duration']);
    const { duration } = call as { duration?: unknown };
    // As text, so that a bare number is refused: nobody can tell its unit.
    const blockMs = parseDuration('duration', typeof duration === 'number' ? String(duration) : duration, MAX_BLOCK_MS);
    if (target.listing === 'exempt') {
      return { ...(await this.#answer(target)), hasEffect: false, message: `Did not block ${keysOf(target.charges)}.` };
    }
    await this.#apply('blocked', target.charges, blockMs);
    const hasEffect = !target.listing && !target.range && target.charges.some(canRefuse);
    return { ...(await this.#answer(target)), hasEffect, message: describeBlock(target.charges, blockMs) };
  }

  async unblock(call: unknown): Promise<Change> {
    const target = this.#targetOf(call, WHO);
    const before = await this.#answer(target);
    const lifted = target.charges.filter((_, i) => before.rules[i]!.blocked);
    await this.#apply('unblocked', target.charges, 0);
    const message =
      lifted.length > 0
        ? `Lifted the block of ${keysOf(lifted)} under ${rulesOf(lifted)}.`
        : `There was no block to lift for ${keysOf(target.charges)}.`;
    return { ...(await this.#answer(target)), hasEffect: !target.listing && lifted.some(canRefuse), message };
  }

  /** Drops what this instance has cached of the client's lookups. Gives the number of its keys. */
  forget(call: unknown): { forgotten: number } {
    const client = clientOf(call, ['client']);
    return { forgotten: this.#runtime.rules.clients.forget(clientIn(client) ?? client) };
  }

  async #apply(done: string, charges: readonly RuleCharge[], blockMs: number | undefined): Promise<void> {
    const { engine } = this.#runtime.rules;
    const results = await Promise.allSettled(
      charges.map(({ policy, key }) =>
        blockMs === undefined ? engine.reset(policy, key) : engine.block(policy, key, blockMs),
      ),
    );
    const confirmed = charges.filter((_, i) => results[i]!.status === 'fulfilled');
    const counts = confirmed.map(({ rule, key }) => ({ rule: rule.name, key }));
    if (counts.length > 0) this.#runtime.log.info({ counts, blockMs: blockMs || undefined }, `client ${done}`);
    const failure = results.find((result) => result.status === 'rejected')?.reason;
    if (!failure) return;
    if (confirmed.length === 0) throw failure;
    throw new CallError(
      503,
      `The store confirmed it only under ${rulesOf(confirmed)}, so try again. ${failure.message}`,
    );
  }

  async #answer(target: Target): Promise<Answer> {
    const { rules } = this.#runtime;
    const standings = await standingsOf(rules.engine, target.charges);
    return { ...standings, warnings: warningsAbout(target, standings, rules, this.#activity.traffic) };
  }

  #targetOf(call: unknown, fields: readonly string[]): Target {
    const client = clientOf(call, fields);
    const { rule } = call as { rule?: unknown };
    const target = targetOf(client, this.#runtime.rules, this.#activity);
    const charges = target.charges.filter((charge) => rule === undefined || charge.rule.name === rule);
    // Callers of the decision service choose their own keys, which may be spelt like a range.
    if (charges.length > 0 && (!target.range || this.#runtime.config.service)) return { ...target, charges };
    const missing = `No rule${rule === undefined ? '' : ` named ${show(rule)}`} counts ${show(client)}.`;
    throw new CallError(404, target.range ? `${missing} ${RANGE_WARNING}` : missing);
  }
}
