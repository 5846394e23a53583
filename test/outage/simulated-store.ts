// A store on an injected clock that fails as it is told to. Only the network and the disk are made up: each instance
// has the real engine, and each call is decided by the real `apply`.
import { emptyState } from '../../src/algorithms/limit.js';
import { ManualScheduler } from '../../src/common/scheduler.js';
import { apply } from '../../src/model/apply.js';
import { PartialFailure, StoreError } from '../../src/model/outcome.js';
import { Backend } from '../../src/stores/store.js';

export const START = Date.UTC(2027, 0, 15);
const TIMEOUT_MS = 250;
const DOWN = new StoreError('simulated: not connected');
const SILENT = new StoreError('simulated: no reply');

export class SimulatedServer {
  readonly time = new ManualScheduler();
  /** By record, then by id. A state is never changed in place, so a copy of the maps is a snapshot. */
  records = new Map();
  /** When each call that had no reply was charged. */
  journal = new Map();
  /** Calls that were charged with no reply, until their instances have looked them up. */
  readonly doubtful = new Set<{ key: string; cost: number; isSeen: boolean }>();
  /** By key, the units of such calls that an instance saw in the count, and whose note was then lost. */
  readonly untraceable = new Map();
  runs = 1;
  evictions = 0;
  readonly connections: Connection[] = [];
  #name = '';

  /** @param hasRunId Whether it tells a restart from a lost connection, as Redis does. */
  constructor(readonly hasRunId = true) {
    this.time.now = START;
  }

  connect() {
    return this.connections[this.connections.push(new Connection(this)) - 1];
  }

  snapshot() {
    return {
      records: new Map([...this.records].map(([name, states]) => [name, new Map(states)])),
      journal: new Map(this.journal),
    };
  }

  /** With no snapshot it comes back empty. */
  restart({ records, journal } = { records: new Map(), journal: new Map() }) {
    for (const call of this.doubtful) {
      if (journal.has(call)) continue;
      if (call.isSeen) this.untraceable.set(call.key, (this.untraceable.get(call.key) ?? 0) + call.cost);
      this.doubtful.delete(call);
    }
    Object.assign(this, { records, journal, runs: this.runs + 1 });
    for (const connection of this.connections) connection.drop();
  }

  setAll(state: Connection['state']) {
    for (const connection of this.connections) connection.set(state);
  }

  /** Moves the clock on, and lets all that each timer starts run its course. */
  async pass(ms: number) {
    const end = this.time.now + ms;
    while (this.time.hasTimerBy(end)) {
      const at = this.time.now;
      this.time.runNext();
      if (this.time.now > at || !this.time.hasTimerBy(at)) await settled();
    }
    this.time.advanceTo(end);
  }

  select({ policy, key }) {
    this.#name = `${policy.scope}:${key}`;
  }
  read(id) {
    return this.records.get(this.#name)?.get(id)?.slice() ?? emptyState();
  }
  find(id) {
    return this.records.get(this.#name)?.get(id);
  }

  counts() {
    return [...(this.records.get(this.#name) ?? [])].map(([id, state]) => ({ id, state, keepUntil: 0 }));
  }

  write(id, state) {
    if (!this.records.has(this.#name)) this.records.set(this.#name, new Map());
    this.records.get(this.#name).set(id, state);
  }
  clear() {
    this.records.delete(this.#name);
  }
  noteRefusal() {}
}

/** Resolves once no promise has work left. */
export const settled = () => new Promise((resolve) => queueMicrotask(() => process.nextTick(resolve)));

class Connection extends Backend {
  readonly kind = 'custom';
  /** `paused` holds calls until it ends, `deaf` runs them and loses the replies, and `dead` never answers again. */
  state: 'up' | 'down' | 'paused' | 'deaf' | 'dead' = 'up';
  #held = [];

  constructor(readonly server: SimulatedServer) {
    super(() => server.time.now, server.time);
  }

  set(state: Connection['state']) {
    if (this.state === 'dead') return;
    this.state = state;
    if (state === 'down') this.drop();
    if (state !== 'paused') for (const run of this.#held.splice(0)) run();
  }

  drop() {
    this.#held = [];
    this.observers.interrupted();
  }

  override async runOf() {
    const { hasRunId, runs, evictions } = this.server;
    return hasRunId && this.state === 'up' ? { id: `${runs}`, evictions } : undefined;
  }

  run(operation, charges, reply) {
    const { server } = this;
    const [{ key, cost }] = charges;
    const show = (decision) => {
      for (const call of server.doubtful) call.isSeen ||= call.key === key;
      return decision;
    };
    if (this.state === 'up') return reply(show(apply(server, operation, charges, server.time.now)));
    if (this.state === 'down') return reply(DOWN);
    if (this.state === 'dead') return;

    const call = { key, cost, isAnswered: false, isSeen: false };
    const answer = (outcome) => {
      if (!call.isAnswered && this.state !== 'dead') reply(outcome);
      call.isAnswered = true;
    };
    const run = () => {
      const decision = apply(server, operation, charges, server.time.now);
      if (!call.isAnswered && this.state === 'up') return answer(show(decision));
      if (operation !== 'consume' || !decision.allowed) return;
      server.journal.set(call, server.time.now);
      server.doubtful.add(call);
    };
    if (this.state === 'deaf') run();
    else this.#held.push(run);
    const chargedAt = async () => {
      if (this.state !== 'up') return DOWN;
      server.doubtful.delete(call);
      return server.journal.get(call);
    };
    const failure = () => (operation === 'consume' ? new PartialFailure(SILENT, [], [{ charges, chargedAt }]) : SILENT);
    server.time.after(TIMEOUT_MS, () => call.isAnswered || answer(failure()));
  }

  async *records() {}

  async clear() {
    await this.observers.clear();
    this.server.records.clear();
    await this.observers.clear();
  }

  close() {
    return this.observers.closing();
  }
}
