import type { IncomingHttpHeaders, ServerResponse } from 'node:http';
import { StringDecoder } from 'node:string_decoder';
import { JsonScanner } from '../../common/json-scanner.js';
import { chatCompletions } from '../../costs/formats/chat-completions.js';
import type { Json, TokenUsage } from '../../costs/formats/format.js';
import { Report } from '../../costs/report.js';
import type { Reservation } from '../../engine/reservation.js';
import type { RequestBody } from '../../request/facts.js';
import type { RuleCharge } from '../../rules/demand.js';
import { isFailure, isUncounted } from '../../rules/rule.js';
import type { CostHook } from '../../rules/types.js';
import { afterDecoding, type BodySink, decoderFor, readableEncodings } from './decoding.js';
import { EventStream } from './event-stream.js';
import type { HeaderChanges } from './headers.js';

const NOT_JSON = /^(?:audio|image|video)\//i;

export const isMetered = ({ rule }: RuleCharge): boolean => rule.metering !== undefined;

/** The body with `stream_options.include_usage` set. The rest stays as it was written, large integers included. */
function askingForUsage(text: string, { stream_options: given }: Json): string {
  const options = JSON.stringify({ ...(typeof given === 'object' && given), include_usage: true });
  if (given === undefined) return text.replace('{', `{"stream_options":${options},`);
  let [from, to] = [0, 0];
  new JsonScanner({
    parents: [],
    isWanted: (name) => name === 'stream_options',
    onField: (_, json, end) => {
      [from, to] = [end - json.length, end];
    },
  }).feed(text);
  return text.slice(0, from) + options + text.slice(to);
}

/** Reads the cost of one request from its response, as that passes. */
export class ResponseMeter implements BodySink {
  /** Goes to the upstream in place of the client's, if the gateway asks for a usage that the client did not. */
  readonly body: Buffer | undefined;
  /** Whether the request has gone to the upstream. */
  wasSent = false;
  readonly report: Report;
  readonly #reservation: Reservation<RuleCharge>;
  /** Those of its charges whose rules have `metering`. */
  readonly #charges: readonly RuleCharge[];
  /** What they came to, by the rule's name. */
  readonly #costs = new Map<string, number>();
  readonly #response: ServerResponse;
  readonly #utf8 = new StringDecoder();
  #events: EventStream | undefined;
  #hidesUsage = false;
  #readsBody = false;

  constructor(reservation: Reservation<RuleCharge>, body: RequestBody | undefined, response: ServerResponse) {
    this.#reservation = reservation;
    this.#charges = reservation.charges.filter(isMetered);
    this.#response = response;
    this.report = new Report(this.#charges);
    const json: Json = body?.json;
    const isChat = this.#charges.some(({ call }) => call?.format === chatCompletions);
    if (isChat && json?.stream === true && json.stream_options?.include_usage !== true)
      this.body = Buffer.from(askingForUsage(body!.text!, json));
  }

  /** The request's headers that change, by their names in lower case. One without a value is removed. */
  get requestHeaders(): HeaderChanges {
    if (this.body)
      return { 'accept-encoding': 'identity', 'content-encoding': undefined, 'content-length': `${this.body.length}` };
    if (!this.report.needsBody) return {};
    return { 'accept-encoding': readableEncodings(this.#response.req.headers['accept-encoding']) };
  }

  /** Gives what the body must be written to. It removes the headers that will no longer hold. */
  start(headers: IncomingHttpHeaders): BodySink {
    const response = this.#response;
    const { 'content-type': type = '', 'content-encoding': encoding = 'identity' } = headers;
    this.report.readHeaders(headers);
    if (!this.report.needsBody || NOT_JSON.test(type)) return this;
    const decoder = decoderFor(`${encoding}`);
    if (!decoder && encoding !== 'identity') return this;
    if (/^text\/event-stream/i.test(type)) this.#events = new EventStream(this.report);
    this.#readsBody = true;
    this.#hidesUsage = this.#events !== undefined && this.body !== undefined;
    if (this.#hidesUsage) {
      delete headers['content-length'];
      delete headers['content-encoding'];
    }
    if (!decoder) return this;
    response.on('close', () => decoder.destroy());
    if (!this.#hidesUsage) {
      return afterDecoding(
        decoder.on('data', (chunk) => this.#read(chunk)),
        response,
        () => this.end(),
      );
    }
    response.on('drain', () => decoder.resume());
    decoder.on('data', (chunk) => this.write(chunk) || decoder.pause());
    return decoder.on('end', () => this.end()).on('error', () => response.destroy());
  }

  write(chunk: Buffer): boolean {
    if (this.#hidesUsage) {
      const events = this.#events!.filter(this.#utf8.write(chunk));
      return events === '' || this.#response.write(events);
    }
    const hasRoom = this.#response.write(chunk);
    if (this.#readsBody) this.#read(chunk);
    return hasRoom;
  }

  end(): void {
    const rest = this.#events?.end();
    this.report.hasEnded = true;
    this.#response.end(rest || undefined);
  }

  on(event: 'drain', listener: () => void): void {
    this.#response.on(event, listener);
  }

  /** Call it once the response has ended or the client has left. */
  settle(status: number | undefined, onCost: CostHook | undefined): void {
    const hasFailed = !this.wasSent || isFailure(status);
    for (const charge of this.#charges) {
      const { rule } = charge;
      if (this.#costs.has(rule.name)) continue;
      this.#costs.set(rule.name, isUncounted(rule, status) ? 0 : this.report.costOf(charge, hasFailed));
      onCost?.(rule, this.#costs.get(rule.name)!);
    }
    void this.#reservation.settle(({ rule }) => this.#costs.get(rule.name));
  }

  /** For the access log. */
  get summary(): { model?: string | undefined; usage?: TokenUsage | undefined; costs: Record<string, number> } {
    const charge = this.#charges.find(({ call }) => call);
    const costs = Object.fromEntries(this.#costs);
    return { model: charge?.call?.model, usage: charge && this.report.wholeUsageOf(charge), costs };
  }

  #read(chunk: Buffer): void {
    const text = this.#utf8.write(chunk);
    if (this.#events) this.#events.read(text);
    else this.report.readJson(text);
  }
}
