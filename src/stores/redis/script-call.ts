import { Command } from 'ioredis';
import { asBuffer } from './bytes.js';
import type { Request } from './request.js';

const CRLF = Buffer.from('\r\n');

/** What ends one argument, and gives the size of the next. Those of the usual sizes are made once. */
const sizeLineOf = (size: number): string => ['\r\n$', size, '\r\n'].join('');
const SIZE_LINES = Array.from({ length: 256 }, (_, size) => sizeLineOf(size));

function word(text: string, isBeyondAscii: boolean): string {
  const size = isBeyondAscii ? Buffer.byteLength(text) : text.length;
  return (SIZE_LINES[size] ?? sizeLineOf(size)) + text;
}

/** ioredis flattens, measures and copies each argument, which for a batch's keys costs more than deciding them. */
export class ScriptCall extends Command {
  readonly #keys: readonly string[];

  constructor(name: string, script: string, { keys, input }: Request, keyPrefix: string) {
    super(name);
    this.#keys = keyPrefix ? keys.map((key) => keyPrefix + key) : keys;
    this.args = ([script, keys.length] as Command['args']).concat(this.#keys, [asBuffer(input)]);
  }

  override toWritable(): Buffer {
    return this.#encode(false) ?? this.#encode(true)!;
  }

  /** Undefined if a key is beyond ASCII after all. */
  #encode(isBeyondAscii: boolean): Buffer | undefined {
    const input = this.args.at(-1) as Buffer;
    const text = this.#textBefore(input, isBeyondAscii);
    const size = isBeyondAscii ? Buffer.byteLength(text) : text.length;
    const bytes = Buffer.allocUnsafe(size + input.length + CRLF.length);
    if (bytes.write(text) !== size) return undefined;
    bytes.set(input, size);
    bytes.set(CRLF, size + input.length);
    return bytes;
  }

  #textBefore(input: Buffer, isBeyondAscii: boolean): string {
    const keys = this.#keys;
    let text = `*${this.args.length + 1}${word(this.name, isBeyondAscii)}${word(this.args[0] as string, isBeyondAscii)}`;
    text += word(String(keys.length), isBeyondAscii);
    for (let i = 0; i < keys.length; i++) text += word(keys[i]!, isBeyondAscii);
    return `${text}\r\n$${input.length}\r\n`;
  }
}
