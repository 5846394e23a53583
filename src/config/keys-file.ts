import { Readable } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import { CsvError, parse } from 'csv-parse';
import { ArgumentError } from '../common/arguments.js';
import type { KeyTable } from '../identity/key-table.js';
import { refuse } from './fields.js';
import { readFileBytes } from './files.js';
import { fileError, type Mistake, RulesError } from './mistakes.js';
import { readDigest } from './sections/clients.js';

const COLUMNS = ['id', 'sha256', 'tier', 'region'] as const;
const HEADER_REMEDY = `Start the file with its columns' names: ${COLUMNS.join(', ')}.`;
/** Requests are served between two slices. */
const SLICE_BYTES = 32 * 1024;
const MAX_ROW_BYTES = 64 * 1024;
/** How databases export an empty value. */
const NULL = /^(?:|NULL|\\N)$/;

type KeyColumns = Record<(typeof COLUMNS)[number], number>;

async function* slicesOf(bytes: Buffer): AsyncGenerator<Buffer> {
  for (let start = 0; start < bytes.length; start += SLICE_BYTES) {
    yield bytes.subarray(start, start + SLICE_BYTES);
    await setImmediate();
  }
}

/** Whatever stands beside the name of the digests' column. In UTF-16, every other byte is 0. */
function delimiterOf(bytes: Buffer): string {
  const start = bytes.toString('latin1', 0, MAX_ROW_BYTES).replace(/[\0 "_-]/g, '');
  return /[,;\t|](?=sha256)|(?<=sha256)[,;\t|]/i.exec(start)?.[0] ?? /[,;\t|]/.exec(start)?.[0] ?? ',';
}

/** Adds the file's keys to the table, or throws a `RulesError` with every mistake. */
export async function readKeysFile(file: string, keys: KeyTable): Promise<void> {
  const bytes = await readFileBytes(file);
  const mistakes: Mistake[] = [];
  let columns: KeyColumns | undefined;
  let line = 1;

  function onRow(row: string[]): null {
    try {
      if (row.some((value) => value !== '') && !/^sep=/i.test(row[0]!)) {
        if (columns) addKey(keys, row, columns);
        else columns = columnsIn(row);
      }
    } catch (error) {
      if (!(error instanceof ArgumentError)) throw error;
      mistakes.push({ file, line, problem: error.argument, remedy: error.remedy });
      if (!columns || !RulesError.hasRoomAfter(mistakes)) throw new RulesError(mistakes);
    }
    // A quoted value may span lines.
    line += row.join().split('\n').length;
    return null;
  }

  const parser = parse({
    bom: true,
    delimiter: delimiterOf(bytes),
    record_delimiter: ['\r\n', '\n', '\r'],
    trim: true,
    relax_column_count: true,
    relax_quotes: true,
    max_record_size: MAX_ROW_BYTES,
    on_record: onRow,
  });
  try {
    await Readable.from(slicesOf(bytes)).pipe(parser).toArray();
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    const remedy = 'Close each quote, and write a quote within a value twice.';
    mistakes.push({ file, line, problem: 'The row that starts here does not end as CSV does', remedy });
  }
  if (mistakes.length > 0) throw new RulesError(mistakes);
  if (!columns) throw fileError(file, 'The file is empty', HEADER_REMEDY);
}

// No message below quotes a value from the file, since any value may be an API key.

function columnsIn(header: readonly string[]): KeyColumns {
  const names = header.map((name) => name.toLowerCase().replace(/[\s_-]/g, ''));
  const indexOf = (column: string): number => {
    const index = names.indexOf(column);
    if (index !== names.lastIndexOf(column)) refuse('Keep one of them.', `Two columns are named ${column}`);
    if (index < 0 && (column === 'id' || column === 'sha256')) refuse(HEADER_REMEDY, `No column is named ${column}`);
    return index;
  };
  return Object.fromEntries(COLUMNS.map((column) => [column, indexOf(column)])) as KeyColumns;
}

function addKey(keys: KeyTable, row: readonly string[], columns: KeyColumns): void {
  const [id, digest, tier, region] = COLUMNS.map((column) => {
    const value = row[columns[column]]?.trim() ?? '';
    if (value.includes('\uFFFD')) refuse('Save the file as UTF-8.', `The ${column} is not UTF-8 text`);
    return NULL.test(value) ? undefined : value;
  });
  if (id === undefined) refuse('Give it one, or remove the row.', 'The row has no id');
  if (/^\d[.,]\d+E\+\d+$/.test(id))
    refuse('Format the column as text, and export it again.', 'The id is a number that a spreadsheet has rounded');
  const sha256 = digestIn(digest);
  const earlier = keys.withDigest(sha256);
  if (!earlier) keys.add({ id, tier, region, sha256 });
  else if (earlier.id !== id || earlier.tier !== tier || earlier.region !== region)
    refuse('List each key once.', 'The sha256 is listed already, with another id, tier or region');
}

function digestIn(value: string | undefined): string {
  try {
    // PostgreSQL starts bytes with \x, and others with 0x.
    return readDigest(value?.replace(/^[\\0]x/, ''));
  } catch (error) {
    return refuse((error as ArgumentError).remedy, 'The sha256 is not valid');
  }
}
