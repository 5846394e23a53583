import { BoundedMap } from '../common/bounded-map.js';
import type { Bill } from '../costs/bill.js';
import { USUAL_OUTPUT } from '../costs/metering.js';
import type { ModelCall } from '../costs/model-call.js';
import { type PASS_COUNTS, type Pass, sumOf, type TokenUsage } from '../costs/usage.js';
import type { Sequel } from './costs.js';
import type { LoggedCost } from './formats/parsed-line.js';

const MAX_KINDS = 100_000;

const modelCallIn = (cost: LoggedCost | undefined): ModelCall | undefined =>
  cost?.call === 'free' ? undefined : cost?.call;

/** The sums of the answered requests of one kind. */
class Precedent {
  #requests = 0;
  #durationMs = 0;
  #status: number | undefined;
  readonly #byRule = new Map<string, number>();
  #bills = 0;
  #used: Pass = sumOf([]);
  /** The input that those calls' text was taken for. */
  #text = 0;
  #latest: TokenUsage | undefined;

  get hasBills(): boolean {
    return this.#bills > 0;
  }

  add({ status, durationMs = 0, cost }: Sequel): void {
    this.#requests++;
    this.#durationMs += durationMs;
    this.#status = status;
    if (!cost) return;
    for (const [name, units] of cost.byRule) this.#byRule.set(name, (this.#byRule.get(name) ?? 0) + units);
    if (cost.bill?.ending !== 'reported') return;
    this.#bills++;
    this.#latest = cost.bill.usage!;
    this.#used = sumOf([this.#used, this.#latest]);
    this.#text += modelCallIn(cost)?.input ?? 0;
  }

  /** The mean duration and cost, and the latest status. */
  sequelFor(asked: LoggedCost | undefined): Sequel {
    const requests = Math.max(1, this.#requests);
    const byRule = new Map(asked?.byRule);
    for (const [name, units] of this.#byRule) byRule.set(name, Math.round(units / requests));
    const call = modelCallIn(asked);
    const cost = { model: asked?.model, call: asked?.call, bill: this.#billFor(call), byRule };
    return { status: this.#status, durationMs: this.#durationMs / requests, cost };
  }

  /** The mean usage, but for this call's own text and within its own maximum. */
  #billFor(call: ModelCall | undefined): Bill | undefined {
    const most = call?.isBounded ? call.namedOutput * call.choices : Infinity;
    if (!this.hasBills) {
      const output = call?.isBounded ? most : USUAL_OUTPUT * (call?.choices ?? 0);
      return call && { ending: 'reported', usage: { input: call.input, output } };
    }
    const used = this.#used as Record<(typeof PASS_COUNTS)[number], number>;
    const input = Math.max(
      0,
      Math.round(call ? call.input + (used.input - this.#text) / this.#bills : used.input / this.#bills),
    );
    const output = Math.min(Math.round(used.output / this.#bills), most);
    const partOf = (whole: number, part: number, sum: number): number => Math.floor((whole * part) / sum) || 0;
    const usage = {
      model: this.#latest!.model,
      input,
      cachedInput: partOf(input, used.cachedInput, used.input),
      cacheWrite: partOf(input, used.cacheWrite, used.input),
      cacheWrite1h: partOf(input, used.cacheWrite1h, used.input),
      audioInput: partOf(input, used.audioInput, used.input),
      output,
      audioOutput: partOf(output, used.audioOutput, used.output),
    };
    return { ending: 'reported', usage };
  }
}

/** Estimates how a request that was refused at the time would have turned out, from those that were answered before it. */
export class Precedents {
  readonly #byKind = new BoundedMap<string, Precedent>(MAX_KINDS);

  /** `kind` names the rule and the model, and `key` the client. */
  add(kind: string, key: string, sequel: Sequel): void {
    for (const name of [kind, `${kind} ${key}`]) this.#byKind.getOrMake(name, () => new Precedent()).add(sequel);
  }

  /** The client's own requests come before everybody's. */
  sequelFor(kind: string, key: string, asked: LoggedCost | undefined): Sequel {
    const known = [this.#byKind.get(`${kind} ${key}`), this.#byKind.get(kind)].filter((each) => each !== undefined);
    return (known.find(({ hasBills }) => hasBills) ?? known[0] ?? new Precedent()).sequelFor(asked);
  }
}
