import { MAX_COUNT } from '../common/arguments.js';
import { JsonScanner, parseJson } from '../common/json-scanner.js';
import type { RequestBody, RequestFacts } from '../request/facts.js';
import { Problem } from '../request/problem.js';
import { isTooAmbiguous, readingsOf } from '../request/target.js';
import type { Format } from './formats/format.js';
import { FORMATS } from './formats/index.js';
import { responses } from './formats/responses.js';
import { estimateInput } from './text.js';

/** What a request asks of a language model. */
export interface ModelCall {
  /** Undefined if its path does not say. */
  readonly format: Format | undefined;
  readonly model: string | undefined;
  /** A guess, in tokens. */
  readonly input: number;
  /** The most output that any field names for one choice, or 0. */
  readonly namedOutput: number;
  /** Whether the provider will keep to `namedOutput`. */
  readonly isBounded: boolean;
  /** Whether its answer is fetched later, so that its reservation is all that it pays. */
  readonly isBackground: boolean;
  /** The field to lower, or to set. */
  readonly outputField: string;
  /** 0 if it gives no output. */
  readonly choices: number;
}

const MAX_MODEL_LENGTH = 256;
const MAX_FIELDS = 32;
/** The last two are those of compatible servers. */
const OUTPUT_FIELDS = [...FORMATS.flatMap((format) => format.outputFields), 'max_new_tokens', 'n_predict'];
const CHOICE_FIELDS = ['n', 'best_of'];
const FIELDS = new Set(['model', 'prompt', 'background', ...OUTPUT_FIELDS, ...CHOICE_FIELDS]);
/** They count a request's tokens, for nothing. */
const FREE_ENDPOINTS = new Set(['count_tokens', 'input_tokens']);
const METHODS_WITH_BODY = new Set(['POST', 'PUT', 'PATCH']);

const WEBSOCKET = new Problem(400, 'Tokens cannot be counted on a WebSocket. Send the call as a POST.');
const BATCH = new Problem(400, 'Tokens cannot be counted in a batch. Send each call on its own.');
const ODD_PATH = new Problem(400, 'The path can be read as several endpoints. Send it in its plain form.');
const UNBOUNDED_BACKGROUND = new Problem(400, 'A background call pays for all that it may use. Set max_output_tokens.');
const NOT_OBJECT = new Problem(400, 'Send the call as a JSON object, in UTF-8.');
const REPEATS = new Problem(400, 'The request repeats a field too often. Send each once.');
const BAD_MODEL = new Problem(400, `Name one model, in at most ${MAX_MODEL_LENGTH} characters.`);

/** Servers written in Go match a field's name in any case, and take ſ for s. */
const folded = (name: string): string => (FIELDS.has(name) ? name : name.toUpperCase().toLowerCase());

/** The last segment of the path. The readings must agree, since it says which fields bound the output. */
function endpointOf(target: string): string | Problem {
  const [first, ...others] = readingsOf(target).map((segments) => segments.at(-1)?.toLowerCase() ?? '');
  return others.every((other) => other === first) && !isTooAmbiguous(target) ? first! : ODD_PATH;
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
  return format && (typeof body.json !== 'object' || Array.isArray(body.json)) ? NOT_OBJECT : callIn(body, format);
}

/** With every repeat, since `JSON.parse` keeps the last and some servers the first. */
function fieldsOf({ text, json, values }: RequestBody): [name: string, value: unknown][] {
  if (json === undefined)
    return [...FIELDS].flatMap((name) => values(name).map((value): [string, string] => [name, value]));
  const isWanted = (name: string): boolean => FIELDS.has(folded(name));
  if (text === undefined) return Object.entries(json ?? {}).filter(([name]) => isWanted(name));
  const fields: [string, unknown][] = [];
  new JsonScanner({ parents: [], isWanted, onField: (name, value) => fields.push([name, parseJson(value)]) }).feed(
    text,
  );
  return fields;
}

/** Where servers might read a field differently, it takes the dearest reading. */
function callIn(body: RequestBody, format: Format | undefined): ModelCall | Problem {
  const ownFields = format?.outputFields ?? OUTPUT_FIELDS;
  let model: string | undefined;
  let [namedOutput, choices, prompts, outputField] = [0, 1, 1, ownFields[0] ?? ''];
  let [isBounded, isUnbounded, isBackground] = [false, false, false];
  const fields = fieldsOf(body);
  if (fields.length > MAX_FIELDS) return REPEATS;
  for (const [spelling, value] of fields) {
    const name = folded(spelling);
    if (name === 'model') {
      if (value === null) continue;
      if (typeof value !== 'string' || value.length > MAX_MODEL_LENGTH || (model ?? value) !== value) return BAD_MODEL;
      model = value;
      continue;
    }
    if (name === 'prompt') {
      // The older Completions answers each of a list of prompts.
      if (Array.isArray(value) && typeof value[0] !== 'number') prompts = Math.max(prompts, value.length);
      continue;
    }
    if (name === 'background') {
      isBackground ||= format === responses && Boolean(value);
      continue;
    }
    const count = typeof value === 'object' && value !== null ? Number.NaN : Math.ceil(Number(value));
    if (Number.isNaN(count)) return new Problem(400, `${name} must be a number.`);
    if (CHOICE_FIELDS.includes(name)) choices = Math.max(choices, count);
    else {
      if (count > namedOutput) [namedOutput, outputField] = [Math.min(count, MAX_COUNT), name];
      isBounded ||= count > 0 && ownFields.includes(spelling);
      // Some servers take -1 or 0 for no bound, and a null that repeats a field undoes it.
      isUnbounded ||=
        count <= 0 && (value !== null || fields.some((other) => other[1] !== null && folded(other[0]) === name));
    }
  }
  isBounded &&= !isUnbounded;
  if (isBackground && !isBounded) return UNBOUNDED_BACKGROUND;
  return {
    format,
    model,
    input: estimateInput(body.json ?? {}),
    namedOutput,
    isBounded,
    isBackground,
    outputField,
    choices: ownFields.length === 0 ? 0 : Math.min(choices * prompts, MAX_COUNT),
  };
}
