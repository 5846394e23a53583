import { randomUUID } from 'node:crypto';
import { amountInWords } from '../../accounts/support/consequences.js';
import { type ChangeReport, SupportDesk } from '../../accounts/support/desk.js';
import type { Dossier } from '../../accounts/support/dossier.js';
import { ambiguityIn } from '../../common/ambiguity.js';
import type { Unit } from '../../common/amounts.js';
import { ArgumentError } from '../../common/arguments.js';
import { printable, toJson } from '../../common/text.js';
import { readMoney } from '../../config/cost-schema.js';
import { createLogger } from '../../server/log.js';
import { tableLines } from './formats.js';
import { asTable, periodsAsTable, timeCell } from './lists.js';
import { runOnStore } from './run.js';

export interface ClientFlags {
  rule?: string;
  name?: string;
  id?: string;
  for?: string;
  shorten?: boolean;
  json?: boolean;
}

export type ClientAction = 'grant' | 'revoke' | 'override' | 'block' | 'unblock' | 'reset';

const WHOLE_NUMBER = /^(?:\d[\d_]*|[1-9]\d{0,2}(?:,\d{3})+)$/;

export async function runClient(
  file: string,
  client: string,
  action: ClientAction | undefined,
  value: string | undefined,
  { json, ...flags }: ClientFlags,
): Promise<void> {
  const call = { client, ...termsOf(action, value, flags) };
  await runOnStore(file, action ? 'change' : 'counts', async (rules, onProgress) => {
    // On a terminal, the answer itself says what was changed.
    const log = createLogger(process.stderr, process.stderr.isTTY ? 'warn' : 'info');
    const desk = new SupportDesk(rules, {
      log: (details, message) => log.info(details, message),
      readAmount,
      onProgress,
    });
    const report = await desk[action ?? 'lookUp'](call);
    if (report.isRefused === undefined && !action) throw new Error(report.summary);
    if (json) return { lines: [toJson(report)] };
    const { message = '' } = report as Partial<ChangeReport>;
    const notes = report.warnings.filter((warning) => !message.includes(warning)).map(printable);
    return { lines: action ? [message, report.summary].map(printable) : linesOf(report), notes };
  });
}

/** The fields of the admin API's call. It refuses those that the action has no use for. */
function termsOf(action: ClientAction | undefined, value: string | undefined, flags: ClientFlags): object {
  const needed = (given: string | undefined, example: string): string => {
    if (given === undefined) throw new Error(`${action} needs a value, as in: ${action} ${example}`);
    return given;
  };
  if (action === 'grant') return { id: randomUUID(), ...flags, units: needed(value, '500') };
  if (action === 'revoke') return { ...flags, id: needed(value ?? flags.id, 'ticket-7') };
  if (action === 'override')
    return { ...flags, limit: /^(?:none|null)$/i.test(needed(value, '5000, or none')) ? null : value };
  const { for: duration, ...others } = flags;
  if (action === 'block') return { ...others, duration: needed(value ?? duration, '1h') };
  if (value !== undefined) throw new Error(`${action} takes no value. To choose a rule, use --rule.`);
  return flags;
}

/** Money is typed in whole currency. */
function readAmount(value: unknown, unit: Unit): number {
  const text = String(value).trim();
  const ambiguity = ambiguityIn(text);
  if (ambiguity) throw new ArgumentError('amount', text, ambiguity.remedy);
  if (unit !== 'money') {
    if (WHOLE_NUMBER.test(text)) return Number(text.replace(/[_,]/g, ''));
    throw new ArgumentError('amount', text, `This limit counts ${unit}. Give a whole number, such as 500.`);
  }
  try {
    return readMoney(text);
  } catch (error) {
    throw new ArgumentError('amount', text, (error as ArgumentError).remedy);
  }
}

function linesOf({ summary, rules, usage, grants, overrides, history, currency }: Dossier): string[] {
  const section = <Row>(title: string, headings: string[], rows: Row[], cellsOf: (row: Row) => string[]): string[] =>
    rows.length > 0 ? ['', title, ...tableLines(headings, 3, rows, cellsOf)] : [];
  const blocks = rules.flatMap(({ rule, key, block }) => (block ? { rule, key, ...block } : []));
  const periods = history.filter(({ used }) => used > 0);
  return [
    printable(summary),
    '',
    ...asTable(usage, currency),
    ...section('Blocks', ['Rule', 'Key', 'Cause', 'Ends (UTC)'], blocks, ({ rule, key, cause, until }) => [
      rule,
      key,
      cause,
      timeCell(until),
    ]),
    ...section('Grants', ['Rule', 'Name', 'Id', 'Granted', 'Spent', 'Left', 'Ends (UTC)'], grants, (grant) => [
      ...[grant.rule, grant.name, grant.id],
      ...[grant.units, grant.spent, grant.left].map((amount) => amountInWords(amount, grant.unit, currency)),
      grant.revoked > 0 ? 'revoked' : timeCell(grant.expiresAt),
    ]),
    ...section('Overrides', ['Rule', 'Key', 'Name', 'Limit', 'Ends (UTC)'], overrides, (each) => [
      ...[each.rule, each.key, each.name],
      ...[amountInWords(each.limit, each.unit, currency), timeCell(each.until)],
    ]),
    ...(periods.length > 0 ? ['', 'Periods', ...periodsAsTable(periods, currency)] : []),
  ];
}
