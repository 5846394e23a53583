/** In millionths of the currency, for a million tokens. */
export interface Price {
  /** For the model's name: in lower case, and split at each `*`. */
  readonly pattern: readonly string[];
  readonly input: number;
  readonly cachedInput: number;
  readonly cacheWrite: number;
  readonly output: number;
}

export type CostSource = { readonly header: string } | { readonly field: readonly string[] };

/** Counts a language model's usage, in `tokens` or by `prices`. `reserve` and `maxReserve` are tokens of output. */
export interface ModelMetering {
  readonly actual?: undefined;
  readonly tokens?: 'total' | 'input' | 'output' | undefined;
  readonly prices?: readonly Price[] | undefined;
  readonly reserve: number;
  readonly maxReserve: number;
}

/** How a rule learns a cost that only the response reveals. */
export type Metering = ModelMetering | { readonly actual: CostSource; readonly reserve: number };
