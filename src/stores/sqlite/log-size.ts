import { statfsSync, statSync } from 'node:fs';
import type { SqliteDatabase } from './options.js';

/** A checkpoint waits for the disk, and at SQLite's default of 1,000 pages every few batches would have one. */
const MAX_PAGES = 10_000;
/** The rest is for the database, which a checkpoint makes grow before the log can shrink. */
const SHARE_OF_ROOM = 1 / 8;

/** Keeps the write-ahead log to a small share of the room on its disk. */
export function fitLogToDisk(database: SqliteDatabase, file: string): void {
  const log = statSync(`${file}-wal`, { throwIfNoEntry: false });
  if (!log) return;
  const { bavail, bsize } = statfsSync(file);
  const { page_size: pageBytes } = database.prepare('PRAGMA page_size').get() as { page_size: number };
  const pages = Math.min(Math.ceil(((bavail * bsize + log.size) * SHARE_OF_ROOM) / pageBytes) || 1, MAX_PAGES);
  database.exec(`PRAGMA wal_autocheckpoint = ${pages}`);
  // SQLite's own checkpoints never shrink the file, and cannot start it again while other processes keep writing.
  if (log.size > 2 * pages * pageBytes) database.exec('PRAGMA wal_checkpoint(TRUNCATE)');
}
