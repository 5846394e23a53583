import { listBlocks, listUsage, rankPeriods } from '../../accounts/listing.js';
import { parsePeriod } from '../../accounts/periods.js';
import { ROWS_PER_TURN } from '../../accounts/ranking.js';
import { deskCall, SupportDesk } from '../../accounts/support/desk.js';
import { checkOptions, wholeNumber } from '../../common/arguments.js';
import { count } from '../../common/text.js';
import { nextTurn } from '../../common/timers.js';
import { StoreError } from '../../model/outcome.js';
import { CUT_SHORT, Problem } from '../../request/problem.js';
import { clientIn } from '../../rules/keys.js';
import { readJson } from '../json.js';
import { json, type PathHandlers, type Reply } from '../router.js';
import type { Runtime } from '../runtime.js';
import type { Activity } from './activity.js';

const MAX_BODY_BYTES = 16 * 1024;
/** A list is held in memory until it is whole. */
const MAX_ROWS = 100_000;
const TOO_MANY = new Problem(
  400,
  `The list has over ${count(MAX_ROWS)} rows. Give top or rule, or use the sluicegate command.`,
);
const CHANGES = ['reset', 'block', 'unblock', 'grant', 'revoke', 'override'] as const;

const action = (act: (call: unknown) => unknown): PathHandlers => ({
  POST: async (request) => json(await act(await readJson(request, MAX_BODY_BYTES))),
});

interface Listed {
  readonly rule: string | undefined;
  readonly period: string | undefined;
  readonly top: number;
  readonly onProgress: () => void;
}

/** As `json`, without holding the thread for long. */
async function jsonInTurns(rows: readonly object[]): Promise<Reply> {
  const parts = [Buffer.from('[')];
  for (let from = 0; from < rows.length; from += ROWS_PER_TURN) {
    const items = JSON.stringify(rows.slice(from, from + ROWS_PER_TURN)).slice(1, -1);
    parts.push(Buffer.from(from > 0 ? `,${items}` : items));
    await nextTurn();
  }
  return { type: 'application/json', body: Buffer.concat([...parts, Buffer.from(']')]) };
}

/** A list across clients. It stops reading the store once its caller has left. */
const list = (parameters: readonly string[], read: (query: Listed) => Promise<object[]>): PathHandlers => ({
  async GET(_, query, response) {
    checkOptions('the call', Object.fromEntries(query), parameters);
    const [rule, period, top] = ['rule', 'period', 'top'].map((name) => query.get(name) || undefined);
    const onProgress = (): void => {
      if (response.closed) throw CUT_SHORT;
    };
    const most =
      top === undefined ? MAX_ROWS + 1 : wholeNumber('top', /^\d+$/.test(top) ? Number(top) : top, 1, MAX_ROWS);
    try {
      const rows = await read({ rule, period, top: most, onProgress });
      if (rows.length > MAX_ROWS) throw TOO_MANY;
      return await jsonInTurns(rows);
    } catch (error) {
      throw error instanceof StoreError ? new Problem(503, `The store could not be read. ${error.message}`) : error;
    }
  },
});

/** What an operator can see of clients, and do with them, by path. */
export function clientRoutes(runtime: Runtime, activity: Activity): Record<string, PathHandlers> {
  const desk = (): SupportDesk =>
    new SupportDesk(runtime.rules, {
      log: (details, message) => runtime.log.info(details, message),
      traffic: activity,
      takesRanges: runtime.config.service !== undefined,
    });

  /** Drops what this instance has cached of the client's lookups, and says how many API keys that was. */
  function forget(call: unknown): { forgotten: number } {
    const { client } = deskCall(call);
    return { forgotten: runtime.rules.clients.forget(clientIn(client) ?? client) };
  }

  async function usage({ period, ...query }: Listed): Promise<object[]> {
    if (period !== undefined) return (await rankPeriods(runtime.rules, { ...query, at: parsePeriod(period) })).rows;
    return (await listUsage(runtime.rules, query)).rows;
  }

  return {
    '/api/client': { GET: async (_, query) => json(await desk().lookUp(Object.fromEntries(query))) },
    ...Object.fromEntries(CHANGES.map((change) => [`/api/client/${change}`, action((call) => desk()[change](call))])),
    '/api/client/forget': action(forget),
    '/api/blocked': list(['rule', 'top'], async (query) => (await listBlocks(runtime.rules, query)).rows),
    '/api/usage': list(['rule', 'period', 'top'], usage),
  };
}
