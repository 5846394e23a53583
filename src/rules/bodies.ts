import { askerOf } from '../identity/cache.js';
import type { Caller } from '../identity/clients.js';
import { bodyOf } from '../request/body.js';
import type { RequestBody, RequestFacts } from '../request/facts.js';
import { fieldsLeadingTo } from '../request/json-fields.js';
import { Problem } from '../request/problem.js';
import type { CompiledRule } from './compiled-rule.js';
import { clientKey } from './keys.js';
import type { Rule } from './rule.js';

/** A prompt may be far larger, but a field that is searched for a key is searched in one go. */
const DEFAULT_MAX_SEARCHED_BYTES = 1024 * 1024;

function oversizedField(
  { by, share, maxBodyBytes = DEFAULT_MAX_SEARCHED_BYTES }: Rule,
  body: RequestBody,
): Problem | undefined {
  if (!body.fields || body.bytes!.length <= maxBodyBytes) return undefined;
  for (const part of [...by, ...(share?.by ?? [])]) {
    if (part.kind !== 'body') continue;
    const size = fieldsLeadingTo(body.fields, part.name).reduce((sum, { start, end }) => sum + end - start, 0);
    if (size > maxBodyBytes)
      return new Problem(413, `The field that holds ${part.name} is larger than ${maxBodyBytes} bytes.`);
  }
  return undefined;
}

/** Reads the body for the rules that need it, on the caller's share of the process's memory. */
export async function bodyFor(
  readers: readonly CompiledRule[],
  facts: RequestFacts,
  { id, keyDigest }: Caller,
): Promise<RequestBody | Problem | undefined> {
  const sender = id === undefined ? (keyDigest ?? askerOf(facts.address)) : clientKey(id);
  const body = await bodyOf(facts, Math.max(...readers.map(({ maxBodyBytes }) => maxBodyBytes)), sender);
  if (!body || body instanceof Problem) return body;
  return readers.map(({ rule }) => oversizedField(rule, body)).find(Boolean) ?? body;
}
