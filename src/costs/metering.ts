/** In millionths of the currency, for a million tokens. */
export interface TokenPrices {
  readonly input: number;
  readonly cachedInput: number;
  readonly cacheWrite: number;
  readonly cacheWrite1h: number;
  readonly output: number;
}

/** What the models that fit one pattern cost. */
export interface Price extends TokenPrices {
  /** For the model's name: in lower case, and split at each `*`. */
  readonly pattern: readonly string[];
  /** For the whole call, once its input is over `tokens`. */
  readonly above?: (TokenPrices & { readonly tokens: number }) | undefined;
  /** Factors in millionths, by `service_tier` or `speed` in lower case. */
  readonly tiers: ReadonlyMap<string, number>;
  readonly audioInput?: number | undefined;
  readonly audioOutput?: number | undefined;
  /** In millionths, for each search. */
  readonly webSearch: number;
}

export type CostSource = { readonly header: string } | { readonly field: readonly string[] };

/** Counts a language model's usage, in `tokens` or by `prices`. `reserve` and `maxReserve` are tokens of output. */
export interface ModelMetering {
  readonly actual?: undefined;
  readonly tokens?: 'total' | 'input' | 'output' | undefined;
  readonly prices?: readonly Price[] | undefined;
  /** Without it, output that has no maximum is guessed. */
  readonly reserve?: number | undefined;
  readonly maxReserve: number;
}

/** How a rule learns a cost that only the response reveals. */
export type Metering = ModelMetering | { readonly actual: CostSource; readonly reserve: number };

/** The output of a call that names no maximum, where no usage will come to correct a generous guess. */
export const USUAL_OUTPUT = 1000;
