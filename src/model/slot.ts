import type { Ending } from '../algorithms/adaptive/controller.js';

/** An admitted call's place under one concurrency limit, fixed or adaptive. Each method counts only the first time. */
export interface Slot {
  /** The limiter's or the rule's name. */
  readonly scope: string;
  release(): Promise<void> | void;
  /** Leaves it to be freed through a ticket, perhaps by another process, or to expire. */
  handOver(): void;
  /** An adaptive limit's slot times the server. */
  restartTiming?(): void;
  stopTiming?(ending: Ending): void;
}
