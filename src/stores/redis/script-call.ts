import { Command } from 'ioredis';
import { asBuffer } from './bytes.js';
import type { Request } from './request.js';

const CRLF = Buffer.from('\r\n');

/** ioredis flattens, measures and copies each argument, which for a batch's keys costs more than deciding them. */
export class ScriptCall extends Command {
  readonly #keys: readonly string[];

  constructor(name: string, script: string, { keys, input }: Request, keyPrefix: string) {
    super(name);
    this.#keys = keyPrefix ? keys.map((key) => keyPrefix + key) : keys;
    this.args = [script, keys.length, ...this.#keys, asBuffer(input)];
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
    const word = (text: string): string => `$${isBeyondAscii ? Buffer.byteLength(text) : text.length}\r\n${text}\r\n`;
    const keys = this.#keys;
    let text = `*${this.args.length + 1}\r\n${word(this.name)}${word(this.args[0] as string)}${word(String(keys.length))}`;
    for (let i = 0; i < keys.length; i++) text += word(keys[i]!);
    return `${text}$${input.length}\r\n`;
  }
}
