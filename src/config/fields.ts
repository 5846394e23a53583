import { z } from 'zod';
import { warnIfAmbiguous } from '../common/ambiguity.js';
import { ArgumentError, wholeNumber as checkedWholeNumber, isMapping, MAX_COUNT } from '../common/arguments.js';
import { suggest } from '../common/suggest.js';
import { MAX_PERIOD_MS, parseDuration } from '../common/units.js';
import { parseHostPattern, parsePathPattern } from '../request/patterns.js';
import { remedyFor } from './remedies.js';

// The building blocks of the file's schema. An issue's message is its remedy: the place and the value are added later.

type JsonSchema = z.core.JSONSchema.BaseSchema;

/** Wraps a transform so that an `ArgumentError` becomes a mistake, at the key that it names if there is one. */
export function reporting<Input, Output>(
  parse: (value: Input) => Output,
): (value: Input, context: z.RefinementCtx) => Output {
  return (value, context) => {
    try {
      return parse(value);
    } catch (error) {
      if (!(error instanceof ArgumentError)) throw error;
      const isKey = isMapping(value) && Object.hasOwn(value, error.argument);
      context.addIssue({ code: 'custom', message: error.remedy, path: isKey ? [error.argument] : [] });
      return z.NEVER;
    }
  };
}

/** A value read by a function that throws `ArgumentError`. Editors are told that it looks like `shape`. */
export function field<Output>(shape: JsonSchema, parse: (value: unknown) => Output): z.ZodType<Output> {
  return z
    .unknown()
    .transform(reporting(parse))
    .meta(shape as z.GlobalMeta);
}

/** Gives up on a value, inside `field` or `reporting`. */
export function refuse(remedy: string, key = ''): never {
  throw new ArgumentError(key, undefined, remedy);
}

/** The forms that the input of each `oneOfForms` may take, for the JSON Schema. */
export const FORMS = new WeakMap<object, readonly z.ZodType[]>();

/** Like a union, but only the form that `pick` chooses reports mistakes. */
export function oneOfForms<Form extends z.ZodType>(
  forms: readonly Form[],
  pick: (value: unknown) => z.ZodType<z.output<Form>>,
): z.ZodType<z.output<Form>> {
  const input = z.unknown();
  FORMS.set(input, forms);
  return input.transform((value, context) => {
    const result = pick(value).safeParse(value, { error: remedyFor });
    for (const issue of result.error?.issues ?? []) {
      // Zod would go on to the next transform after an unknown key, and there is no value to give it.
      const params = 'keys' in issue ? { unknownKeys: issue.keys } : undefined;
      context.addIssue(params ? { code: 'custom', path: issue.path, message: issue.message, params } : { ...issue });
    }
    return result.data as z.output<Form>;
  });
}

/** `first` if the value passes the test, as in `either(isMapping, longForm, shortForm)`. */
export function either<First, Second>(
  test: (value: unknown) => boolean,
  first: z.ZodType<First>,
  second: z.ZodType<Second>,
): z.ZodType<First | Second> {
  return oneOfForms<z.ZodType<First | Second>>([first, second], (value) => (test(value) ? first : second));
}

/** A safeguard's setting, or `false` to go without it. */
export function orFalse<Value>(setting: z.ZodType<Value>): z.ZodType<Value | false> {
  const off = field({ const: false }, () => false as const);
  return either((value) => typeof value !== 'object' && /^false$/i.test(String(value)), off, setting);
}

/** One value or a list of them. It always gives a list. */
export function oneOrMany<Item>(item: z.ZodType<Item>): z.ZodType<Item[]> {
  const single = item.transform((value) => [value]);
  return either(Array.isArray, z.array(item).min(1, 'List at least one value.'), single);
}

/** As `oneOrMany`, but the list may be empty, as it is when its items are commented out. */
export function noneOrMany<Item>(item: z.ZodType<Item>, { suggestsSingle = true } = {}): z.ZodType<Item[]> {
  const list = z.array(item);
  const none = z.null().transform((): Item[] => []);
  const single = item.transform((value) => [value]);
  return oneOfForms<z.ZodType<Item[]>>(suggestsSingle ? [list, single, none] : [list, none], (value) =>
    Array.isArray(value) ? list : value === null ? none : single,
  );
}

/** A list of items with keys of their own. One without its dash is understood, though editors ask for the list. */
export const mappings = <Item>(item: z.ZodType<Item>): z.ZodType<Item[]> => noneOrMany(item, { suggestsSingle: false });

/** Text as it was typed, even where YAML would see a number. */
export function readText(value: unknown): string {
  const typed = typeof value === 'number' || typeof value === 'boolean' ? String(value) : value;
  if (typeof typed === 'string' && typed.trim() !== '') return typed.trim();
  return refuse(typeof value === 'object' && value !== null ? 'Write one value, as text.' : 'Give it a value.');
}

/** Text such as `header:X-Tenant`. With a space after its colon, YAML reads that as a key and a value. */
export const readTextWithColon = (value: unknown): string =>
  typeof value === 'object' && value !== null ? Object.entries(value).flat().map(readText).join(':') : readText(value);

export const text: z.ZodType<string> = field({ type: ['string', 'number'] }, readText);

const DIGITS = /^(?:\d[\d_]*(?:\.0+)?(?:e\+?\d+)?|[1-9]\d{0,2}(?:,\d{3})+)$/;

/** The number may be quoted, as a variable's value is, and grouped: `"100"`, `10_000`, `10,000`. */
export function wholeNumber(min = 0, max: number = MAX_COUNT): z.ZodType<number> {
  return field({ type: ['integer', 'string'], minimum: min, maximum: max }, (value) => {
    const isDigits = typeof value === 'string' && DIGITS.test(value.trim());
    if (isDigits) warnIfAmbiguous(value);
    return checkedWholeNumber('', isDigits ? Number(value.replace(/[_,]/g, '')) : value, min, max);
  });
}

/** Gives milliseconds. A bare number is refused, since nobody can tell its unit. */
export function duration(maxMs: number = MAX_PERIOD_MS): z.ZodType<number> {
  return field({ type: 'string', examples: ['500ms', '90s', '15m'] }, (value) =>
    parseDuration('', typeof value === 'number' ? String(value) : value, maxMs),
  );
}

const squeezed = (word: string): string => word.toLowerCase().replace(/[\s_-]/g, '');

/** Finds a choice whatever its case, spaces, dashes and underscores. */
export function findChoice<Choice extends string>(value: unknown, choices: readonly Choice[]): Choice | undefined {
  return choices.find((choice) => typeof value !== 'object' && squeezed(choice) === squeezed(String(value)));
}

export function readChoice<Choice extends string>(value: unknown, choices: readonly Choice[]): Choice {
  return findChoice(value, choices) ?? refuse(suggest(typeof value === 'string' ? value : '', choices));
}

/** Editors offer the choices, and accept other text, which may be another spelling or a variable. */
export function choice<const Choice extends string>(choices: readonly Choice[]): z.ZodType<Choice> {
  return field({ anyOf: [{ enum: [...choices] }, { type: 'string' }] }, (value) => readChoice(value, choices));
}

export const yesOrNo: z.ZodType<boolean> = field({ type: ['boolean', 'string'] }, (value) => {
  if (/^(?:true|y|yes|on)$/i.test(String(value))) return true;
  return /^(?:false|n|no|off)$/i.test(String(value)) ? false : refuse('Write true or false.');
});

/** Gives the name in lower case. */
export function readHeaderName(value: unknown): string {
  const name = readText(value);
  return /^[\w!#$%&'*+.^`|~-]+$/.test(name) ? name.toLowerCase() : refuse('Write a header name, such as X-API-Key.');
}

export const headerName: z.ZodType<string> = field({ type: 'string' }, readHeaderName);

/** A listener's bearer token, which must fit in a header. */
export const token: z.ZodType<string> = field({ type: ['string', 'number'] }, (value) =>
  /^[!-~]+$/.test(readText(value))
    ? readText(value)
    : refuse('Use ASCII without spaces, as from: openssl rand -hex 32'),
);

export interface ListenAddress {
  /** An IPv6 address has no brackets. */
  readonly host: string;
  readonly port: number;
}

/** `8080`, `:8080`, `0.0.0.0:8080` or `[::]:8080`. A port alone binds to loopback, and port 0 is any free one. */
export const listenAddress: z.ZodType<ListenAddress> = field({ type: ['string', 'integer'] }, (value) => {
  const [, ipv6, host, port] = /^(?:(?:\[([\da-f:.]+)\]|([\w.-]*)):)?(\d{1,5})$/i.exec(String(value).trim()) ?? [];
  if (!(Number(port) <= 65_535)) refuse('Write a port up to 65535, or a host and a port, such as 0.0.0.0:8080.');
  return { host: ipv6 ?? (host || '127.0.0.1'), port: Number(port) };
});

const METHODS = [
  ...['GET', 'HEAD', 'POST', 'PUT', 'PATCH', 'DELETE', 'OPTIONS', 'QUERY', 'CONNECT', 'TRACE', 'PURGE', 'SEARCH'],
  ...['PROPFIND', 'PROPPATCH', 'MKCOL', 'MKCALENDAR', 'COPY', 'MOVE', 'LOCK', 'UNLOCK', 'REPORT', 'LINK', 'UNLINK'],
];

const pathPattern = field({ type: 'string' }, (value) => {
  parsePathPattern(readText(value));
  return readText(value);
});

export const match = z.strictObject({
  path: oneOrMany(pathPattern)
    .optional()
    .describe('Takes :param, * within one segment, and ** for any number or none.'),
  method: oneOrMany(choice(METHODS)).optional().describe('GET covers HEAD too.'),
  host: oneOrMany(field({ type: 'string' }, (value) => parseHostPattern(readText(value))))
    .optional()
    .describe('A host name, or *.example.com for every name under it.'),
});
