import { JsonScanner, parseJson } from '../common/json-scanner.js';
import type { Bill, MeteredCharge } from './bill.js';
import { chatCompletions } from './formats/chat-completions.js';
import { type AnswerProgress, amountIn, type Json, nameIn, readAnswer } from './formats/format.js';
import { readEvent, readUsage, servedBy } from './formats/index.js';
import { SEARCH_ITEM } from './formats/responses.js';
import type { CostSource } from './metering.js';
import type { ModelCall } from './model-call.js';
import { CHARACTERS_PER_TOKEN } from './text.js';

/** Where a whole response has the model's text. */
const TEXT_FIELDS = new Set(['content', 'text', 'thinking', 'reasoning_content', 'refusal', 'arguments']);
const ANSWER_FIELDS = new Set(['usage', 'model', 'service_tier', 'error', 'x_groq']);
/** About what a fast model writes. */
const REASONING_PER_SECOND = 100;

/** An event in the middle of the model's text, in any format. Within a string, each of these quotes would be escaped. */
const TEXT_EVENT = /"finish_reason": ?null|"type": ?"(?:content_block_delta|response\.output_text\.delta)"/;
const SAYS_MORE = /"(?:usage|error|x_groq)":(?! ?null)|"finish_reason": ?"/;
const MAX_UNREAD_LENGTH = 128 * 1024;
/** The events of a hosted tool at work, and Anthropic's blocks for one. Chat Completions has neither. */
const TOOL_EVENT = /^response\.\w+_call\.(?:in_progress|searching)$|^(?:server|mcp)_tool_use$/;

/** What the carrier of a call knows of its end. */
export interface CallTransport {
  /** By a status, or since the provider was never reached. */
  readonly hasFailed: boolean;
  readonly hasTimedOut: boolean;
  readonly durationMs: number;
}

/** Gathers what a response says of its cost as it passes, and keeps little of its text. */
export class Report implements AnswerProgress {
  usage: Json = undefined;
  isFinal = false;
  hasFailed = false;
  isAtRest = false;
  output = 0;
  searches = 0;
  model: string | undefined = undefined;
  tier: string | undefined = undefined;
  /** Whether the whole body came. */
  hasEnded = false;
  readonly #sources: CostSource[] = [];
  readonly #isOfModel: boolean;
  readonly #actuals = new Map<CostSource, number | undefined>();
  #scanners: JsonScanner[] | undefined;
  /** Events of text, which matter only if no usage comes. Parsing them would be most of what metering costs. */
  #unread: string[] = [];
  #unreadLength = 0;
  #hasRunTool = false;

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

  /** Takes the data of one server-sent event, and gives it parsed, unless it is only text. */
  readEvent(data: string): Json {
    if (this.#isOnlyText(data)) {
      this.#unread.push(data);
      this.#unreadLength += data.length;
      if (this.#unreadLength > MAX_UNREAD_LENGTH) this.#countUnread();
      return undefined;
    }
    if (data === '[DONE]') this.isFinal = true;
    const event: Json = data === '[DONE]' ? undefined : parseJson(data);
    readEvent(event, this);
    this.#hasRunTool ||= TOOL_EVENT.test(nameIn(event?.content_block?.type ?? event?.type) ?? '');
    for (const source of this.#sources) {
      const value = 'field' in source ? source.field.reduce((parent: Json, name) => parent?.[name], event) : undefined;
      if (value !== undefined && value !== null) this.#actuals.set(source, amountIn(value));
    }
    return event;
  }

  /** Takes the next piece of a body that is JSON. */
  readJson(piece: string): void {
    this.#scanners ??= this.#newScanners();
    for (const scanner of this.#scanners) scanner.feed(piece);
  }

  /** For a rule with `actual`. Unless the call failed, only a whole and sound report takes it below the reservation. */
  actualCost(source: CostSource, reserved: number, hasFailed: boolean): number {
    const actual = this.#actuals.get(source);
    if (actual !== undefined && (this.hasEnded || 'header' in source)) return actual;
    return Math.max(actual ?? 0, hasFailed ? 0 : reserved);
  }

  billFor(call: ModelCall | undefined, { hasFailed, hasTimedOut, durationMs }: CallTransport): Bill {
    const reported = readUsage(this.usage) ?? { input: undefined, output: undefined };
    const usage = servedBy(reported, this.model, this.tier, this.searches);
    const isWhole = usage.input !== undefined && (usage.output !== undefined || call?.choices === 0);
    const isComplete = this.isFinal || (this.hasEnded && (this.isAtRest || this.#scanners !== undefined));
    if (isWhole && (isComplete || this.hasEnded))
      return { ending: 'reported', usage: usage.output === undefined ? { ...usage, output: 0 } : usage };
    this.#countUnread();
    const seen = { ...usage, output: Math.max(usage.output ?? 0, Math.ceil(this.output)) };
    const reasoning = Math.ceil((Math.max(0, durationMs) * REASONING_PER_SECOND) / 1000);
    if (hasTimedOut) return { ending: 'abandoned', usage: seen };
    if (hasFailed || this.hasFailed) return { ending: 'failed', usage: seen };
    if (call?.isBackground) return { ending: 'abandoned', usage: seen };
    // An answer that ended with nothing in it that could be read is no stream that was cut.
    const isUnread = this.hasEnded && seen.input === undefined && seen.output === 0 && seen.model === undefined;
    if (isComplete || isUnread) return { ending: 'unreported', usage: seen, reasoning };
    const hasRunTool = this.#hasRunTool || call?.endpoint === chatCompletions.endpoint;
    return call?.isStreamed
      ? { ending: 'cut', usage: seen, reasoning, hasRunTool }
      : { ending: 'abandoned', usage: seen };
  }

  #isOnlyText(data: string): boolean {
    const isMidAnswer = this.model !== undefined && !this.isAtRest && !this.isFinal && this.#sources.length === 0;
    return isMidAnswer && TEXT_EVENT.test(data) && !SAYS_MORE.test(data);
  }

  #countUnread(): void {
    const texts = new Report([]);
    for (const data of this.#unread) readEvent(parseJson(data), texts);
    this.output += texts.output;
    this.#unread = [];
    this.#unreadLength = 0;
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
      isWanted: (name) => ANSWER_FIELDS.has(name),
      onField: (name, json) => readAnswer({ [name]: parseJson(json) }, this),
      onString: (name, length, short, depth) => {
        if (TEXT_FIELDS.has(name)) this.output += length / CHARACTERS_PER_TOKEN;
        else if (name === 'type' && depth === 3 && short === SEARCH_ITEM) this.searches++;
      },
    });
    return [forUsage, ...scanners];
  }
}
