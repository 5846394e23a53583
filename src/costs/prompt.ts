import { countIn, type Json } from './formats/format.js';
import { CHARACTERS_PER_TOKEN, tokensIn } from './text.js';

export const UNSEEN_KINDS = ['image', 'audio', 'file', 'encoded', 'stored', 'tool'] as const;
type UnseenKind = (typeof UNSEEN_KINDS)[number];

/** What a request gives its model to read. */
export interface Prompt {
  /** An estimate of its text, in tokens. */
  readonly input: number;
  /** A generous guess at the rest, in tokens, for each kind that it has. */
  readonly unseen?: Readonly<Partial<Record<UnseenKind, number>>> | undefined;
  /** The longest that it asks a cache to keep any of it. */
  readonly caching?: '5m' | '1h' | undefined;
  /** The most web searches that it is expected to make. */
  readonly searches?: number | undefined;
  /** The models that its tools may consult. */
  readonly advisors?: readonly string[] | undefined;
}

/** In tokens, for each one. A file, a stored conversation or a hosted tool's results may fill a usual context window. */
const GUESSES = { image: 8000, audio: 20_000, file: 200_000, stored: 200_000, tool: 200_000 };
const MAX_GUESS = 1_000_000;
const USUAL_SEARCHES = 10;
/** Of speech that is compressed as far as it goes, in base64. */
const CHARACTERS_PER_AUDIO_TOKEN = 20;

/** A part is known by its type, or by the field that holds it. */
const NAMES_BY_KIND = {
  image: ['image', 'images', 'image_url', 'input_image', 'computer_screenshot', 'image_generation_call'],
  audio: ['audio', 'audio_url', 'input_audio'],
  file: [
    ...['file', 'file_data', 'file_id', 'file_url', 'input_file', 'container_upload', 'inline_data'],
    ...['document', 'document_url', 'video', 'video_url', 'input_video'],
  ],
  stored: ['item_reference'],
};
const ATTACHMENTS = new Map(
  Object.entries(NAMES_BY_KIND).flatMap(([kind, names]) => names.map((name) => [name, kind as keyof typeof GUESSES])),
);
const LABELS = new Set(['role', 'type', 'id', 'call_id', 'tool_call_id', 'tool_use_id', 'status', 'media_type']);
const ENCODED_FIELDS = new Set(['signature', 'thought_signature', 'encrypted_content', 'encrypted_index']);
/** The model reads these as text, whatever they hold. */
const TEXT_FIELDS = new Set(['content', 'text', 'arguments', 'output', 'thinking']);
/** Their contents are in the application's own words, so no name in them has a meaning here. */
const FREE_FORM_FIELDS = new Set(['input', 'parameters', 'input_schema', 'schema', 'variables']);
const BASE64 = /^(?:data:[^,]{0,200},)?[\w+/=-]{256}/;

const PROMPT_FIELDS = ['messages', 'system', 'input', 'instructions', 'prompt', 'suffix', 'prediction', 'documents'];
const SCHEMA_FIELDS = ['tools', 'functions', 'response_format', 'text', 'output_config'];
const STORED_FIELDS = ['previous_response_id', 'conversation', 'cached_content', 'preset'];
const SEARCH_FIELDS = ['web_search_options', 'search_parameters', 'search_settings', 'plugins'];
const HOSTED_FIELDS = ['mcp_servers', 'data_sources', 'container'];
/** The client runs these itself, so their results come back in a request. */
const CLIENT_TOOL = /^(?:function|custom|namespace|bash|text_editor|computer|memory|local_shell|apply_patch)/;

const isGiven = (value: Json): boolean => Boolean(value) && value.length !== 0;

/** Reads a request that has been parsed, in one pass. */
export const promptOf = (body: Json): Prompt => new PromptReader(body).prompt;

class PromptReader {
  #tokens = 0;
  #unseen: Partial<Record<UnseenKind, number>> | undefined;
  #caching: Prompt['caching'];
  #searches: number | undefined;
  #advisors: string[] | undefined;
  /** Stacks, since JSON may nest deeper than calls can. */
  readonly #parts: Json[] = [];
  readonly #freeForm: Json[] = [];

  constructor(body: Json) {
    for (const name of PROMPT_FIELDS) if (body[name]) this.#parts.push(body[name]);
    for (const name of SCHEMA_FIELDS) if (body[name]) this.#parts.push(body[name]);
    while (this.#parts.length > 0) this.#readPart(this.#parts.pop());
    while (this.#freeForm.length > 0) this.#readFreeForm(this.#freeForm.pop());
    this.#readCacheControl(body.cache_control);
    if (body.prompt?.id || STORED_FIELDS.some((name) => body[name])) this.#guess('stored', GUESSES.stored);
    for (const name of HOSTED_FIELDS) if (isGiven(body[name])) this.#readTool({ type: name });
    if (SEARCH_FIELDS.some((name) => isGiven(body[name])) || body.model?.endsWith?.(':online'))
      this.#readTool({ type: 'web_search' });
    if (Array.isArray(body.tools)) for (const tool of body.tools) this.#readTool(tool);
  }

  get prompt(): Prompt {
    const input = Math.ceil(this.#tokens);
    return { input, unseen: this.#unseen, caching: this.#caching, searches: this.#searches, advisors: this.#advisors };
  }

  #readPart(part: Json): void {
    if (typeof part === 'string') this.#tokens += tokensIn(part);
    else if (Array.isArray(part)) {
      // A list of numbers is text that has been made into tokens already.
      if (typeof part[0] === 'number') this.#tokens += part.length;
      else for (const item of part) this.#parts.push(item);
    } else if (typeof part === 'object' && part !== null) {
      this.#readCacheControl(part.cache_control);
      const { type, source } = part;
      if (source?.type === 'text' || source?.type === 'content') this.#parts.push(source.data, source.content);
      else if (ATTACHMENTS.has(type)) this.#attach(type, part[type] ?? part);
      else if (type === 'redacted_thinking') this.#readEncoded(part.data);
      else for (const name in part) this.#readField(name, part[name]);
    }
  }

  #readField(name: string, value: Json): void {
    if (!value || LABELS.has(name) || name === 'cache_control') return;
    if (TEXT_FIELDS.has(name)) this.#parts.push(value);
    else if (ENCODED_FIELDS.has(name)) this.#readEncoded(value);
    else if (ATTACHMENTS.has(name)) for (const each of [value].flat()) this.#attach(name, each);
    else if (typeof value === 'string' || FREE_FORM_FIELDS.has(name)) this.#freeForm.push(value);
    else this.#parts.push(value);
  }

  #readFreeForm(value: Json): void {
    if (typeof value === 'string') {
      if (BASE64.test(value)) this.#readEncoded(value);
      else this.#tokens += tokensIn(value);
    } else if (Array.isArray(value)) for (const item of value) this.#freeForm.push(item);
    else if (typeof value === 'object') for (const name in value) this.#freeForm.push(name, value[name]);
    else if (typeof value === 'number') this.#tokens++;
  }

  /** It may stand for text, such as earlier reasoning, of which it cannot hold more than its own length. */
  #readEncoded(value: Json): void {
    if (typeof value === 'string') this.#guess('encoded', Math.min(value.length / CHARACTERS_PER_TOKEN, GUESSES.file));
  }

  #attach(name: string, content: Json): void {
    const kind = ATTACHMENTS.get(name)!;
    const isInlineAudio = kind === 'audio' && typeof content?.data === 'string';
    this.#guess(kind, isInlineAudio ? content.data.length / CHARACTERS_PER_AUDIO_TOKEN + 1 : GUESSES[kind]);
  }

  #readTool(tool: Json): void {
    if (typeof tool?.type !== 'string' || CLIENT_TOOL.test(tool.type)) return;
    this.#guess('tool', GUESSES.tool);
    if (tool.type.includes('web_search')) this.#searches = countIn(tool.max_uses) ?? USUAL_SEARCHES;
    if (!tool.type.startsWith('advisor') || typeof tool.model !== 'string') return;
    this.#advisors ??= [];
    this.#advisors.push(tool.model);
  }

  #readCacheControl(control: Json): void {
    if (control && this.#caching !== '1h') this.#caching = control.ttl === '1h' ? '1h' : '5m';
  }

  #guess(kind: UnseenKind, tokens: number): void {
    this.#unseen ??= {};
    this.#unseen[kind] = Math.min((this.#unseen[kind] ?? 0) + Math.ceil(tokens), MAX_GUESS);
  }
}
