import { BoundedMap } from '../../common/bounded-map.js';
import { chatCompletions } from '../../costs/formats/chat-completions.js';
import type { Json } from '../../costs/formats/format.js';
import type { ModelCall } from '../../costs/model-call.js';
import type { RequestBody } from '../../request/facts.js';

// A Chat Completions stream reports its usage only if `stream_options` asks for that, and some providers reject it.

const MAX_MODELS = 1000;
const ASK_AGAIN_MS = 3_600_000;

export const rejectsOption = (status: number): boolean => status === 400 || status === 422;

export const omitsUsage = (call: ModelCall | undefined, body: RequestBody | undefined): boolean =>
  call?.endpoint === chatCompletions.endpoint &&
  call.isStreamed === true &&
  (body!.json as Json).stream_options?.include_usage !== true;

/** The body with `stream_options.include_usage` set. The rest stays as it was written, large integers included. */
export function askingForUsage({ bytes, fields, json }: RequestBody): Buffer {
  const given = (json as Json).stream_options;
  const options = JSON.stringify({ ...(typeof given === 'object' && given), include_usage: true });
  const field = fields!.findLast(({ name }) => name === 'stream_options');
  const first = bytes!.indexOf('{') + 1;
  const { start, end } = field ?? { start: first, end: first };
  const added = Buffer.from(field ? options : `"stream_options":${options},`);
  return Buffer.concat([bytes!.subarray(0, start), added, bytes!.subarray(end)]);
}

/** Whether one upstream takes the option. */
export class UsageOption {
  /** An upstream may stand for several providers, and one that rejects the option must not silence the others. */
  readonly #takenBy = new BoundedMap<string | undefined, true>(MAX_MODELS);
  #rejectedAt = -Infinity;

  isWorthAsking(model: string | undefined, now: number): boolean {
    return now - this.#rejectedAt >= ASK_AGAIN_MS || this.#takenBy.has(model);
  }

  noteTaken(model: string | undefined): void {
    if (!this.#takenBy.has(model)) this.#takenBy.set(model, true);
  }

  /** For a call that failed with the option, and then succeeded without it. */
  noteRejected(now: number): void {
    this.#rejectedAt = now;
  }
}
