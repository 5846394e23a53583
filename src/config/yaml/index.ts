import type { z } from 'zod';
import { type CheckedDocument, checkDocument, type SchemaOptions } from '../check.js';
import type { Finding } from '../document.js';
import { fileError, type Mistake, RulesError } from '../mistakes.js';
import { FatalFinding, normalize } from './syntax.js';
import { readDocument, type ValueOptions } from './values.js';

function mistakesAt(findings: readonly Finding[], text: string, file: string): Mistake[] {
  const mistakes = new Map<string, Mistake>();
  let line = 1;
  let nextBreak = text.indexOf('\n');
  for (const { offset, problem, remedy } of findings.toSorted((a, b) => a.offset - b.offset)) {
    for (; nextBreak >= 0 && nextBreak < Math.min(offset, text.length - 1); line++)
      nextBreak = text.indexOf('\n', nextBreak + 1);
    mistakes.set(`${offset} ${problem}`, { file, line, problem, remedy });
  }
  return [...mistakes.values()];
}

/** Reads YAML into what the schema gives, or throws a `RulesError` with every mistake. */
export function readYaml<Output>(
  source: string,
  file: string,
  schema: z.ZodType<Output>,
  options: ValueOptions & SchemaOptions = {},
): CheckedDocument<Output> {
  if (source.includes('\0')) throw fileError(file, 'The file is not UTF-8 text', 'Save it as UTF-8.');
  const text = normalize(source);
  try {
    return checkDocument(readDocument(text, options), schema, options, (findings) => mistakesAt(findings, text, file));
  } catch (error) {
    throw error instanceof FatalFinding ? new RulesError(mistakesAt([error.finding], text, file)) : error;
  }
}
