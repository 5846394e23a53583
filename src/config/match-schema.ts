import { z } from 'zod';
import type { Match } from '../request/match.js';
import { match, oneOrMany, readHeaderName, readText, refuse, reporting, text } from './fields.js';

const valuesByName = (example: string, readName: (name: string) => string): z.ZodType<Record<string, string[]>> =>
  z.record(z.string(), oneOrMany(text), `Write names and their values, as in ${example}. "*" means present.`).transform(
    reporting((values) => {
      const named = Object.entries(values).map(([name, wanted]) => [readName(name), wanted] as const);
      if (named.length === 0) refuse(`Name at least one, as in ${example}.`);
      if (new Map(named).size < named.length) refuse('Name each once, with a list of its values.');
      if (named.some(([, wanted]) => wanted.some((value) => value !== '*' && /^\*|\*$/.test(value) && value !== '*/*')))
        refuse('A * stands only for a whole value, and means present. List the values in full.');
      return Object.fromEntries(named);
    }),
  );

const toolPattern = text.refine((name) => !name.includes(','), 'List several in brackets: [a, b].');

/** A rule can ask more of a request than an upstream's route can. */
export const ruleMatch: z.ZodType<Match> = match.extend({
  header: valuesByName('{ X-Mode: live }', readHeaderName)
    .optional()
    .describe('Each must have one of its values. "*" means present.'),
  query: valuesByName('{ format: [csv, xlsx] }', readText)
    .optional()
    .describe('Each parameter must have one of its values. "*" means present.'),
  tool: oneOrMany(toolPattern).optional().describe("Only MCP's calls of these tools count. A * stands for any text."),
});

export const exception: z.ZodType<Match> = ruleMatch.refine(
  (each) => Object.keys(each).length > 0,
  'It would spare every request. Give it a path, method, host, header, query or tool.',
);
