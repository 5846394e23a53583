import { setImmediate } from 'node:timers/promises';
import { collectingAmbiguities } from '../common/ambiguity.js';
import { listOf } from '../common/arguments.js';
import { type Override, unitOf } from '../rules/rule.js';
import { type FileSettings, fileSchema, listEntry } from './file-schema.js';
import { overrideIn, ruleSchema } from './rule-schema.js';
import { apiKey } from './sections/clients.js';

// Settings hold limits, which cannot be sent between threads, and one large message would stall its receiver. So a
// valid file's values travel as small pieces of JSON, and are made into settings a few at a time.

const ENTRIES_IN_A_PIECE = 100;
const SLICE_MS = 4;

/** How an entry of each list that can be long joins the settings. */
const ADD = {
  keys: (settings, entry) => settings.clients.keys.add(apiKey.parse(entry)),
  exempt: (settings, entry) => settings.exempt.push(listEntry.parse(entry)),
  blocked: (settings, entry) => settings.blocked.push(listEntry.parse(entry)),
  rules: (settings, entry) => settings.rules.push(ruleSchema.parse(entry)),
  overrides: (settings, entry) => {
    const rule = settings.rules.at(-1)!;
    (rule.overrides as Override[]).push(overrideIn(unitOf(rule)).parse(entry));
  },
} satisfies Record<string, (settings: FileSettings, entry: unknown) => void>;

type Piece = readonly [list: keyof typeof ADD, json: string];
type Values = Record<string, unknown>;

export interface Pieces {
  /** The file without its long lists. */
  readonly rest: Values;
  readonly lists: readonly Piece[];
}

function* piecesOf(list: Piece[0], value: unknown): Generator<Piece> {
  const entries = listOf(value ?? []);
  for (let i = 0; i < entries.length; i += ENTRIES_IN_A_PIECE) {
    yield [list, JSON.stringify(entries.slice(i, i + ENTRIES_IN_A_PIECE))];
  }
}

/** Takes the values of a valid file. */
export function split(root: unknown): Pieces {
  const { rules, exempt, blocked, clients: { keys, ...clients } = {}, ...rest } = root as Record<string, Values>;
  const ofRules = listOf<Values>(rules ?? []).flatMap(({ overrides, ...rule }) => [
    ...piecesOf('rules', rule),
    ...piecesOf('overrides', overrides),
  ]);
  return {
    rest: { ...rest, clients, rules: [] },
    lists: [...piecesOf('keys', keys), ...piecesOf('exempt', exempt), ...piecesOf('blocked', blocked), ...ofRules],
  };
}

export async function assemble({ rest, lists }: Pieces): Promise<FileSettings> {
  // The thread has reported them, with their lines.
  const reported = new Set<string>();
  const quietly = <Result>(read: () => Result): Result => collectingAmbiguities(reported, read);
  const settings = quietly(() => fileSchema.parse(rest));
  let sliceEnd = 0;
  for (const [list, json] of lists) {
    if (performance.now() > sliceEnd) {
      await setImmediate();
      sliceEnd = performance.now() + SLICE_MS;
    }
    for (const entry of JSON.parse(json)) quietly(() => ADD[list](settings, entry));
  }
  return settings;
}
