import { Meter, type State } from './limit.js';
import type { LuaForm } from './lua-form.js';

const TIME = 0;
const SUM = 1;

/** A number that only grows, and is kept for `windowMs` after its last change. Instances leave word in these. */
export class Tally extends Meter {
  constructor(name: string, keepMs: number) {
    super({ algorithm: 'fixed-window', name, period: 'tally', quota: 0, windowMs: keepMs });
  }

  used(state: State): number {
    return state[SUM];
  }

  charge(state: State, now: number, units: number): number {
    state[TIME] = now;
    state[SUM] += units;
    return 0;
  }

  giveBack(): void {}

  freeAt(state: State, target: number): number {
    return state[SUM] > target ? state[TIME] + this.windowMs : 0;
  }

  protected resize(): Meter {
    return this;
  }

  get luaForm(): string {
    return 'tally';
  }

  luaArguments(): number[] {
    return [this.windowMs];
  }

  get options(): object {
    return { keepMs: this.windowMs };
  }

  describe(): string {
    return this.name;
  }
}

export const TALLY_LUA: LuaForm = {
  settings: ['keepMs'],
  numbers: ['time', 'sum'],
  used: 'used = state.sum',
  charge: 'state.time, state.sum, keepUntil = now, state.sum + units, now + limit.keepMs',
  giveBack: '',
};
