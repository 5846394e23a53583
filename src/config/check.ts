import type { z } from 'zod';
import { collectingAmbiguities } from '../common/ambiguity.js';
import type { Document, Finding } from './document.js';
import { findingAt, findingsIn, type Path } from './issues.js';
import { MAX_WARNINGS, type Mistake, RulesError } from './mistakes.js';
import { remedyFor } from './remedies.js';

/** Gives the values for the schema in place of the file's own, at the same paths. */
export type Tidy = (root: unknown, warn: (path: Path, predicate: string, remedy: string) => void) => unknown;

export interface SchemaOptions {
  readonly tidy?: Tidy;
  /** Finds mistakes that lie between values, even while the values have mistakes of their own. */
  readonly crossCheck?: (root: unknown) => z.core.$ZodIssue[];
}

export interface CheckedDocument<Output> {
  /** What the schema gave. */
  readonly data: Output;
  /** The plain values that the schema was given. */
  readonly root: unknown;
  /** What is valid, and may not be what was meant. */
  readonly warnings: readonly Mistake[];
  readonly ignored: Document['ignored'];
}

/** Puts a document through a schema, or throws a `RulesError` with every mistake. `place` adds the file and the lines. */
export function checkDocument<Output>(
  document: Document,
  schema: z.ZodType<Output>,
  { tidy, crossCheck }: SchemaOptions,
  place: (findings: readonly Finding[]) => Mistake[],
): CheckedDocument<Output> {
  const warnings: Finding[] = [];
  const root = tidy?.(document.root, (...about) => warnings.push(findingAt(document, ...about))) ?? document.root;
  const ambiguous = new Set<string>();
  const { data, error } = collectingAmbiguities(ambiguous, () => schema.safeParse(root, { error: remedyFor }));
  const issues = [...(error?.issues ?? []), ...(crossCheck?.(root) ?? [])];
  const findings = [...document.findings, ...findingsIn(issues, document)];
  if (findings.length > 0) throw new RulesError(place(findings));
  const all = warnings.concat(document.ambiguities.filter(({ problem }) => ambiguous.has(problem)));
  return { data: data as Output, root, warnings: place(all).slice(0, MAX_WARNINGS), ignored: document.ignored };
}
