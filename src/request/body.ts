import { brotliDecompressSync, unzipSync } from 'node:zlib';
import type { RequestBody, RequestFacts } from './facts.js';
import { valuesInJson, valuesInObject } from './json-fields.js';
import { formReadings, type Pair, valuesNamed } from './parameters.js';
import { Problem, tooLarge } from './problem.js';

// A body that cannot be read here is rejected, since the server behind might still find the field in it.

const DECOMPRESSORS = new Map([
  ['gzip', unzipSync],
  ['x-gzip', unzipSync],
  ['deflate', unzipSync],
  ['br', brotliDecompressSync],
]);
const OTHER_CHARSET = /charset\s*=(?!\s*"?(?:utf-?8|us-ascii|iso-8859-1)"?\s*(?:;|$))/i;

/** A field costs far more to read than its few bytes suggest. */
const MAX_FIELDS = 1000;
/** So does an object or a list, of which a large body could hold enough to exhaust the heap. */
const MAX_CONTAINERS = 1_000_000;
const CONTAINER_BYTES = 64;
const UNWEIGHED_BYTES = 16 * 1024;

const TOO_MANY_CONTAINERS = new Problem(413, `The body has over ${MAX_CONTAINERS} objects and lists. Send fewer.`);
const TOO_MANY_FIELDS = new Problem(413, `The form has over ${MAX_FIELDS} fields. Send fewer, or send it as JSON.`);
const UNKNOWN_ENCODING = new Problem(415, 'Send the body plain, or compressed with gzip, deflate or br.');
const UNKNOWN_TYPE = new Problem(415, 'Send the body as JSON or as a form, in UTF-8.');
const MALFORMED = new Problem(400, 'The body is not what its Content-Type and Content-Encoding say.');

const utf8 = new TextDecoder();

/** The request's body, decoded. Undefined if it has none, or if it cannot be had here. */
export async function bodyOf(facts: RequestFacts, maxBytes: number): Promise<RequestBody | Problem | undefined> {
  const source = await facts.readBody?.(maxBytes);
  if (source === undefined || source instanceof Problem) return source;
  const type = facts.header('content-type') ?? '';
  if ('parsed' in source) return fromParsed(source.parsed, type);
  const bytes = decompressed(source.bytes, facts.header('content-encoding'), maxBytes);
  if (bytes instanceof Problem) return bytes;
  const containers = bytes.length > UNWEIGHED_BYTES ? containersIn(bytes) : 0;
  if (containers > MAX_CONTAINERS) return TOO_MANY_CONTAINERS;
  return source.hold?.(bytes.length + containers * CONTAINER_BYTES) ?? fromBytes(bytes, type);
}

/** Never too few, since it counts the brackets in strings too. */
function containersIn(bytes: Uint8Array): number {
  let count = 0;
  for (const bracket of Buffer.from('{[')) {
    for (let at = bytes.indexOf(bracket); at >= 0 && count <= MAX_CONTAINERS; at = bytes.indexOf(bracket, at + 1))
      count++;
  }
  return count;
}

export function decompressed(bytes: Uint8Array, encoding: string | undefined, maxBytes: number): Uint8Array | Problem {
  const name = encoding?.toLowerCase() || 'identity';
  if (name === 'identity' || bytes.length === 0) return bytes;
  try {
    return DECOMPRESSORS.get(name)?.(bytes, { maxOutputLength: maxBytes }) ?? UNKNOWN_ENCODING;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE' ? tooLarge(maxBytes) : MALFORMED;
  }
}

async function fromParsed(parsed: unknown, type: string): Promise<RequestBody | Problem | undefined> {
  if (typeof parsed === 'string') return fromBytes(Buffer.from(parsed), type);
  if (parsed instanceof Uint8Array) return fromBytes(parsed, type);
  if (parsed instanceof FormData) return fromFormData(parsed);
  return { json: parsed, values: (field) => valuesInObject(parsed, field) };
}

async function fromBytes(bytes: Uint8Array, type: string): Promise<RequestBody | Problem | undefined> {
  if (bytes.length === 0) return undefined;
  if (OTHER_CHARSET.test(type)) return UNKNOWN_TYPE;
  const text = utf8.decode(bytes);
  const isForm = /^application\/x-www-form-urlencoded/i.test(type);
  const isMultipart = /^multipart\/form-data/i.test(type);
  const count = (separator: RegExp): number => text.split(separator, MAX_FIELDS + 2).length - 1;
  if (isForm ? count(/[&;]/) >= MAX_FIELDS : isMultipart && count(/content-disposition:/i) > MAX_FIELDS)
    return TOO_MANY_FIELDS;
  const pairs = isForm ? formReadings(text).flat() : [];
  // Many servers read JSON whatever the type says, and `curl -d` calls it a form.
  if (/^\s*(?:\[\s*)?\{/.test(text) || (/json/i.test(type) && !isMultipart && !isForm)) {
    try {
      const json: unknown = JSON.parse(text);
      return { json, text, values: (field) => [...valuesInJson(text, field), ...valuesNamed(pairs, field)] };
    } catch {
      return MALFORMED;
    }
  }
  if (isForm) return fromPairs(pairs);
  if (!isMultipart) return UNKNOWN_TYPE;
  const message = new Response(bytes as Uint8Array<ArrayBuffer>, { headers: { 'content-type': type } });
  return message.formData().then(fromFormData, () => MALFORMED);
}

const fromPairs = (pairs: readonly Pair[]): RequestBody => ({
  json: undefined,
  values: (field) => valuesNamed(pairs, field),
});

async function fromFormData(form: FormData): Promise<RequestBody> {
  const pairs: Pair[] = [];
  for (const [name, value] of form) {
    if (typeof value === 'string') pairs.push([name, value]);
    // Some servers take a file with no name for a field.
    else if (!value.name) pairs.push([name, await value.text()]);
  }
  return fromPairs(pairs);
}
