import { relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { LoadedRules } from '../accounts/loaded-rules.js';
import { ArgumentError, checkOptions, isMapping, optionalFunction } from '../common/arguments.js';
import { Engine } from '../engine/engine.js';
import type { QuestionResult } from '../identity/cache.js';
import { digestOf } from '../model/keys.js';
import { Notifier } from '../notify/notifier.js';
import type { LoadRulesOptions, Rules } from '../rules/public-types.js';
import { callHook } from '../stores/observers.js';
import type { Store } from '../stores/store.js';
import { callSite, labelFor } from '../stores/workers/app.js';
import { needsWorkerStore } from '../stores/workers/implied.js';
import { workerStore } from '../stores/workers/index.js';
import { formatMistake } from './mistakes.js';
import { LISTENER_KEYS, readConfig, SERVER_KEYS } from './read.js';
import type { RulesObject } from './rules-object.js';
import { openStore } from './sections/store.js';
import { ConfiguredSources, type SourceName } from './sources.js';
import { warningsAboutSettings } from './warnings.js';

export { type ActualCost, settle } from '../http/settle.js';
export type { Identity, KeyLookup } from '../identity/identity.js';
export type {
  BlockedClient,
  LoadRulesOptions,
  RuleChoice,
  RuleGrant,
  RuleLimitChoice,
  RuleOutcomeEvent,
  RulePeriod,
  Rules,
  RulesEvent,
  RuleUsage,
} from '../rules/public-types.js';
export type { HeaderDialect } from '../rules/settings.js';
export { type Mistake, RulesError } from './mistakes.js';
export type { LimitObject, RuleObject, RulesObject } from './rules-object.js';

const OPTIONS = ['store', 'clock', 'env', 'lookupKey', 'lookupCache', 'onEvent', 'onOutcome'];

/**
 * Reads a rules file, or an object in its shape, and opens its store, for middleware. Rejects with a `RulesError` that
 * lists every mistake.
 */
export async function loadRules(source: string | URL | RulesObject, options: LoadRulesOptions = {}): Promise<Rules> {
  checkOptions('loadRules', options, OPTIONS);
  if (typeof source !== 'string' && !isMapping(source))
    throw new ArgumentError('file', source, 'Pass the path of a rules file, or an object such as { rules: [...] }.');
  const lookupKey = optionalFunction('lookupKey', options.lookupKey);
  const onEvent = optionalFunction('onEvent', options.onEvent);
  const onOutcome = optionalFunction('onOutcome', options.onOutcome);
  const onResult = (source: SourceName, result: QuestionResult, reason?: string): void => {
    if (result === 'failed' && onEvent)
      callHook(onEvent, { type: 'lookup-error', error: new Error(`${source} failed: ${reason}`) });
  };

  const site = needsWorkerStore() ? callSite() : undefined;
  const ignore = [...(options.store ? SERVER_KEYS : LISTENER_KEYS), ...(lookupKey ? ['clients.lookup'] : [])];
  const written = await readConfig(source instanceof URL ? fileURLToPath(source) : source, options.env, ignore);
  // Middleware forwards nothing, so it has no upstream's key to guard.
  const config = { ...written, ignoredUpstreams: [] };
  const ownsStore = !options.store && config.store.kind !== 'given';
  if (!ownsStore && options.clock)
    throw new ArgumentError('clock', options.clock, 'Give it to the store that you pass.');
  const { file } = config;
  for (const warning of config.warnings) console.warn(`sluicegate: ${formatMistake(warning)}`);
  for (const warning of warningsAboutSettings(config, Boolean(lookupKey ?? config.clients.lookup)))
    console.warn(`sluicegate: ${file}: ${warning}`);
  const label = (): string =>
    typeof source === 'string' || source instanceof URL
      ? relative('.', file)
      : labelFor(`${site} ${config.rules.map(({ name }) => name)}`);
  const { store: section } = config;
  const { clock } = options;
  const open = async (): Promise<Store> =>
    site !== undefined && section.kind === 'memory' && section.isImplied
      ? workerStore({ prefix: digestOf(label()), maxKeys: section.maxKeys, clock })
      : openStore(section, { clock, file });
  const { store } = Engine.of(options.store ?? (await open()));
  try {
    return new LoadedRules(config, store, {
      ownsStore,
      notifier: new Notifier(Engine.of(store), (error) =>
        onEvent ? callHook(onEvent, { type: 'notify-error', error }) : console.warn(`sluicegate: ${error.message}`),
      ),
      observer: onEvent && { onEvent },
      sources: new ConfiguredSources(config, store, { ...options, onResult }),
      onOutcome:
        onOutcome &&
        (({ rule, key, cost }, outcome, { reason, source }) =>
          callHook(onOutcome, {
            rule: rule.name,
            key,
            outcome,
            cost,
            reason: outcome === 'spared' ? undefined : reason,
            source,
          })),
    });
  } catch (error) {
    if (ownsStore) await store.close();
    throw error;
  }
}
