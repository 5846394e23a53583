// A connection can die unnoticed while it is idle, or while this process is frozen, as a serverless function is between
// requests. Times are by the wall clock, since the monotonic one stands still while a machine is suspended.

import { inBackground } from '../../common/timers.js';

const IDLE_MS = 1000;
const BEAT_MS = 25;
/** A heartbeat that is this late means that the process was not running. */
const FROZEN_MS = 100;

let heartbeat: NodeJS.Timeout | undefined;
let beatAt = -Infinity;
let awakeSince = Infinity;
let lastUseAt = 0;

const hasMissedBeats = (now: number): boolean => Math.abs(now - beatAt) > FROZEN_MS;

function beat(): void {
  const now = Date.now();
  if (hasMissedBeats(now) || now - lastUseAt > IDLE_MS) clearInterval(heartbeat);
  else beatAt = now;
}

/** Notes that a connection is being used, and returns the time to give to `hasPausedSince`. */
export function noteUse(): number {
  lastUseAt = Date.now();
  if (hasMissedBeats(lastUseAt)) {
    awakeSince = beatAt = lastUseAt;
    clearInterval(heartbeat);
    heartbeat = inBackground(setInterval(beat, BEAT_MS));
  }
  return lastUseAt;
}

/** Whether a connection that was last used at `usedAt` has been idle, or this process frozen, since. */
export function hasPausedSince(usedAt: number): boolean {
  const now = Date.now();
  return usedAt < awakeSince || hasMissedBeats(now) || now - usedAt > IDLE_MS;
}
