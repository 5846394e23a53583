import type { Meter } from '../algorithms/limit.js';
import { formatDuration } from '../common/units.js';
import { describePercents, takesThresholds } from '../model/thresholds.js';
import type { Action, Rule, Share } from '../rules/rule.js';
import { describeBy, describeCost, describeStatuses, durationInWords } from './describe.js';

/** One thing that a rule does besides counting, in words for `explain`, the dashboard and the customers' page. */
export interface RuleTerm {
  readonly label: string;
  /** For an operator. */
  readonly text: string;
  /** What must happen first. */
  readonly after?: string;
  /** For the API's customers. A term that every rule has by default has none. */
  readonly notice?: string | undefined;
}

/** `limits` are those of the plan that is meant. Default: those of all the rule's plans. */
export function termsOf(rule: Rule, limits?: readonly Meter[]): RuleTerm[] {
  limits ??= [rule, ...rule.overrides].flatMap((plan) => plan.limits);
  const { share, notify, ban } = rule;
  const cost = describeCost(rule);
  const statuses = rule.countStatuses && describeStatuses(rule.countStatuses);
  const percents = notify && limits.some(takesThresholds) && describePercents(notify.at);
  return [
    {
      label: 'cost',
      text: cost,
      notice: rule.cost > 1 || rule.metering ? `Each request counts as ${cost}.` : undefined,
    },
    statuses && { label: 'counts only', text: statuses, notice: `Only responses with status ${statuses} count.` },
    actionTerm(rule),
    share && {
      label: 'shared',
      text: describeShare(share),
      notice: 'Those who wait take turns, so sending more does not get more through.',
    },
    percents && {
      label: 'notify',
      text: `a webhook at ${percents}`,
      notice: `We are alerted when you reach ${percents} of a quota.`,
    },
    ban && {
      label: 'ban',
      text: `banned for ${formatDuration(ban.forMs)}`,
      after: `${ban.after} refusals within ${formatDuration(ban.withinMs)}`,
      notice: `After ${ban.after} refusals within ${durationInWords(ban.withinMs)}, these requests are blocked for ${durationInWords(ban.forMs)}.`,
    },
  ].filter((term) => !!term);
}

function actionTerm({ action, shadow, maxWaitMs, maxQueue }: Rule): RuleTerm {
  const words: Record<Action, [text: string, notice?: string]> = {
    reject: ['refused'],
    delay: [
      `delayed for up to ${formatDuration(maxWaitMs)}, with at most ${maxQueue} waiting`,
      `Over the limit, a request waits its turn for up to ${durationInWords(maxWaitMs)} before it is refused.`,
    ],
    stale: [
      'served a cached copy by the gateway, or else refused',
      'Over the limit, you may get an earlier copy of the response in place of a refusal.',
    ],
    flag: [
      'let through with X-RateLimit-Exceeded',
      'Over the limit, requests still succeed, but the response may be reduced.',
    ],
  };
  const [text, notice] = words[action];
  return { label: 'when over', text: shadow ? 'only reported (shadow)' : text, notice };
}

/** Such as `by client; first tier internal; weight 4 for tier pro`. */
function describeShare({ by, priority, weights }: Share): string {
  const first = priority.length > 0 ? [`first tier ${priority.join(', then ')}`] : [];
  const weighted = Array.from(weights, ([tier, weight]) => `weight ${weight} for tier ${tier}`);
  return [`by ${describeBy(by)}`, ...first, ...weighted].join('; ');
}
