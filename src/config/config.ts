import type { RuleSettings } from '../rules/settings.js';
import type { FileSettings } from './file-schema.js';
import type { Mistake } from './mistakes.js';

/** A valid rules file, with its defaults filled in. */
export interface Config extends FileSettings, Pick<RuleSettings, 'ignoredUpstreams'> {
  readonly file: string;
  /** The warnings about single values. `warningsAbout` finds the rest. */
  readonly warnings: readonly Mistake[];
  /** The keys that were present, but read as if they were absent. */
  readonly ignored: ReadonlySet<string>;
}
