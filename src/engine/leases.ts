import { DatedStatus } from '../algorithms/status.js';
import { inBackground } from '../common/timers.js';
import type { Charge, Operation } from '../model/charge.js';
import { EngineDecision } from '../model/decision.js';
import type { Outcome } from '../model/outcome.js';
import type { Policy } from '../model/policy.js';
import { adjustmentFor } from '../model/ticket.js';
import { canBeNoted, RecentRecords } from './recent-records.js';

const LEASE_MS = 1000;
/** A key with fewer calls than this in a second takes no lease. */
const BUSY_CALLS = 16;
const MAX_HOLDERS = 100_000;
const EXPIRY_CHECK_MS = 50;

/** Units that were charged in the store in one go. */
interface Block {
  readonly decision: EngineDecision;
  readonly askedAt: number;
  readonly until: number;
  left: number;
}

/** One key's traffic in this process, and the units held for it. */
class LeaseAccount {
  readonly blocks: Block[] = [];
  held = 0;
  fetch: Promise<void> | undefined;
  isClosed = false;
  /** What the store last said was left. Unknown again each second. */
  remaining = Infinity;
  /** The least of its limits, with any override and credit that the store last showed. */
  capacity: number;
  calls = 0;
  units = 0;
  unitsLastSecond = 0;

  constructor(
    readonly policy: Policy,
    public secondStartedAt: number,
  ) {
    this.capacity = Math.min(...policy.limits.map((limit) => limit.quota));
  }
}

interface Channel {
  now(): number;
  send(operation: Operation, charges: readonly Charge[]): Promise<Outcome>;
}

/** Charges blocks of units ahead for busy keys, spends them in this process, and gives back what is left. */
export class Leases {
  readonly #channel: Channel;
  readonly #accounts = new RecentRecords<LeaseAccount>(2 * LEASE_MS);
  readonly #holders = new Set<LeaseAccount>();
  #timer: ReturnType<typeof setInterval> | undefined;
  #isClosing = false;

  constructor(channel: Channel) {
    this.#channel = channel;
  }

  /** Admits the call if enough units are held. Otherwise the store must decide it. */
  spend(charges: readonly Charge[], now: number): EngineDecision | undefined {
    const charge = charges[0]!;
    const account = this.#accountFor(charge, now);
    if (!account) return undefined;
    account.calls++;
    account.units += charge.cost;
    const block = this.#blockFor(account, charge.cost, now);
    if (block) {
      block.left -= charge.cost;
      account.held -= charge.cost;
    }
    const decision = block && admit(charges, account, block, now);
    this.#topUp(account, charge, now);
    return decision;
  }

  /** Learns from a call that the store decided how much the key may have. */
  note({ charges, limits }: EngineDecision): void {
    const account = this.#accounts.get(charges[0]!);
    if (account) account.capacity = Math.min(...limits.map(({ capacity }) => capacity));
  }

  /** For a key that this process blocks, resets or amends. */
  revoke(charge: Charge): void {
    const account = this.#accounts.get(charge);
    if (!account) return;
    this.#accounts.delete(charge);
    this.#close(account);
  }

  /** Gives everything back, and takes no more. */
  close(): Promise<void> {
    this.#isClosing = true;
    return this.revokeAll();
  }

  /** Also waits for the blocks that are on their way. */
  async revokeAll(): Promise<void> {
    this.#accounts.clear();
    const holders = [...this.#holders];
    for (const account of holders) this.#close(account);
    await Promise.all(holders.map((account) => account.fetch));
    this.#checkExpiry();
  }

  #accountFor(charge: Charge, now: number): LeaseAccount | undefined {
    const { policy } = charge;
    let account = this.#accounts.get(charge);
    if (account?.policy !== policy && account?.policy.signature !== policy.signature) {
      if (!canBeNoted(charge) || !policy.limits.every((limit) => limit.leasableUntil(now) > now)) return undefined;
      if (account) this.#close(account);
      account = new LeaseAccount(policy, now);
      this.#accounts.set(charge, account, now);
    } else if (Math.abs(now - account.secondStartedAt) >= LEASE_MS) {
      const wasBusy = account.calls >= BUSY_CALLS && now - account.secondStartedAt < 2 * LEASE_MS;
      account.unitsLastSecond = wasBusy ? account.units : 0;
      account.calls = account.units = 0;
      account.remaining = Infinity;
      account.secondStartedAt = now;
      this.#accounts.set(charge, account, now);
    }
    return account;
  }

  #blockFor(account: LeaseAccount, cost: number, now: number): Block | undefined {
    for (let block = account.blocks[0]; block; block = account.blocks[0]) {
      if (block.left >= cost && isLive(block, now)) return block;
      this.#giveBackOldest(account);
    }
    return undefined;
  }

  // A lease aims to hold half a second of traffic, and is topped up when half of that is spent. It leaves half of
  // what remains to other processes, so leases shrink to nothing as a key nears its limit.
  #topUp(account: LeaseAccount, { policy, key, cost }: Charge, now: number): void {
    if (account.fetch || this.#isClosing || (account.calls < BUSY_CALLS && account.unitsLastSecond === 0)) return;
    const target = Math.min(policy.lease, Math.max(account.units, account.unitsLastSecond) / 2);
    if (account.held > target / 2) return;
    const units =
      Math.floor(Math.min(target - account.held, account.remaining / 2, account.capacity / 2) / cost) * cost;
    if (units < 2 * cost || this.#holders.size >= MAX_HOLDERS) return;

    this.#hold(account);
    // A block that does not fit is no fault of the client's, so it must not count toward a ban.
    account.fetch = this.#fetch(account, { policy: policy.withoutBan(), key, cost: units }, now);
  }

  async #fetch(account: LeaseAccount, charge: Charge, askedAt: number): Promise<void> {
    const outcome = await this.#channel.send('consume', [charge]);
    account.fetch = undefined;
    account.remaining = outcome instanceof EngineDecision ? outcome.remaining : 0;
    if (!(outcome instanceof EngineDecision && outcome.allowed)) return;
    account.blocks.push({ decision: outcome, askedAt, until: askedAt + lifeOf(outcome), left: charge.cost });
    account.held += charge.cost;
    if (account.isClosed) this.#close(account);
  }

  #hold(account: LeaseAccount): void {
    this.#holders.add(account);
    this.#timer ??= inBackground(setInterval(() => this.#checkExpiry(), EXPIRY_CHECK_MS));
  }

  #checkExpiry(): void {
    const now = this.#channel.now();
    for (const account of this.#holders) {
      if (!this.#blockFor(account, 1, now) && !account.fetch) this.#holders.delete(account);
    }
    if (this.#holders.size > 0) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  #close(account: LeaseAccount): void {
    account.isClosed = true;
    while (account.blocks.length > 0) this.#giveBackOldest(account);
  }

  #giveBackOldest(account: LeaseAccount): void {
    const { decision, left } = account.blocks.shift()!;
    account.held -= left;
    if (left === 0) return;
    const { ticket, charge } = decision.results[0]!;
    this.#channel.send('adjust', [adjustmentFor(ticket!, charge.policy, { cost: charge.cost - left })]);
  }
}

const isLive = (block: Block, now: number): boolean => now >= block.askedAt && now < block.until;

/** A block lasts a second, and never past the end of a window that it was charged to. */
function lifeOf({ charges, limits }: EngineDecision): number {
  const lives = charges[0]!.policy.limits.map((limit, i) => {
    const { at } = limits[i]!.stamp!;
    return limit.leasableUntil(at) - at;
  });
  return Math.min(LEASE_MS, ...lives);
}

function admit(charges: readonly Charge[], { blocks, held }: LeaseAccount, block: Block, now: number): EngineDecision {
  const newest = blocks[blocks.length - 1]!;
  const { limits } = newest.decision;
  const statuses = new Array<DatedStatus>(limits.length);
  for (let i = 0; i < limits.length; i++) {
    const { used, capacity, resetAfterMs, wholeAt } = limits[i]!;
    const remaining = Math.max(0, capacity - Math.max(0, used - held));
    const resetMs = Math.max(0, resetAfterMs - (now - newest.askedAt));
    statuses[i] = new DatedStatus(limits[i]!, remaining, 0, resetMs, wholeAt, block.decision.limits[i]!.stamp);
  }
  return new EngineDecision(charges, statuses, undefined, 'lease');
}
