import { encodedPath, withoutHex } from './escapes.js';
import {
  durationOf,
  type Fields,
  type LineValues,
  type LogFormat,
  numberOf,
  parsedLineOf,
  textOf,
  valueNamed,
} from './fields.js';
import { CLIENT_LEFT, type ParsedLine, type Unreadable } from './parsed-line.js';

export const W3C_DIRECTIVE = /^#(?:Version|Fields|Software|Date|Start-Date|End-Date|Remark):/i;

function w3cFields(values: LineValues): Fields {
  const header = (name: string): unknown => valueNamed(values, `cs(${name})`) ?? valueNamed(values, name);
  const status = numberOf(values['sc-status']);
  return {
    end: values.date && values.time && `${values.date}T${values.time}Z`,
    address: values['c-ip'],
    method: values['cs-method'],
    path: values['cs-uri'] ?? values['cs-uri-stem'],
    query: values['cs-uri-query'],
    host: values['x-host-header'] ?? values['cs-host'] ?? header('host'),
    status: status === 0 ? CLIENT_LEFT : status,
    header,
  };
}

/** IIS writes these headers' spaces as plus signs. In a key or a token, a plus sign is one. */
const WITH_SPACES = ['user-agent', 'x-forwarded-for'];

const IIS: LogFormat = {
  name: 'w3c',
  fields(values) {
    const fields = w3cFields(values);
    const [taken, stem] = [values['time-taken'], textOf(values['cs-uri-stem'])];
    return {
      ...fields,
      // The standard counts seconds, with a fraction. IIS counts whole milliseconds.
      durationMs: durationOf(taken, textOf(taken)?.includes('.') ? 1000 : 1),
      path: stem === undefined ? fields.path : encodedPath(stem),
      header(name) {
        const value = textOf(fields.header!(name));
        return WITH_SPACES.includes(name) ? value?.replaceAll('+', ' ') : value;
      },
    };
  },
};

// CloudFront escapes what it logs, and so turns an escape that was there already, %20, into %2520.
const ESCAPED_TWICE = /%25(?=[\da-f]{2})/gi;
const ESCAPED = /(?:%|\\x)([\da-f]{2})/gi;

export const CLOUDFRONT: LogFormat = {
  name: 'cloudfront',
  fields(values) {
    const fields = w3cFields(values);
    return {
      ...fields,
      durationMs: durationOf(values['time-taken'], 1000),
      header(name) {
        const value = textOf(fields.header!(name));
        return value && withoutHex(value.replace(ESCAPED_TWICE, '%'), ESCAPED);
      },
    };
  },
  decode: (text) => text.replace(ESCAPED_TWICE, '%'),
};

/** Reads the lines of a log in the W3C extended format, whose columns its `#Fields` directive names. */
export function w3cParser(directive: string): (line: string) => ParsedLine | Unreadable {
  const names = directive.slice('#Fields:'.length).trim().toLowerCase().split(/\s+/);
  const format = names.some((name) => /^x-(?:edge-|host-header)/.test(name)) ? CLOUDFRONT : IIS;
  return (line) => {
    const cells = cellsOf(line, names.length);
    if (cells.length !== names.length) return 'unknown-format';
    return parsedLineOf(format, Object.fromEntries(names.map((name, i) => [name, cells[i]])));
  };
}

const QUOTED_OR_BARE = /"((?:[^"]|"")*)"(?= |$)|\S+/g;

/** The standard quotes text that holds spaces. IIS mostly does not, and then a quote is part of the text. */
function cellsOf(line: string, columns: number): string[] {
  if (line.includes('\t')) return line.split('\t');
  const bare = line.split(/ +/);
  if (bare.length === columns) return line.includes('"') ? bare.map((cell) => cell.replace(/^"(.*)"$/, '$1')) : bare;
  return Array.from(line.matchAll(QUOTED_OR_BARE), ([cell, quoted]) => quoted?.replaceAll('""', '"') ?? cell);
}

const CLOUDFRONT_START = /^\d{4}-\d\d-\d\d\t[\d:]{8}\t[A-Z]{3}\d[\w-]*\t/;
/** CloudFront adds columns only at the end. */
const CLOUDFRONT_COLUMNS = `date time x-edge-location sc-bytes c-ip cs-method cs(host) cs-uri-stem sc-status cs(referer)
  cs(user-agent) cs-uri-query cs(cookie) x-edge-result-type x-edge-request-id x-host-header cs-protocol cs-bytes
  time-taken x-forwarded-for`.split(/\s+/);

/** Reads CloudFront's standard lines where `#Fields` has been cut off, as `grep` does. */
export function parseHeadless(line: string): ParsedLine | Unreadable {
  const cells = CLOUDFRONT_START.test(line) ? line.split('\t') : [];
  if (cells.length < CLOUDFRONT_COLUMNS.length) return 'unknown-format';
  return parsedLineOf(CLOUDFRONT, Object.fromEntries(CLOUDFRONT_COLUMNS.map((name, i) => [name, cells[i]])));
}
