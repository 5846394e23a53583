/** One run of a model, in tokens. A count is undefined if it was missing or made no sense. */
export interface Pass {
  /** With the cache's counts and `audioInput` in it. */
  readonly input: number | undefined;
  readonly cachedInput?: number | undefined;
  /** With `cacheWrite1h` in it. */
  readonly cacheWrite?: number | undefined;
  readonly cacheWrite1h?: number | undefined;
  readonly audioInput?: number | undefined;
  /** With hidden reasoning and `audioOutput` in it. */
  readonly output: number | undefined;
  readonly audioOutput?: number | undefined;
  /** The model that answered. */
  readonly model?: string | undefined;
}

/** All that a call used. It is plain data, which the access log holds. */
export interface TokenUsage extends Pass {
  /** If the provider ran a model several times. The counts above are then their sums. */
  readonly passes?: readonly Pass[] | undefined;
  /** The `service_tier` and the `speed` that answered, in lower case. */
  readonly tier?: string | undefined;
  readonly speed?: string | undefined;
  readonly searches?: number | undefined;
}

export const PASS_COUNTS = [
  'input',
  'cachedInput',
  'cacheWrite',
  'cacheWrite1h',
  'audioInput',
  'output',
  'audioOutput',
] as const;

export const isWhole = (usage: Pass | undefined): boolean => usage?.input !== undefined && usage.output !== undefined;

export function sumOf(passes: readonly Pass[]): Pass {
  const total = (name: (typeof PASS_COUNTS)[number]): number =>
    passes.reduce((sum, pass) => sum + (pass[name] ?? 0), 0);
  return { input: 0, output: 0, ...Object.fromEntries(PASS_COUNTS.map((name) => [name, total(name)])) };
}
