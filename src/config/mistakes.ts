/** Something wrong in a rules file, or in an object of its shape. */
export interface Mistake {
  /** For an object, `loadRules`. */
  readonly file: string;
  /** From 1. Undefined for an object, or if the file as a whole is at fault. */
  readonly line: number | undefined;
  /** What is wrong, with the place and the value. It never holds a secret. */
  readonly problem: string;
  readonly remedy: string;
}

const MAX_LISTED = 200;
export const MAX_WARNINGS = 100;

export function formatMistake({ file, line, problem, remedy }: Mistake): string {
  return `${file}${line === undefined ? '' : `:${line}`}: ${problem}. ${remedy}`;
}

/** Rules that cannot be used. The message has one line for each mistake. */
export class RulesError extends Error {
  override readonly name = 'RulesError';
  readonly code = 'INVALID_RULES';
  readonly mistakes: readonly Mistake[];

  constructor(mistakes: readonly Mistake[]) {
    const listed = mistakes.slice(0, MAX_LISTED);
    const more = mistakes.length > MAX_LISTED ? [`There are more than these ${MAX_LISTED} mistakes.`] : [];
    super([...listed.map(formatMistake), ...more].join('\n'));
    this.mistakes = listed;
  }

  /** Whether one more mistake would be listed. */
  static hasRoomAfter(mistakes: readonly unknown[]): boolean {
    return mistakes.length <= MAX_LISTED;
  }
}

/** For a fault of the file as a whole. */
export const fileError = (file: string, problem: string, remedy: string): RulesError =>
  new RulesError([{ file, line: undefined, problem, remedy }]);
