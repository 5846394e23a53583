import type { Transform } from 'node:stream';
import { brotliDecompressSync, createBrotliDecompress, createUnzip, unzipSync } from 'node:zlib';
import type { RequestBody, RequestFacts, SentBody } from './facts.js';
import { searchingOnce, valuesInJson, valuesInObject } from './json-fields.js';
import { readJsonDocument } from './json-reader.js';
import { STAND_IN, withoutFiles } from './multipart.js';
import { formReadings, type Pair, valuesNamed } from './parameters.js';
import { Problem, tooLarge } from './problem.js';

// A body that cannot be read here is rejected, since the server behind might still find the field in it.

const ZLIB = { atOnce: unzipSync, inChunks: createUnzip };
const DECOMPRESSORS = new Map<
  string,
  { atOnce: typeof unzipSync; inChunks(options: { chunkSize: number }): Transform }
>([
  ['gzip', ZLIB],
  ['x-gzip', ZLIB],
  ['deflate', ZLIB],
  ['br', { atOnce: brotliDecompressSync, inChunks: createBrotliDecompress }],
]);
const INFLATED_CHUNK_BYTES = 64 * 1024;
const OTHER_CHARSET = /charset\s*=(?!\s*"?(?:utf-?8|us-ascii|iso-8859-1)"?\s*(?:;|$))/i;

/** A field costs far more to read than its few bytes suggest. */
const MAX_FIELDS = 1000;
/** A form is decoded in one go, in each of the ways that servers read it. */
const MAX_FORM_BYTES = 1024 * 1024;
const BOM = Buffer.from('\uFEFF');

const FORM_TOO_LARGE = new Problem(413, 'A form may have 1 MiB, apart from its files. Send it as application/json.');
const TOO_MANY_FIELDS = new Problem(413, `The form has over ${MAX_FIELDS} fields. Send fewer, or send it as JSON.`);
const UNKNOWN_ENCODING = new Problem(415, 'Send the body plain, or compressed with gzip, deflate or br.');
const UNKNOWN_TYPE = new Problem(415, 'Send the body as JSON or as a form, in UTF-8.');
const MALFORMED = new Problem(400, 'The body is not what its Content-Type and Content-Encoding say.');

/** The request's body, decoded. Undefined if it has none, or if it cannot be had here. */
export async function bodyOf(
  facts: RequestFacts,
  maxBytes: number,
  sender: string,
): Promise<RequestBody | Problem | undefined> {
  const source = await facts.readBody?.(maxBytes, sender);
  if (source === undefined || source instanceof Problem) return source;
  const type = facts.header('content-type') ?? '';
  if ('parsed' in source) return fromParsed(source.parsed, type);
  try {
    const bytes = await inflated(source, facts.header('content-encoding'), maxBytes);
    if (bytes instanceof Problem) return bytes;
    return source.hold?.(bytes.length) ?? (await fromBytes(bytes, type, source.hold));
  } finally {
    source.release?.();
  }
}

/** Off the thread, and counted as it grows. */
async function inflated(
  { bytes, hold }: SentBody,
  encoding: string | undefined,
  maxBytes: number,
): Promise<Uint8Array | Problem> {
  const name = encoding?.toLowerCase() || 'identity';
  if (name === 'identity' || bytes.length === 0) return bytes;
  const stream = DECOMPRESSORS.get(name)?.inChunks({ chunkSize: INFLATED_CHUNK_BYTES });
  if (!stream) return UNKNOWN_ENCODING;
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of stream.end(bytes)) {
      size += chunk.length;
      const problem = size > maxBytes ? tooLarge(maxBytes) : hold?.(bytes.length + size);
      if (problem) return problem;
      chunks.push(chunk);
    }
  } catch {
    return MALFORMED;
  }
  return Buffer.concat(chunks);
}

/** For a small body, since it holds the thread. */
export function decompressed(bytes: Uint8Array, encoding: string | undefined, maxBytes: number): Uint8Array | Problem {
  const name = encoding?.toLowerCase() || 'identity';
  if (name === 'identity' || bytes.length === 0) return bytes;
  try {
    return DECOMPRESSORS.get(name)?.atOnce(bytes, { maxOutputLength: maxBytes }) ?? UNKNOWN_ENCODING;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE' ? tooLarge(maxBytes) : MALFORMED;
  }
}

async function fromParsed(parsed: unknown, type: string): Promise<RequestBody | Problem | undefined> {
  if (typeof parsed === 'string') return fromBytes(Buffer.from(parsed), type);
  if (parsed instanceof Uint8Array) return fromBytes(parsed, type);
  if (parsed instanceof FormData) return fromPairs(await pairsOf(parsed));
  return { json: parsed, values: searchingOnce((field) => valuesInObject(parsed, field)) };
}

async function fromBytes(
  sent: Uint8Array,
  type: string,
  hold?: SentBody['hold'],
): Promise<RequestBody | Problem | undefined> {
  if (sent.length === 0) return undefined;
  if (OTHER_CHARSET.test(type)) return UNKNOWN_TYPE;
  const start = BOM.equals(sent.subarray(0, BOM.length)) ? BOM.length : 0;
  const bytes = Buffer.from(sent.buffer, sent.byteOffset + start, sent.length - start);
  const isForm = /^application\/x-www-form-urlencoded/i.test(type);
  const isMultipart = /^multipart\/form-data/i.test(type);
  const pairs = isForm ? pairsIn(bytes) : [];
  if (pairs instanceof Problem) return pairs;
  // Many servers read JSON whatever the type says, and `curl -d` calls it a form.
  if ((/json/i.test(type) && !isMultipart && !isForm) || startsLikeJson(bytes)) {
    const read = await readJsonDocument(bytes, hold && ((size) => hold(sent.length, size))).catch(() => MALFORMED);
    if (read instanceof Problem) return read;
    const { json, fields } = read;
    return {
      json,
      bytes,
      fields,
      values: searchingOnce((field) => [...valuesInJson(bytes, fields, field), ...valuesNamed(pairs, field)]),
    };
  }
  if (isForm) return fromPairs(pairs);
  return isMultipart ? fromMultipart(bytes, type).catch(() => MALFORMED) : UNKNOWN_TYPE;
}

/** A start that is all white space passes, so that it cannot hide what follows. */
function startsLikeJson(bytes: Buffer): boolean {
  const start = bytes.toString('utf8', 0, MAX_FORM_BYTES);
  return /^\s*(?:\[\s*)?\{/.test(start) || (bytes.length > MAX_FORM_BYTES && /^\s*(?:\[\s*)?$/.test(start));
}

const countOf = (separator: RegExp, text: string): number => text.split(separator, MAX_FIELDS + 2).length - 1;

function pairsIn(form: Buffer): Pair[] | Problem {
  if (form.length > MAX_FORM_BYTES) return FORM_TOO_LARGE;
  const text = form.toString();
  return countOf(/[&;]/, text) >= MAX_FIELDS ? TOO_MANY_FIELDS : formReadings(text).flat();
}

async function fromMultipart(bytes: Buffer, type: string): Promise<RequestBody | Problem> {
  if (countOf(/content-disposition:/i, bytes.toString('latin1')) > MAX_FIELDS) return TOO_MANY_FIELDS;
  const parts = bytes.length > MAX_FORM_BYTES ? withoutFiles(bytes, type, MAX_FIELDS) : [bytes];
  if (!parts) return TOO_MANY_FIELDS;
  if (parts.reduce((size, { length }) => size + length, 0) > MAX_FORM_BYTES) return FORM_TOO_LARGE;
  const pairs = await pairsOf(
    await new Response(Buffer.concat(parts), { headers: { 'content-type': type } }).formData(),
  );
  // What passed for a file and is a field has lost its value.
  return pairs.some(([, value]) => value === STAND_IN) ? MALFORMED : fromPairs(pairs);
}

const fromPairs = (pairs: readonly Pair[]): RequestBody => ({
  json: undefined,
  values: (field) => valuesNamed(pairs, field),
});

async function pairsOf(form: FormData): Promise<Pair[]> {
  const pairs: Pair[] = [];
  for (const [name, value] of form) {
    if (typeof value === 'string') pairs.push([name, value]);
    // Some servers take a file with no name for a field.
    else if (!value.name) pairs.push([name, await value.text()]);
  }
  return pairs;
}
