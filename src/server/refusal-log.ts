import type { StampedStatus } from '../algorithms/status.js';
import { type Decision, EngineDecision } from '../model/decision.js';
import type { RuleCharge } from '../rules/demand.js';
import type { OutcomeHook } from '../rules/types.js';
import type { Logger } from './log.js';

const MINUTE_MS = 60_000;
/** The most lines of each kind in a minute. */
const MAX_LINES = { refusals: 1000, bans: 10_000 };
/** The rules shorten their own keys, but an Envoy descriptor may be as long as its message. */
const MAX_KEY_LENGTH = 1024;

/** Logs each ban, and each client's first refusal under a rule in a minute. */
export class RefusalLog {
  readonly #log: Logger;
  readonly #now: () => number;
  readonly #logged = { refusals: new Set<string>(), bans: new Set<string>() };
  #minute = 0;

  constructor(log: Logger, now: () => number) {
    this.#log = log;
    this.#now = now;
  }

  readonly record: OutcomeHook = (charge, outcome, decision) => {
    if (outcome !== 'refused') return;
    const minute = Math.floor(this.#now() / MINUTE_MS);
    if (minute !== this.#minute) for (const logged of Object.values(this.#logged)) logged.clear();
    this.#minute = minute;
    const { reason, retryAfterMs } = decision;
    const rule = charge.rule.name;
    const key = charge.key.slice(0, MAX_KEY_LENGTH);
    if (this.#isFirst('refusals', `${rule}\n${key}`))
      this.#log.info({ rule, key, reason, retryAfterMs }, 'client refused');
    const until = reason === 'blocked' ? newBanIn(charge, decision) : undefined;
    if (until && this.#isFirst('bans', `${rule}\n${key}\n${until}`))
      this.#log.warn({ rule, key, until: new Date(until).toISOString() }, 'client banned');
  };

  #isFirst(kind: keyof typeof MAX_LINES, id: string): boolean {
    const logged = this.#logged[kind];
    if (logged.size > MAX_LINES[kind] || logged.has(id)) return false;
    if (logged.add(id).size <= MAX_LINES[kind]) return true;
    this.#log.warn({ logged: MAX_LINES[kind] }, `further ${kind} in this minute are not logged`);
    return false;
  }
}

/** The end of the ban that this very refusal began, if it began one. Other instances only meet it later. */
function newBanIn({ policy, key }: RuleCharge, decision: Decision): number | undefined {
  if (!policy.ban || !(decision instanceof EngineDecision)) return undefined;
  const isNew = ({ isBanned, blockedUntil, wholeAt, resetAfterMs }: StampedStatus): boolean =>
    isBanned && blockedUntil - (wholeAt! - resetAfterMs) === policy.ban!.forMs;
  if (!decision.limits.some(isNew)) return undefined;
  const own = decision.results.find(({ charge }) => charge.key === key && charge.policy.scope === policy.scope);
  return own?.limits.find(isNew)?.blockedUntil;
}
