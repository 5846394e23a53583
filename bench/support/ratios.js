import { NODE_CPU, STORE_CPU } from './cpu.js';
import { median, percentile, roundsOf } from './rounds.js';

export const SPEED = 'per second';

/** The name of Sluicegate as a contender, under one of `LIMITS`. */
export const oursUnder = (limits) => `Sluicegate, ${limits}`;
export const isOurs = (contender) => contender.startsWith('Sluicegate');

/**
 * One contender's figure over another's, as a list that is empty if either was not measured. It is taken round by
 * round, so that a slow spell of the machine cancels out. `low` and `high` bound the middle half of the rounds.
 */
export function ratioOf(figures, name, other, heading = SPEED) {
  if (figures[name]?.[heading] === undefined || figures[other]?.[heading] === undefined) return [];
  const theirs = roundsOf(figures[other], heading);
  const each = roundsOf(figures[name], heading).map((own, round) => own / theirs[round]);
  const sorted = each.sort((a, b) => a - b);
  return [
    { name, other, heading, value: median(sorted), low: percentile(sorted, 0.25), high: percentile(sorted, 0.75) },
  ];
}

const peerWithMost = (figures, merit) =>
  Object.keys(figures)
    .filter((name) => !isOurs(name))
    .sort((a, b) => merit(figures[b]) - merit(figures[a]))[0];

export const fastestPeer = (figures) => peerWithMost(figures, (own) => own[SPEED]);

const oursOver = (figures, peer, headings) =>
  Object.keys(figures)
    .filter(isOurs)
    .flatMap((name) => headings.flatMap((heading) => ratioOf(figures, name, peer, heading)));

/** The speed and the store's CPU of each of Sluicegate's runs, over those of the fastest peer. */
export const ratiosIn = (figures) => oursOver(figures, fastestPeer(figures), [SPEED, STORE_CPU]);

/** At a steady rate all are equally fast, so the peer to beat is the one that takes the least CPU. */
export function steadyRatiosIn(figures) {
  const peer = peerWithMost(figures, (own) => -own[NODE_CPU] - own[STORE_CPU]);
  return oursOver(figures, peer, [NODE_CPU, STORE_CPU]);
}
