import { isDeepStrictEqual } from 'node:util';
import type { ArgumentError } from '../common/arguments.js';
import type { KeyTable } from '../identity/key-table.js';
import { refuse } from './fields.js';
import { readDigest } from './sections/clients.js';

// No message here quotes a value from the file, since any value may be an API key.

const COLUMNS = ['id', 'sha256', 'tier', 'region'];
export const HEADER_REMEDY: string = `Start the file with its columns' names: ${COLUMNS.join(', ')}.`;
const ATTR_COLUMN = /^attrs?[:.]\s*(.+)$/i;

/** How databases export an empty value. */
const NULL = /^(?:|NULL|null|\\N)$/;
const SPREADSHEET_ERROR = /^#(?:N\/A|[A-Z/0]+[!?]|#{2,})$/;
const REFORMATTED_NUMBER = /^\d[.,]\d+[Ee]\+\d+$|^\d[Ee]\+\d+$|^\d+\.0+$/;
const NO = /^(?:f|false|n|no|0)$/i;

/** An export of a whole table has the keys that were withdrawn too. These are the columns that say so. */
const WITHDRAWALS: readonly [column: RegExp, says: (value: string) => boolean][] = [
  [/^(?:is)?(?:revoked|disabled|deleted)(?:at|on)?$/, (value) => !NO.test(value) && !/^0000-|^0001-01-01/.test(value)],
  [/^(?:is)?(?:active|enabled)$/, (value) => NO.test(value)],
  [/^(?:status|state)$/, (value) => /^(?:revoked|disabled|deleted|inactive|expired)$/i.test(value)],
];

export const columnName = (typed: string): string => typed.toLowerCase().replace(/[\s_-]|^#/g, '');

/** Gives the function that adds a row under this header to the table. Both throw an `ArgumentError` for a mistake. */
export function rowReader(header: readonly string[], keys: KeyTable): (row: readonly string[]) => void {
  const names = header.map((typed) =>
    ATTR_COLUMN.test(typed) ? typed.replace(ATTR_COLUMN, 'attr:$1') : columnName(typed),
  );
  const attrColumns = names.filter((name) => name.startsWith('attr:'));
  for (const column of [...COLUMNS, ...attrColumns]) {
    const index = names.indexOf(column);
    if (index !== names.lastIndexOf(column)) refuse('Keep one of them.', `Two columns are named ${column}`);
    if (index < 0 && (column === 'id' || column === 'sha256')) refuse(HEADER_REMEDY, `No column is named ${column}`);
  }
  const withdrawals = WITHDRAWALS.flatMap(([column, says]) =>
    names.flatMap((name, index) => (column.test(name) ? { index, says } : [])),
  );

  return (row) => {
    if (row.every((value) => value === '') || /^(?:#|\/\/)\s/.test(row[0]!)) return;
    if (/^(?:#|\/\/)/.test(row[0]!) && !/^#\d+$/.test(row[0]!) && !SPREADSHEET_ERROR.test(row[0]!))
      refuse('Put a space after the mark, or remove the row.', 'The row may be meant as a comment');
    if (row.some((value, index) => index >= header.length && value !== ''))
      refuse(
        'Put quotes around a value that holds the separator.',
        'The row has more values than the header has names',
      );
    if (withdrawals.some(({ index, says }) => !NULL.test(row[index] ?? '') && says(row[index]!))) return;
    const read = (column: string): string | undefined => valueIn(row[names.indexOf(column)], column);
    const id = read('id') ?? refuse('Give it one, or remove the row.', 'The row has no id');
    const [sha256, tier, region] = [digestIn(read('sha256')), read('tier'), read('region')];
    const given = attrColumns
      .map((column) => [column.slice('attr:'.length), read(column)])
      .filter(([, value]) => value);
    const attrs = given.length > 0 ? Object.fromEntries(given) : undefined;
    const earlier = keys.withDigest(sha256);
    if (!earlier) keys.addExported({ id, tier, region, attrs, sha256 });
    else if (!isDeepStrictEqual([earlier.id, earlier.tier, earlier.region, earlier.attrs], [id, tier, region, attrs]))
      refuse('List each key once.', 'The sha256 is listed already, with another id, tier, region or attribute');
  };
}

function valueIn(cell: string | undefined, column: string): string | undefined {
  // ="007" is how exports keep Excel from dropping the zeros.
  const value = cell?.trim().replace(/^="(.*)"$/, '$1') ?? '';
  if (value.includes('\uFFFD')) refuse('Save the file as UTF-8.', `The ${column} is not UTF-8 text`);
  if (/\p{Cc}/u.test(value)) refuse('Remove it.', `The ${column} holds a line break or another control character`);
  if (SPREADSHEET_ERROR.test(value))
    refuse('Mend the cell, and export it again.', `The ${column} is a spreadsheet's error`);
  if ((column === 'id' || column.startsWith('attr:')) && REFORMATTED_NUMBER.test(value))
    refuse(
      'Format the column as text, and export it again.',
      `The ${column} is a number that a spreadsheet has rewritten`,
    );
  return NULL.test(value) ? undefined : value;
}

function digestIn(value: string | undefined): string {
  try {
    // PostgreSQL starts bytes with \x, and others with 0x.
    return readDigest(value?.replace(/^[\\0]x/, ''));
  } catch (error) {
    return refuse((error as ArgumentError).remedy, 'The sha256 is not valid');
  }
}
