import { throttle } from '../../common/timers.js';
import { loadDriver } from '../sql/driver.js';
import { fitLogToDisk } from './log-size.js';
import type { SqliteDatabase } from './options.js';

/** A way to a database on which a locked file is an error at once. SQLite's own wait would hold the event loop. */
export interface SqliteConnection {
  use<Result>(work: (database: SqliteDatabase) => Result): Result;
  /** After a failure, or at the end. */
  close(): void;
}

// Each key of a batch rewrites a page, so a new file gets small ones.
const SETTINGS = `PRAGMA page_size = 1024; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
  PRAGMA wal_autocheckpoint = 100`;
const FIT_LOG_EVERY_MS = 20;

type OwnDatabase = SqliteDatabase & { close(): void };

/** The file is opened again after a failure, since SQLite looks only once at whether a file can be written. */
export function ownConnection(file: string): SqliteConnection {
  // Later releases need Node 22.
  const Database = loadDriver<new (file: string, settings?: object) => OwnDatabase>(
    'better-sqlite3',
    'better-sqlite3@12',
  );
  // Opening a database loads the native part, so a broken installation is an error now and not an outage later.
  new Database(':memory:').close();
  let database: OwnDatabase | undefined;
  let isSetUp = false;
  const mayFitLog = throttle(FIT_LOG_EVERY_MS);
  return {
    use(work) {
      database ??= new Database(file, { timeout: 0 });
      if (!isSetUp) database.exec(SETTINGS);
      isSetUp = true;
      if (mayFitLog()) fitLogToDisk(database, file);
      return work(database);
    },
    close() {
      database?.close();
      database = undefined;
      isSetUp = false;
    },
  };
}

/** The user's settings are as they were whenever the user's code runs. */
export function borrowedConnection(database: SqliteDatabase): SqliteConnection {
  return {
    use(work) {
      const { timeout } = database.prepare('PRAGMA busy_timeout').get() as { timeout: number | bigint };
      database.exec('PRAGMA busy_timeout = 0');
      try {
        return work(database);
      } finally {
        database.exec(`PRAGMA busy_timeout = ${timeout}`);
      }
    },
    close() {},
  };
}
