/** The largest limit, capacity, refill amount or settled cost. */
export const MAX_COUNT = 1e12;

/** A wrong argument. It keeps its parts, so that a rules file can point at the line that holds the value. */
export class ArgumentError extends TypeError {
  readonly code = 'INVALID_ARGUMENT';

  constructor(
    readonly argument: string,
    readonly value: unknown,
    readonly remedy: string,
  ) {
    super(`Invalid ${argument}: ${show(value)}. ${remedy}`);
  }
}

/** A value as an error message quotes it: short, and on one line. */
export function show(value: unknown): string {
  if (typeof value === 'string') return JSON.stringify(value.length > 80 ? `${value.slice(0, 80)}…` : value);
  if (typeof value === 'function') return 'a function';
  if (Array.isArray(value)) return value.length === 0 ? 'an empty list' : 'a list';
  return typeof value === 'object' && value !== null ? 'an object' : String(value);
}

export function wholeNumber(argument: string, value: unknown, min: number, max: number = MAX_COUNT): number {
  if (Number.isInteger(value) && (value as number) >= min && (value as number) <= max) return value as number;
  const range = `from ${min} to ${max.toLocaleString('en-US')}`;
  throw new ArgumentError(argument, value, `Use a whole number ${range}.`);
}

export function oneOf<Choice extends string>(argument: string, value: unknown, choices: readonly Choice[]): Choice {
  if (choices.includes(value as Choice)) return value as Choice;
  throw new ArgumentError(argument, value, `Use one of: ${choices.join(', ')}.`);
}

const MAX_NAME_LENGTH = 128;

export function checkedName(value: unknown): string {
  if (typeof value === 'string' && value !== '' && value.length <= MAX_NAME_LENGTH) return value;
  throw new ArgumentError('name', value, `Use text of 1 to ${MAX_NAME_LENGTH} characters.`);
}

export function optionalFunction<Fn>(argument: string, value: Fn | undefined): Fn | undefined {
  if (value === undefined || typeof value === 'function') return value;
  throw new ArgumentError(argument, value, 'Pass a function.');
}

/** Refuses a misspelt option, which would otherwise quietly leave a limit at its default. */
export function checkOptions(owner: string, options: unknown, known: readonly string[]): void {
  if (typeof options !== 'object' || options === null || Array.isArray(options)) {
    throw new ArgumentError(`options for ${owner}`, options, `Pass an object with: ${known.join(', ')}.`);
  }
  for (const key of Object.keys(options)) {
    if (!known.includes(key)) throw new ArgumentError(`option for ${owner}`, key, `Use: ${known.join(', ')}.`);
  }
}

export const listOf = <Item>(value: Item | readonly Item[]): readonly Item[] =>
  Array.isArray(value) ? value : [value as Item];

export const isMapping = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);
