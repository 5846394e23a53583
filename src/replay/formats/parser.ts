import { parseCommonLine } from './common.js';
import { type LineValues, type LogFormat, parsedLineOf, type TextFormat } from './fields.js';
import { isServerMessage, JSON_FORMATS } from './json-formats.js';
import { namedFormat, parseFieldKeys } from './named-fields.js';
import { nginxFormat } from './nginx.js';
import type { ParsedLine, Unreadable } from './parsed-line.js';
import { textFormats } from './text-formats.js';
import { W3C_DIRECTIVE, w3cParser } from './w3c.js';

/** Options for logs in none of the known formats. */
export interface FormatOptions {
  /** An nginx `log_format`. */
  readonly format?: string | undefined;
  /** The keys of a JSON log, such as `address=client.ip`. */
  readonly fields?: readonly string[] | undefined;
}

/** Recognises each line of one file. It throws at once if the options make no sense. */
export class LineParser {
  readonly #given: TextFormat | undefined;
  readonly #textFormats: readonly TextFormat[];
  readonly #jsonFormats: typeof JSON_FORMATS;
  readonly #otherJson: LogFormat | undefined;
  #parseW3c: ReturnType<typeof w3cParser> | undefined;

  constructor({ format, fields = [] }: FormatOptions) {
    const keys = parseFieldKeys(fields);
    this.#given = format === undefined ? undefined : nginxFormat(format);
    this.#textFormats = textFormats(keys);
    this.#jsonFormats = JSON_FORMATS.map((known) =>
      keys.size > 0 ? { ...known, ...namedFormat(keys, known) } : known,
    );
    this.#otherJson = keys.size > 0 ? namedFormat(keys) : undefined;
  }

  /** Takes a line that describes the lines after it, and says whether it was one. */
  takeDirective(line: string): boolean {
    if (line[0] !== '#' || !W3C_DIRECTIVE.test(line)) return false;
    if (/^#Fields:/i.test(line)) this.#parseW3c = w3cParser(line);
    return true;
  }

  parse(line: string): ParsedLine | Unreadable {
    const given = this.#given?.pattern.exec(line)?.groups;
    if (given) return parsedLineOf(this.#given!, given);
    if (line[0] === '{') return this.#parseJson(line);
    const common = parseCommonLine(line);
    if (common !== 'unknown-format') return common;
    for (const format of this.#textFormats) {
      const values = format.pattern.exec(line)?.groups;
      if (values) return parsedLineOf(format, values);
    }
    return this.#parseW3c?.(line) ?? 'unknown-format';
  }

  #parseJson(line: string): ParsedLine | Unreadable {
    let values: LineValues;
    try {
      values = JSON.parse(line);
    } catch {
      return 'unknown-format';
    }
    const known = this.#jsonFormats.find((format) => format.fits(values));
    if (known) return parsedLineOf(known, values);
    const parsed = this.#otherJson ? parsedLineOf(this.#otherJson, values) : 'unknown-format';
    return parsed === 'unknown-format' && isServerMessage(values) ? 'not-a-request' : parsed;
  }
}
