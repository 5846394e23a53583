import { Command } from 'ioredis';

const CRLF = Buffer.from('\r\n');

/** ioredis measures and copies each argument on its own, which for a batch's keys costs more than deciding them. */
export class ScriptCall extends Command {
  override toWritable(): Buffer {
    const words = this.args.slice(0, -2) as string[];
    const head = (lengthOf: (word: string) => number): string => {
      let text = `*${this.args.length + 1}\r\n$${this.name.length}\r\n${this.name}\r\n`;
      for (const word of words) text += `$${lengthOf(word)}\r\n${word}\r\n`;
      return text;
    };
    const text = head((word) => word.length);
    const bytes = Buffer.from(text);
    const parts: Buffer[] = [bytes.length === text.length ? bytes : Buffer.from(head(Buffer.byteLength))];
    for (const blob of this.args.slice(-2) as Buffer[]) parts.push(Buffer.from(`$${blob.length}\r\n`), blob, CRLF);
    return Buffer.concat(parts);
  }
}
