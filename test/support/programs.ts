import { describe } from 'vitest';
import { findProgram } from '../../scripts/programs.js';

export { findProgram };

/** A `describe` for tests that need programs. Without them the tests are skipped by name, and in CI they fail. */
export function describeWith(programs: string[], name: string, body: () => void) {
  const missing = programs.filter((program) => !findProgram(program)).join(', ');
  if (!missing) return describe(name, body);
  if (process.env.CI === 'true') throw new Error(`"${name}" needs ${missing}, and CI allows no skips.`);
  console.warn(`Skipped "${name}": ${missing} is not installed.`);
  return describe.skip(name, body);
}
