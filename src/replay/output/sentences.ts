// What the terminal and the HTML report both say, so that they say the same.

import { count, counted, moment, percentage, roughDuration } from '../../common/text.js';
import { formatDuration } from '../../common/units.js';
import type { SkipReason } from '../logs/skipped.js';
import type { ReplayReport, RuleReport } from '../report.js';

/** How the rule treats what it has no room for, unless it simply refuses. */
export function modeOf({ shadow, action }: RuleReport): string | undefined {
  return shadow ? 'shadow' : action === 'reject' ? undefined : action;
}

export const titleOf = (rule: RuleReport): string => (modeOf(rule) ? `${rule.name} (${modeOf(rule)})` : rule.name);

export const periodOf = ({ from, to }: ReplayReport): string => `${moment(from)} to ${moment(to)} UTC`;

/** What the requests that would be refused are made of, if not simply of the rules' refusals. */
export function breakdownOf({ overLimit, refused, blocked, unknown, invalid }: ReplayReport): string[] {
  const served = overLimit - refused;
  return [
    served > 0 &&
      `That includes ${count(served)} over only a shadow or flag rule, served until that rule is enforced. ` +
        `As the rules stand, ${refused === 0 ? 'none' : count(refused)} would be refused.`,
    blocked > 0 && `${counted(blocked, 'request')} came from blocked clients.`,
    unknown > 0 &&
      `${counted(unknown, 'request')} came from no known client, and would get 401 before any limit is counted.`,
    invalid > 0 &&
      `${counted(invalid, 'request')} would be turned away before any limit is counted, as for a model with no price.`,
  ].filter((sentence) => sentence !== false);
}

/** No limiter would have met these lines. */
const NO_REQUESTS: readonly SkipReason[] = ['not-http', 'not-a-request'];
const NOTABLE_SHARE = 0.01;

/** Says so, if enough lines that may hold requests went unused to change the figures. */
export function unreadOf({ requests, skipped }: ReplayReport): string[] {
  const unread = skipped.reduce((sum, { reason, count }) => sum + (NO_REQUESTS.includes(reason) ? 0 : count), 0);
  if (unread < NOTABLE_SHARE * (requests + unread)) return [];
  const share = percentage(unread, requests + unread);
  return [`${share} of the log could not be read, so refusals and smallest limits may be too low.`];
}

/** Why the rule's smallest limits may be too small. */
export function doubtsOf({ limits }: RuleReport, report: ReplayReport): string[] {
  const span = roughDuration(Math.max(1000, Date.parse(report.to) - Date.parse(report.from)));
  const periods = new Set(limits.flatMap(({ outlastsLog, windowMs }) => (outlastsLog ? roughDuration(windowMs) : [])));
  const tooShort = `The log covers ${span}, so a limit for ${[...periods].join(' or ')} may need to be much higher.`;
  return [...(periods.size > 0 ? [tooShort] : []), ...unreadOf(report)];
}

/** What happened under a rule, in a few sentences. */
export function summaryOf(rule: RuleReport, report: ReplayReport): string {
  const { matched, refused, banned, delayed, clients, clientsRefused, timeline } = rule;
  if (matched === 0) return 'No request matched.';
  const sentences = [`${refused === 0 ? 'None' : count(refused)} of ${counted(matched, 'request')} refused.`];
  if (banned > 0) sentences.push(`${count(banned)} of those met a ban.`);
  if (delayed > 0) sentences.push(`${count(delayed)} held, and then admitted.`);
  if (rule.overage) sentences.push(`${count(rule.overage)} admitted as overage.`);
  const webhooks = rule.webhooks?.map((sent) => `${count(sent.count)} at ${sent.percent}%`);
  if (webhooks) sentences.push(`Webhooks: ${webhooks.join(', ')}.`);
  if (refused === 0) return sentences.join(' ');
  const most = Math.max(...timeline.refused);
  const stepStart = Date.parse(timeline.start) + timeline.refused.indexOf(most) * timeline.stepMs;
  // Steps begin at round times, so the first may begin before the log does.
  const start = new Date(Math.max(stepStart, Date.parse(report.from))).toISOString();
  return [
    ...sentences,
    `That affects ${count(clientsRefused)} of ${counted(clients, 'client')} (${percentage(clientsRefused, clients)}).`,
    `The worst ${formatDuration(timeline.stepMs)} began at ${moment(start)}, with ${count(most)} refused.`,
  ].join(' ');
}

export function warningsOf({ missing, estimated }: RuleReport): string[] {
  const guess =
    `${counted(estimated, 'request')} had been refused at the time. ` +
    'Their cost, duration and status are estimated from earlier requests, of the same client where there are any.';
  return [
    ...missing.map(({ field, effect }) => `The log lacks ${field}: ${effect}.`),
    ...(estimated > 0 ? [guess] : []),
  ];
}
