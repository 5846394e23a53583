import { setImmediate } from 'node:timers/promises';
import { collectingAmbiguities } from '../common/ambiguity.js';
import { listOf } from '../common/arguments.js';
import { type Override, unitOf } from '../rules/rule.js';
import type { Config } from './config.js';
import { type FileSettings, fileSchema, listedCaller } from './file-schema.js';
import type { RulesError } from './mistakes.js';
import { overrideIn, ruleSchema } from './rule-schema.js';
import { apiKey } from './sections/clients.js';

// Settings hold limits, which cannot be sent between threads, and one large message would stall its receiver. So a
// valid file's values travel as small pieces of JSON, and are made into settings a few at a time.

const ITEMS_IN_A_PIECE = 100;
const SLICE_MS = 4;

/** How an item of each list that can be long joins the settings. */
const ADD = {
  keys: (settings, item) => settings.clients.keys.add(apiKey.parse(item)),
  exempt: (settings, item) => settings.exempt.push(listedCaller.parse(item)),
  blocked: (settings, item) => settings.blocked.push(listedCaller.parse(item)),
  rules: (settings, item) => settings.rules.push(ruleSchema.parse(item)),
  overrides: (settings, item) => {
    const rule = settings.rules.at(-1)!;
    (rule.overrides as Override[]).push(overrideIn(unitOf(rule)).parse(item));
  },
} satisfies Record<string, (settings: FileSettings, item: unknown) => void>;

type Piece = readonly [list: keyof typeof ADD, json: string];
type PlainValues = Record<string, unknown>;

interface Pieces {
  /** The file without its long lists. */
  readonly rest: PlainValues;
  readonly lists: readonly Piece[];
}

/** What the thread sends back. */
export type ThreadVerdict =
  ({ readonly pieces: Pieces } & Pick<Config, 'warnings'>) | Pick<RulesError, 'mistakes' | 'message'>;

function* piecesOf(list: Piece[0], value: unknown): Generator<Piece> {
  const items = listOf(value ?? []);
  for (let i = 0; i < items.length; i += ITEMS_IN_A_PIECE) {
    yield [list, JSON.stringify(items.slice(i, i + ITEMS_IN_A_PIECE))];
  }
}

/** Takes the values of a valid file. */
export function split(root: unknown): Pieces {
  const { rules, exempt, blocked, clients: { keys, ...clients } = {}, ...rest } = root as Record<string, PlainValues>;
  const ofRules = listOf<PlainValues>(rules ?? []).flatMap(({ overrides, ...rule }) => [
    ...piecesOf('rules', rule),
    ...piecesOf('overrides', overrides),
  ]);
  return {
    rest: { ...rest, clients, rules: [] },
    lists: [...piecesOf('keys', keys), ...piecesOf('exempt', exempt), ...piecesOf('blocked', blocked), ...ofRules],
  };
}

export async function assemble({ rest, lists }: Pieces): Promise<FileSettings> {
  // The thread has already reported ambiguous numbers, with their lines.
  const reported = new Set<string>();
  const quietly = <Result>(read: () => Result): Result => collectingAmbiguities(reported, read);
  const settings = quietly(() => fileSchema.parse(rest));
  let sliceEnd = 0;
  for (const [list, json] of lists) {
    if (performance.now() > sliceEnd) {
      await setImmediate();
      sliceEnd = performance.now() + SLICE_MS;
    }
    for (const item of JSON.parse(json)) quietly(() => ADD[list](settings, item));
  }
  return settings;
}
