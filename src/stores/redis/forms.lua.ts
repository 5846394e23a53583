import { LUA_FORMS } from '../../algorithms/lua.js';
import { bind, type LuaForm } from '../../algorithms/lua-form.js';
import { LIMIT_FIELDS } from './input.js';

const NAMES = Object.keys(LUA_FORMS);

/** What stands for a form in the script's input. */
export const formCode = (name: string): number => NAMES.indexOf(name) + 1;

/** Lua for whether `limit` is a `ResettingCounter`. */
export const IS_COUNTER: string = `(limit.form == ${formCode('counter')} or limit.form == ${formCode('calendar')})`;

export const IS_CALENDAR: string = `(limit.form == ${formCode('calendar')})`;

/** Lua that runs what `stepOf` gives for the form of `limit`, with that form's settings renamed to `LIMIT_FIELDS`. */
export function byForm(stepOf: (form: LuaForm) => string | undefined): string {
  const firstSetting = LIMIT_FIELDS.indexOf('setting1');
  const branches = NAMES.flatMap((name) => {
    const form = LUA_FORMS[name]!;
    const step = stepOf(form);
    if (step === undefined) return [];
    const lua = bind(step, 'limit', form.settings, (index) => `limit.${LIMIT_FIELDS[firstSetting + index - 1]}`);
    return `if limit.form == ${formCode(name)} then ${lua}\n`;
  });
  return `${branches.join('else')}end`;
}
