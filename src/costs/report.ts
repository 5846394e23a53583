import { JsonScanner, parseJson } from '../common/json-scanner.js';
import { amountIn, type Json, type Progress, type TokenUsage } from './formats/format.js';
import { readEvent, readUsage } from './formats/index.js';
import type { CostSource, Metering } from './metering.js';
import type { ModelCall } from './model-call.js';
import { costOfUsage } from './pricing.js';
import { CHARACTERS_PER_TOKEN } from './text.js';

/** A charge whose cost the response will reveal. */
export interface MeteredCharge {
  readonly rule: { readonly metering?: Metering | undefined };
  /** What it has reserved. */
  readonly cost: number;
  readonly call?: ModelCall;
}

/** Where a whole response has the model's text. */
const TEXT_FIELDS = new Set(['content', 'text', 'thinking', 'reasoning_content', 'refusal', 'arguments']);

/**
 * Most answers come in one piece, with their usage last, and need no scan. If what follows the name closes exactly
 * one object, the field is at the top level.
 */
function closingUsageIn(body: string): Json {
  const at = body.trimEnd().endsWith('}') ? body.lastIndexOf('"usage"') : -1;
  const usage = at > 0 && body[at - 1] !== '\\' ? (parseJson(`{${body.slice(at)}`) as Json)?.usage : undefined;
  const read = readUsage(usage);
  return read?.input === undefined || read.output === undefined ? undefined : usage;
}

/** Gathers what a response says of its cost as it passes, and keeps at most one piece of it. */
export class Report implements Progress {
  usage: Json = undefined;
  isFinal = false;
  characters = 0;
  /** Whether the whole body came. */
  hasEnded = false;
  readonly #sources: CostSource[] = [];
  readonly #isOfModel: boolean;
  readonly #actuals = new Map<CostSource, number | undefined>();
  #scanners: JsonScanner[] | undefined;
  /** A first piece that looked like the whole body, and so was not scanned. */
  #skipped = '';

  constructor(charges: readonly MeteredCharge[]) {
    for (const { rule } of charges) if (rule.metering!.actual) this.#sources.push(rule.metering!.actual);
    this.#isOfModel = this.#sources.length < charges.length;
  }

  get needsBody(): boolean {
    return this.#isOfModel || this.#sources.some((source) => 'field' in source);
  }

  /** Takes trailers too. */
  readHeaders(headers: Readonly<Record<string, unknown>>): void {
    for (const source of this.#sources) {
      if ('header' in source && source.header in headers) this.#actuals.set(source, amountIn(headers[source.header]));
    }
  }

  /** Takes the data of one server-sent event, and gives it parsed. */
  readEvent(data: string): Json {
    if (data === '[DONE]') this.isFinal = true;
    const event = data === '[DONE]' ? undefined : parseJson(data);
    readEvent(event, this);
    for (const source of this.#sources) {
      const value = 'field' in source ? source.field.reduce((parent: Json, name) => parent?.[name], event) : undefined;
      if (value !== undefined && value !== null) this.#actuals.set(source, amountIn(value));
    }
    return event;
  }

  /** Takes the next piece of a body that is JSON. */
  readJson(piece: string): void {
    if (!this.#scanners) {
      this.usage = this.#skipped || this.#sources.length > 0 ? undefined : closingUsageIn(piece);
      if (this.usage) {
        this.#skipped = piece;
        return;
      }
      this.#scanners = this.#newScanners();
    }
    for (const scanner of this.#scanners) scanner.feed(this.#skipped + piece);
    this.#skipped = '';
  }

  /** Undefined unless the response gave all of it, for good. */
  wholeUsageOf({ call }: MeteredCharge): TokenUsage | undefined {
    const usage = this.isFinal || this.hasEnded ? readUsage(this.usage) : undefined;
    return usage?.input !== undefined && (usage.output !== undefined || call?.choices === 0) ? usage : undefined;
  }

  /** What a charge comes to. Unless the call failed, only a whole and sound report takes it below the reservation. */
  costOf(charge: MeteredCharge, hasFailed: boolean): number {
    const { rule, cost: reserved, call } = charge;
    const metering = rule.metering!;
    if (metering.actual) {
      const actual = this.#actuals.get(metering.actual);
      if (actual !== undefined && (this.hasEnded || 'header' in metering.actual)) return actual;
      return Math.max(actual ?? 0, hasFailed ? 0 : reserved);
    }
    const whole = this.wholeUsageOf(charge);
    if (whole) return costOfUsage(metering, whole, call?.model) ?? reserved;
    const reported = readUsage(this.usage);
    if (hasFailed) return (reported && costOfUsage(metering, reported, call?.model)) ?? 0;
    const seen = {
      input: reported?.input ?? call?.input,
      cachedInput: reported?.cachedInput ?? 0,
      cacheWrite: reported?.cacheWrite ?? 0,
      output: Math.max(reported?.output ?? 0, Math.ceil(this.characters / CHARACTERS_PER_TOKEN)),
    };
    return Math.max(reserved, costOfUsage(metering, seen, call?.model) ?? 0);
  }

  #newScanners(): JsonScanner[] {
    const scanners = this.#sources.flatMap((source) => {
      if (!('field' in source)) return [];
      return new JsonScanner({
        parents: source.field.slice(0, -1),
        isWanted: (name) => name === source.field.at(-1),
        onField: (_, json) => this.#actuals.set(source, amountIn(parseJson(json))),
      });
    });
    if (!this.#isOfModel) return scanners;
    const forUsage = new JsonScanner({
      parents: [],
      isWanted: (name) => name === 'usage',
      onField: (_, json) => {
        this.usage = parseJson(json);
      },
      onString: (name, length) => {
        if (TEXT_FIELDS.has(name)) this.characters += length;
      },
    });
    return [forUsage, ...scanners];
  }
}
