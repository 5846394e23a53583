import { Readable } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import { CsvError, parse } from 'csv-parse';
import { ArgumentError } from '../common/arguments.js';
import type { KeyTable } from '../identity/key-table.js';
import { readFileBytes } from './files.js';
import { columnName, HEADER_REMEDY, rowReader } from './keys-file-rows.js';
import { fileError, type Mistake, RulesError } from './mistakes.js';

/** Requests are served between two slices. */
const SLICE_LENGTH = 32 * 1024;
const MAX_ROW_BYTES = 64 * 1024;
const MAX_LINES_ABOVE_HEADER = 1000;
const DELIMITERS = [',', ';', '\t', '|'];
/** Spreadsheets export rows that were once formatted. The parser is slow on a row that is unlike the first. */
const BLANK_ROW = /^(?:[ \t,;|]|""){1,1000}$/gm;
const DIGEST_CELL = /(?:^|[,;\t|])[ "]*(?:[\\0]x)?[\da-f]{64}[ "]*(?:$|[,;\t|])/i;

interface TableStart {
  /** Where its header is. */
  readonly start: number;
  readonly line: number;
  readonly delimiter: string;
}

/** A title or notes may stand above the header, and need not be CSV. Without a header, it gives the first line. */
function findTable(text: string, file: string): TableStart {
  let first: TableStart | undefined;
  let lineOfKey: number | undefined;
  let line = 0;
  for (const { 1: row = '', index: start } of text.matchAll(/([^\r\n]*)(?:\r\n?|\n|$)/g)) {
    if (++line > MAX_LINES_ABOVE_HEADER || row.length > MAX_ROW_BYTES) break;
    const delimiter = DELIMITERS.find((each) => {
      const names = row.replaceAll('"', '').split(each).map(columnName);
      return names.includes('id') && names.includes('sha256');
    });
    if (delimiter && lineOfKey)
      throw new RulesError([
        { file, line: lineOfKey, problem: 'A key stands above the header', remedy: 'Move the header up.' },
      ]);
    if (delimiter) return { start, line, delimiter };
    if (DIGEST_CELL.test(row)) lineOfKey ??= line;
    if (!/^(?:sep=|\W*$)/i.test(row)) first ??= { start, line, delimiter: /[,;\t|]/.exec(row)?.[0] ?? ',' };
  }
  return first ?? { start: 0, line: 1, delimiter: ',' };
}

/** Each slice is whole lines. */
async function* slicesOf(text: string, from: number): AsyncGenerator<string> {
  const lineEnd = /\r\n?|\n|$/g;
  for (let start = from; start < text.length; ) {
    lineEnd.lastIndex = start + SLICE_LENGTH;
    const end = lineEnd.test(text) ? lineEnd.lastIndex : text.length;
    yield text.slice(start, end).replace(BLANK_ROW, '');
    start = end;
    await setImmediate();
  }
}

/** Adds the file's keys to the table, or throws a `RulesError` with every mistake. */
export async function readKeysFile(file: string, keys: KeyTable): Promise<void> {
  const bytes = await readFileBytes(file);
  const text = bytes.toString(bytes[0] === 0xff && bytes[1] === 0xfe ? 'utf16le' : 'utf8').replace(/^\uFEFF/, '');
  const table = findTable(text, file);
  const mistakes: Mistake[] = [];
  let readRow: ReturnType<typeof rowReader> | undefined;
  let linesRead = 0;
  const line = (): number => table.line + linesRead + parser.info.empty_lines;

  function onRow(row: string[]): null {
    try {
      if (readRow) readRow(row);
      else readRow = rowReader(row, keys);
    } catch (error) {
      if (!(error instanceof ArgumentError)) throw error;
      mistakes.push({ file, line: line(), problem: error.argument, remedy: error.remedy });
      if (!readRow || !RulesError.hasRoomAfter(mistakes)) throw new RulesError(mistakes);
    }
    // A quoted value may span lines.
    linesRead += row.join().split('\n').length;
    return null;
  }

  const parser = parse({
    delimiter: table.delimiter,
    record_delimiter: ['\r\n', '\n', '\r'],
    trim: true,
    skip_empty_lines: true,
    relax_column_count: true,
    relax_quotes: true,
    max_record_size: MAX_ROW_BYTES,
    on_record: onRow,
  });
  try {
    await Readable.from(slicesOf(text, table.start)).pipe(parser).toArray();
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    const remedy = 'Close each quote, and write a quote within a value twice.';
    mistakes.push({ file, line: line(), problem: 'The row that starts here does not end as CSV does', remedy });
  }
  if (mistakes.length > 0) throw new RulesError(mistakes);
  if (!readRow) throw fileError(file, 'The file is empty', HEADER_REMEDY);
}
