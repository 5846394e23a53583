import { hash } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { RulesError } from '../../src/config/mistakes.js';
import { parseConfig } from '../../src/config/read.js';
import { memoryStore } from '../../src/index.js';
import { enforce } from '../../src/rules/enforce.js';
import { RuleSet } from '../../src/rules/rule-set.js';
import { scratchFolder } from './processes.js';

/** The start of a minute, an hour and a day. */
export const START = Date.UTC(2030, 0, 15);

export const digest = (key: string) => hash('sha256', key, 'hex');

export function fileWith(content: string | Buffer) {
  const file = join(scratchFolder(), 'rules.yaml');
  writeFileSync(file, content);
  return file;
}

/** The lines of the error that a file gets, or none. */
export function mistakesIn(text: string, env = {}) {
  try {
    parseConfig(text, 'rules.yaml', env);
    return [];
  } catch (error) {
    if (!(error instanceof RulesError)) throw error;
    return error.message.split('\n');
  }
}

export function factsOf(target = '/', { headers = {}, ...more } = {}) {
  return { method: 'GET', target, address: '203.0.113.7', header: (name) => headers[name], ...more };
}

export const demandOf = (rules, facts) => rules.demandFor(facts, facts.identity);

const decide = (rules, facts) => enforce(rules, demandOf(rules, facts), facts);

/** Rules on a memory store whose clock stands at `time.now`. */
export function ruleSetOf(text: string) {
  const time = { now: START };
  const outcomes = [];
  const onOutcome = ({ rule }, outcome) => outcomes.push(`${rule.name} ${outcome}`);
  const rules = new RuleSet(parseConfig(text, 'rules.yaml', {}), memoryStore({ clock: () => time.now }), { onOutcome });
  return {
    rules,
    time,
    outcomes,
    decide: (target?, more?) => decide(rules, factsOf(target, more)),
    keysFor: (target?, more?) => demandOf(rules, factsOf(target, more)).charges.map(({ key }) => key),
  };
}
