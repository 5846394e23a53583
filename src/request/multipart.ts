import { MIMEType } from 'node:util';

/** It has no character that a boundary may have. */
export const STAND_IN = '\0\x01\0';
const MAX_HEADER_BYTES = 16 * 1024;
const NAMES_A_FILE = /^content-disposition:.*;\s*filename="?[^"\s;]/im;

/**
 * A multipart form with `STAND_IN` for the contents of each file, so that the rest is quick to parse. Throws if the
 * type is not valid, and gives nothing if there are over `maxParts`.
 */
export function withoutFiles(form: Buffer, type: string, maxParts: number): Buffer[] | undefined {
  const delimiter = `\r\n--${new MIMEType(type).params.get('boundary')}`;
  const kept: Buffer[] = [];
  for (let start = 0, parts = 0; start < form.length; parts++) {
    if (parts > maxParts + 1) return undefined;
    const next = form.indexOf(delimiter, start + 1, 'latin1');
    const part = form.subarray(start, next < 0 ? form.length : next);
    const head = part.toString('latin1', 0, MAX_HEADER_BYTES);
    const headerEnd = head.indexOf('\r\n\r\n');
    if (headerEnd < 0 || !NAMES_A_FILE.test(head.slice(0, headerEnd))) kept.push(part);
    else kept.push(part.subarray(0, headerEnd), Buffer.from(`\r\n\r\n${STAND_IN}`));
    start += part.length;
  }
  return kept;
}
