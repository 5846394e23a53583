import type { z } from 'zod';
import { suggest } from '../common/suggest.js';

const KINDS: Record<string, string> = {
  array: 'a list, with a dash before each entry',
  record: 'keys and their values',
  string: 'text',
  boolean: 'true or false',
};

function keysOf(issue: z.core.$ZodRawIssue): string[] {
  return Object.keys((issue.inst as z.ZodObject | undefined)?.shape ?? {});
}

/** Words zod's own issues as remedies. For unknown keys it lists the known ones, which `mistakesIn` picks from. */
export function remedyFor(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === 'unrecognized_keys') return keysOf(issue).join();
  if (issue.code === 'invalid_value') return suggest(String(issue.input), issue.values.map(String));
  if (issue.code !== 'invalid_type') return undefined;
  if (issue.expected === 'object') return `Write keys and their values, from: ${keysOf(issue).join(', ')}.`;
  return issue.expected === 'nonoptional' ? 'Add it.' : `Write ${KINDS[issue.expected] ?? `a ${issue.expected}`}.`;
}
