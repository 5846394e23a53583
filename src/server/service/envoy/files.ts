import { z } from 'zod';
import type { ArgumentError } from '../../../common/arguments.js';
import type { Warn } from '../../../common/warnings.js';
import type { Config } from '../../../config/config.js';
import { refuse, reporting, yesOrNo } from '../../../config/fields.js';
import { pathFrom, readFileBytes } from '../../../config/files.js';
import { formatMistake, type Mistake, RulesError } from '../../../config/mistakes.js';
import { readYaml } from '../../../config/yaml/index.js';
import { Policy } from '../../../model/policy.js';
import type { Backend } from '../../../stores/store.js';
import { withoutIdleKeys } from './leniency.js';
import { exactText, rateLimit } from './limit.js';
import { type Domain, type EnvoyLimit, Siblings } from './matching.js';
import { metricName, termsOf } from './metric-names.js';

export type Domains = ReadonlyMap<string, Domain>;

const name = exactText.refine((text) => text !== '', 'Give it a value.');

const ownKeys = z.strictObject({
  key: name,
  value: exactText.optional(),
  rate_limit: rateLimit.optional(),
  shadow_mode: yesOrNo.optional(),
  quota_mode: yesOrNo.optional(),
  share_threshold: yesOrNo.optional(),
  detailed_metric: yesOrNo.optional(),
  value_to_metric: yesOrNo.optional(),
  metadata: z.record(z.string(), z.unknown()).optional(),
});
type DescriptorKeys = z.output<typeof ownKeys> & { readonly descriptors?: readonly DescriptorKeys[] | undefined };

const descriptor: z.ZodType<DescriptorKeys> = ownKeys
  .extend({ descriptors: z.array(z.lazy(() => descriptor)).optional() })
  .transform(
    reporting((keys: DescriptorKeys) =>
      keys.share_threshold && !(keys.value || keys.key).includes('*')
        ? refuse('It pools the values of a wildcard. Put a * in value, or remove it.', 'share_threshold')
        : keys,
    ),
  );

const file = z.strictObject({ domain: name, descriptors: z.array(descriptor).optional() });

export function envoyPaths({ file, service }: Config): string[] {
  return (service?.envoy ?? []).map((path) => pathFrom(file, path));
}

/** Reads the files in `service.envoy`, or throws a `RulesError` with the mistakes of them all. */
export async function loadEnvoyFiles(config: Config, warn: Warn, store?: Backend): Promise<Domains> {
  const domains = new Map<string, Domain>();
  const schema = file.transform((keys, context) => addDomain(domains, keys, config, store, context));
  const mistakes: Mistake[] = [];
  for (const path of envoyPaths(config)) {
    try {
      const text = String(await readFileBytes(path));
      const { warnings } = readYaml(text, path, schema, { tidy: withoutIdleKeys, typedUnder: 'metadata' });
      for (const warning of warnings) warn(formatMistake(warning));
    } catch (error) {
      if (!(error instanceof RulesError)) throw error;
      mistakes.push(...error.mistakes);
    }
  }
  if (mistakes.length > 0) throw new RulesError(mistakes);
  return domains;
}

function addDomain(
  domains: Map<string, Domain>,
  keys: z.output<typeof file>,
  config: Config,
  store: Backend | undefined,
  context: z.RefinementCtx,
): void {
  const complain = (path: PropertyKey[], message: string): void => context.addIssue({ code: 'custom', path, message });
  if (domains.has(keys.domain) && !config.service!.mergeEnvoyDomains) {
    complain(['domain'], 'An earlier file has this domain. Rename it, or set service.mergeEnvoyDomains to true.');
    return;
  }
  const { onStoreFailure, storeTimeout: timeoutMs } = config;
  const domain = domains.get(keys.domain) ?? {
    root: new Siblings(),
    policy: new Policy({ scope: `envoy:${keys.domain}`, limits: [], onStoreFailure, timeoutMs }),
  };
  domains.set(keys.domain, domain);

  function fill(siblings: Siblings, descriptors: readonly DescriptorKeys[], parent: string, at: PropertyKey[]): void {
    for (const [i, own] of descriptors.entries()) {
      const { key, value = '', share_threshold: poolsValues = false, value_to_metric: namesValue = false } = own;
      const label = metricName(parent, key, value);
      const node = { value, poolsValues, namesValue, limit: limitOf(own, label, domain), children: new Siblings() };
      const place = [...at, 'descriptors', i];
      if (!siblings.add(key, node))
        complain([...place, 'key'], `${label} is there already. Merge the two, or change a value.`);
      try {
        if (node.limit?.meter) store?.checkLimit(node.limit.meter);
      } catch (error) {
        complain([...place, 'rate_limit'], (error as ArgumentError).remedy);
      }
      fill(node.children, own.descriptors ?? [], label, place);
    }
  }
  fill(domain.root, keys.descriptors ?? [], keys.domain, []);
}

export function limitOf(keys: Partial<DescriptorKeys>, label: string, { policy }: Domain): EnvoyLimit | undefined {
  if (!keys.rate_limit) return undefined;
  const { meter } = keys.rate_limit;
  return {
    ...keys.rate_limit,
    policy: meter && policy.with({ limits: [meter] }),
    rule: termsOf(label, keys.shadow_mode),
    isQuota: keys.quota_mode ?? false,
    isDetailed: keys.detailed_metric ?? false,
    metadata: keys.metadata,
  };
}
