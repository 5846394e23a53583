import { parseCommonLine } from './common.js';
import { ContainerLog } from './containers.js';
import { type LineValues, type LogFormat, parsedLineOf, type TextFormat } from './fields.js';
import { isServerMessage, JSON_FORMATS } from './json-formats.js';
import { namedFormat, parseFieldKeys } from './named-fields.js';
import { nginxFormat } from './nginx.js';
import { MAX_LINE_BYTES, type ParsedLine, type Unreadable } from './parsed-line.js';
import { isServerText, textFormats } from './text-formats.js';
import { parseHeadless, W3C_DIRECTIVE, w3cParser } from './w3c.js';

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
  readonly #container = new ContainerLog();
  #parseW3c = parseHeadless;

  constructor({ format, fields = [] }: FormatOptions) {
    const keys = parseFieldKeys(fields);
    this.#given = format === undefined ? undefined : nginxFormat(format);
    this.#textFormats = textFormats(keys);
    this.#jsonFormats = JSON_FORMATS.map((known) =>
      keys.size > 0 ? { ...known, ...namedFormat(keys, known) } : known,
    );
    this.#otherJson = keys.size > 0 ? namedFormat(keys) : undefined;
  }

  /** Undefined for a line that is blank, describes the lines after it, or is continued by the next. */
  parse(raw: string): ParsedLine | Unreadable | undefined {
    // Trimming takes off a byte order mark and a carriage return. A piece of a line keeps the spaces at its end.
    const line = raw.trim();
    const inner = this.#container.unwrap(line.length === raw.length ? line : raw.trimStart().replace(/\r$/, ''));
    if (inner === undefined) return this.#parseText(line, line, undefined);
    if (inner === 'piece') return undefined;
    return inner.text.length > MAX_LINE_BYTES ? 'too-long' : this.#parseText(inner.text.trim(), line, inner.stamp);
  }

  /** The lines that a container's log ended in the middle of. */
  unfinished(): string[] {
    return this.#container.unfinished();
  }

  #parseText(line: string, wrapped: string, stamp: string | undefined): ParsedLine | Unreadable | undefined {
    if (line === '' || (line[0] === '#' && this.#takeDirective(line))) return undefined;
    if (line.includes('\r')) return 'joined-lines';
    // A given format may itself begin as a runtime's prefix does.
    const given =
      this.#given && (this.#asGiven(line) ?? this.#asGiven(stamp ? `${stamp} ${line}` : '') ?? this.#asGiven(wrapped));
    if (given) return parsedLineOf(this.#given!, given);
    if (line[0] === '{') return this.#parseJson(line);
    const common = parseCommonLine(line);
    if (typeof common !== 'string') return common;
    for (const format of this.#textFormats) {
      const values = format.pattern.exec(line)?.groups;
      if (values) return parsedLineOf(format, stamp === undefined ? values : { ...values, stamp });
    }
    if (common !== 'unknown-format') return common;
    return isServerText(line) ? 'not-a-request' : this.#parseW3c(line);
  }

  #asGiven(line: string): LineValues | undefined {
    return this.#given!.pattern.exec(line)?.groups;
  }

  #takeDirective(line: string): boolean {
    if (/^#Fields:/i.test(line)) this.#parseW3c = w3cParser(line);
    return W3C_DIRECTIVE.test(line);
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
