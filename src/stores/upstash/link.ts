import { viewOf } from '../redis/bytes.js';
import type { RedisLink, ScriptCommand } from '../redis/link.js';
import type { Request } from '../redis/request.js';
import { SCRIPT, sha1Of } from '../redis/script.js';

// Arguments must be valid text, so a script's input travels as 32-bit words in decimal, which this turns back.
const READ_WORDS = `local ARGV = { (string.gsub(ARGV[1], '(%d+),', function(word) return struct.pack('<I4', tonumber(word)) end)) }`;

let scriptSha: string | undefined;

/** Pads the input with zeros to a whole word. */
function wordsOf(input: Uint8Array): string {
  const whole = new Uint8Array(4 * Math.ceil(input.length / 4));
  whole.set(input);
  const view = viewOf(whole);
  let words = '';
  for (let at = 0; at < whole.length; at += 4) words += `${view.getUint32(at, true)},`;
  return words;
}

function decoded(result: string | string[]): Uint8Array | Uint8Array[] {
  if (Array.isArray(result)) return result.flatMap(decoded);
  const text = atob(result);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

/** Runs each script with one request to Upstash's REST API. */
export class HttpLink implements RedisLink {
  readonly state = 'ready';
  readonly lastError: undefined;
  readonly #url: string;
  readonly #headers: Record<string, string>;

  constructor(url: string, token: string) {
    this.#url = url;
    this.#headers = {
      authorization: `Bearer ${token}`,
      'content-type': 'application/json',
      'upstash-encoding': 'base64',
    };
  }

  async evaluate<Reply>(command: ScriptCommand, script: string, request: Request): Promise<Reply> {
    // Only the deciding script is ever sent by its digest.
    scriptSha ??= sha1Of(READ_WORDS + SCRIPT);
    const { keys, input } = request;
    const words = [command, command === 'eval' ? READ_WORDS + script : scriptSha, keys.length, ...keys, wordsOf(input)];
    const aborter = new AbortController();
    request.onWithdrawn = () => aborter.abort();
    const init = { method: 'POST', headers: this.#headers, body: JSON.stringify(words), signal: aborter.signal };
    const response = await fetch(this.#url, init).catch((error) => {
      // Node says only "fetch failed", and gives the reason as its cause.
      throw error.cause ?? error;
    });
    const { result, error } = Object(await response.json().catch(() => undefined));
    request.onWithdrawn = undefined;
    if (typeof error === 'string') throw new Error(error);
    if (response.ok && result !== undefined) return decoded(result) as Reply;
    throw new Error(`the reply, of status ${response.status}, is not from Upstash's REST API`);
  }

  // There is no connection to mind.
  connect(): void {}
  reconnect(): void {}
}
