import { MAX_COUNT } from '../common/arguments.js';
import type { RequestBody, RequestFacts } from '../request/facts.js';
import { Problem } from '../request/problem.js';
import { isTooAmbiguous, readingsOf } from '../request/target.js';
import { countIn, type Format, type Json, MAX_NAME_LENGTH, nameIn } from './formats/format.js';
import { FORMATS } from './formats/index.js';
import { responses } from './formats/responses.js';
import { type Prompt, promptOf } from './prompt.js';

/** What a request asks of a language model. It is plain data with none of the request's text, for the access log. */
export interface ModelCall extends Prompt {
  /** That of its format. Undefined if its path does not say. */
  readonly endpoint?: string | undefined;
  readonly model?: string | undefined;
  /** The models that may answer in its place. `ANY_MODEL` is one of the provider's choosing. */
  readonly fallbacks?: readonly string[] | undefined;
  /** The name in an Azure path, which chooses the model whatever the body says. */
  readonly deployment?: string | undefined;
  /** The `service_tier` and the `speed` that it asks for, in lower case. */
  readonly tier?: string | undefined;
  readonly speed?: string | undefined;
  readonly wantsAudio?: boolean | undefined;
  /** The most output that any field names for one choice, or 0. */
  readonly namedOutput: number;
  /** Whether the provider will keep to `namedOutput`. */
  readonly isBounded: boolean;
  /** Whether its answer may be fetched later, so that its usage may never pass this way. */
  readonly isBackground?: boolean | undefined;
  readonly isStreamed?: boolean | undefined;
  /** 0 if it gives no output. */
  readonly choices: number;
}

export const ANY_MODEL = '*';

const MAX_OTHER_MODELS = 16;
/** A field that a later one hides is parsed on its own. */
const MAX_REPEAT_BYTES = 16 * 1024;
const MAX_FIELDS = 32;
/** The last two are those of compatible servers. */
const OUTPUT_FIELDS = [...FORMATS.flatMap((format) => format.outputFields), 'max_new_tokens', 'n_predict'];
const CHOICE_FIELDS = ['n', 'best_of'];
const NAME_FIELDS = ['model', 'service_tier', 'speed'];
const OTHER_FIELDS = ['models', 'fallbacks', 'modalities', 'prompt', 'background'];
const FIELDS = new Set([...NAME_FIELDS, ...OTHER_FIELDS, ...OUTPUT_FIELDS, ...CHOICE_FIELDS]);
/** They count a request's tokens, for nothing. */
const FREE_ENDPOINTS = new Set(['count_tokens', 'input_tokens']);
const METHODS_WITH_BODY = new Set(['POST', 'PUT', 'PATCH']);

/** Codex CLI goes on over POST at this status, and gives up at any other. */
const WEBSOCKET = new Problem(426, 'Tokens cannot be counted on a WebSocket. Send the call as a POST.', {
  title: 'Upgrade Required',
});
const BATCH = new Problem(400, 'Tokens cannot be counted in a batch. Send each call on its own.');
const ODD_PATH = new Problem(400, 'The path can be read as several endpoints. Send it in its plain form.');
const UNBOUNDED_BACKGROUND = new Problem(400, 'A background call pays for all that it may use. Set max_output_tokens.');
const NOT_OBJECT = new Problem(400, 'Send the call as a JSON object, in UTF-8.');
const REPEATS = new Problem(400, 'The request repeats a field too often. Send each once.');
const BAD_MODELS = new Problem(
  400,
  `Name at most ${MAX_OTHER_MODELS} other models, each in at most ${MAX_NAME_LENGTH} characters.`,
);

/** Servers written in Go match a field's name in any case, and take ſ for s. */
const folded = (name: string): string => (FIELDS.has(name) ? name : name.toUpperCase().toLowerCase());

/** The last segment of the path. The readings must agree, since it says which fields bound the output. */
function endpointOf(target: string): string | Problem {
  const [first, ...others] = readingsOf(target).map((segments) => segments.at(-1)?.toLowerCase() ?? '');
  return others.every((other) => other === first) && !isTooAmbiguous(target) ? first! : ODD_PATH;
}

function deploymentIn(target: string): string | undefined {
  const segments = readingsOf(target)[0]!;
  const at = segments.findIndex((segment) => segment.toLowerCase() === 'deployments');
  return at < 0 ? undefined : segments[at + 1]?.slice(0, MAX_NAME_LENGTH);
}

/** Gives `free` for a request that runs no model, such as a listing, and nothing if its body cannot be seen. */
export function modelCallOf(
  facts: RequestFacts,
  body: RequestBody | undefined,
): ModelCall | Problem | 'free' | undefined {
  const { method, target } = facts;
  if (!body && !METHODS_WITH_BODY.has(method))
    return facts.header('upgrade')?.toLowerCase() === 'websocket' ? WEBSOCKET : 'free';
  const endpoint = endpointOf(target);
  if (typeof endpoint !== 'string') return body && endpoint;
  if (FREE_ENDPOINTS.has(endpoint)) return 'free';
  if (!body) return undefined;
  if (endpoint === 'batches') return BATCH;
  const format = FORMATS.find((each) => each.endpoint === endpoint);
  // What passes for a form here may be JSON to a server that ignores the type.
  return format && (typeof body.json !== 'object' || Array.isArray(body.json))
    ? NOT_OBJECT
    : callIn(body, format, target);
}

/** With every repeat, since `JSON.parse` keeps the last and some servers the first. Undefined if too much repeats. */
function fieldsOf({ bytes, fields, json, values }: RequestBody): [name: string, value: unknown][] | undefined {
  if (json === undefined)
    return [...FIELDS].flatMap((name) => values(name).map((value): [string, string] => [name, value]));
  const isWanted = (name: string): boolean => FIELDS.has(folded(name));
  if (Array.isArray(json)) return [];
  if (!fields) return Object.entries(json ?? {}).filter(([name]) => isWanted(name));
  const wanted = fields.filter(({ name }) => isWanted(name));
  if (wanted.length > MAX_FIELDS) return undefined;
  const hidden = wanted.filter((field) => field !== wanted.findLast(({ name }) => name === field.name));
  if (hidden.some(({ start, end }) => end - start > MAX_REPEAT_BYTES)) return undefined;
  return wanted.map((field) => [
    field.name,
    hidden.includes(field) ? JSON.parse(bytes!.toString('utf8', field.start, field.end)) : (json as Json)[field.name],
  ]);
}

/** Where servers might read a field differently, it takes the dearest reading. */
function callIn(body: RequestBody, format: Format | undefined, target: string): ModelCall | Problem {
  const fields = fieldsOf(body);
  if (!fields || fields.length > MAX_FIELDS) return REPEATS;
  const names: Record<string, string> = {};
  let fallbacks: Json[] = [];
  let [prompts, isBackground, wantsAudio] = [1, false, false];
  for (const [spelling, value] of fields) {
    const name = folded(spelling);
    if (value === null) continue;
    if (NAME_FIELDS.includes(name)) {
      // Speech has a speed too, which is a number.
      if (name === 'speed' && typeof value !== 'string') continue;
      if (typeof value !== 'string' || value.length > MAX_NAME_LENGTH || (names[name] ?? value) !== value)
        return new Problem(400, `Name one ${name}, in at most ${MAX_NAME_LENGTH} characters.`);
      names[name] = value;
    } else if (name === 'models' || name === 'fallbacks')
      fallbacks = fallbacks.concat(Array.isArray(value) ? value : ANY_MODEL);
    else if (name === 'modalities') wantsAudio ||= Array.isArray(value) && value.includes('audio');
    else if (name === 'background') isBackground ||= format === responses && Boolean(value);
    // The older Completions answers each of a list of prompts.
    else if (name === 'prompt' && Array.isArray(value) && typeof value[0] !== 'number')
      prompts = Math.max(prompts, value.length);
  }
  const json: Json = body.json ?? {};
  const { input, unseen, caching, searches, advisors = [] } = promptOf(json);
  if (fallbacks.length + advisors.length > MAX_OTHER_MODELS) return BAD_MODELS;
  const fallbackModels = fallbacks.map((each) => each?.model ?? each);
  if (!fallbackModels.every(nameIn) || !advisors.every(nameIn)) return BAD_MODELS;
  const output = outputIn(fields, format);
  if (output instanceof Problem) return output;
  if (isBackground && !output.isBounded) return UNBOUNDED_BACKGROUND;
  return {
    endpoint: format?.endpoint,
    model: names.model,
    fallbacks: fallbacks.length > 0 ? fallbackModels : undefined,
    advisors: advisors.length > 0 ? advisors : undefined,
    deployment: deploymentIn(target),
    tier: names.service_tier?.toLowerCase(),
    speed: names.speed?.toLowerCase(),
    input,
    unseen,
    caching,
    searches,
    wantsAudio: wantsAudio || undefined,
    namedOutput: fallbacks.reduce((most, each) => Math.max(most, countIn(each.max_tokens) ?? 0), output.namedOutput),
    isBounded: output.isBounded,
    isBackground: isBackground || undefined,
    isStreamed: json.stream === true || undefined,
    choices: Math.min(output.choices * prompts, MAX_COUNT),
  };
}

function outputIn(
  fields: readonly [name: string, value: unknown][],
  format: Format | undefined,
): Pick<ModelCall, 'namedOutput' | 'isBounded' | 'choices'> | Problem {
  const ownFields = format?.outputFields ?? OUTPUT_FIELDS;
  let [namedOutput, choices, isBounded, isUnbounded] = [0, 1, false, false];
  for (const [spelling, value] of fields) {
    const name = folded(spelling);
    const isChoices = CHOICE_FIELDS.includes(name);
    if (!isChoices && !OUTPUT_FIELDS.includes(name)) continue;
    const count = typeof value === 'object' && value !== null ? Number.NaN : Math.ceil(Number(value));
    if (Number.isNaN(count)) return new Problem(400, `${name} must be a number.`);
    if (isChoices) choices = Math.max(choices, count);
    else {
      namedOutput = Math.max(namedOutput, Math.min(count, MAX_COUNT));
      isBounded ||= count > 0 && ownFields.includes(spelling);
      // Some servers take -1 or 0 for no bound, and a null that repeats a field undoes it.
      isUnbounded ||=
        count <= 0 && (value !== null || fields.some((other) => other[1] !== null && folded(other[0]) === name));
    }
  }
  return { namedOutput, isBounded: isBounded && !isUnbounded, choices: ownFields.length === 0 ? 0 : choices };
}
