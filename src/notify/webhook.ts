import { createHmac } from 'node:crypto';
import { sha256 } from '../common/digest.js';
import { DAY_MS } from '../common/units.js';
import type { ThresholdEvent } from '../model/thresholds.js';

/** Where a rule reports its thresholds. */
export interface Notify {
  /** Percentages, distinct and rising. */
  readonly at: readonly number[];
  readonly url: string;
  /** The key that signs. */
  readonly secret: Uint8Array;
}

/** One message, in the form of Standard Webhooks. */
export interface Webhook {
  readonly id: string;
  readonly to: Notify;
  readonly body: string;
}

/** Names one threshold of one period, alike in every process. Under a new limit, it is another threshold. */
export const identityOf = ({ rule, key, name, percent, limit, resetAt }: ThresholdEvent): string =>
  JSON.stringify([rule, key, name, percent, limit, resetAt]);

export function webhookFor(event: ThresholdEvent, to: Notify, isShadow: boolean): Webhook {
  const digest = sha256(identityOf(event));
  return { id: `msg_${digest.slice(0, 32)}`, to, body: JSON.stringify(isShadow ? { ...event, shadow: true } : event) };
}

export interface FailedAttempt {
  readonly problem: string;
  /** The receiver wants no more. */
  readonly isGone?: boolean;
  readonly retryAfterMs?: number;
}

/** `Retry-After` is seconds or a date. Anything else is no wait, and none is longer than a day. */
function waitIn(field: string): number {
  const waitMs = /^\d+(\.\d+)?$/.test(field) ? Number(field) * 1000 : Date.parse(field) - Date.now();
  return waitMs > 0 ? Math.min(waitMs, DAY_MS) : 0;
}

/** Makes one attempt. Gives what went wrong, if anything did. */
export async function post({ id, to, body }: Webhook, signal: AbortSignal): Promise<FailedAttempt | undefined> {
  // The real time, whatever the store's clock: receivers refuse a signature that is a few minutes old.
  const timestamp = Math.floor(Date.now() / 1000);
  const signature = createHmac('sha256', to.secret).update(`${id}.${timestamp}.${body}`).digest('base64');
  const headers = {
    'content-type': 'application/json',
    'user-agent': 'sluicegate',
    'webhook-id': id,
    'webhook-timestamp': String(timestamp),
    'webhook-signature': `v1,${signature}`,
  };
  try {
    const response = await fetch(to.url, { method: 'POST', headers, body, redirect: 'manual', signal });
    await response.body?.cancel();
    if (response.ok) return undefined;
    const retryAfterMs = waitIn(response.headers.get('retry-after') ?? '');
    return { problem: `it answered ${response.status}`, isGone: response.status === 410, retryAfterMs };
  } catch (error) {
    const { message, cause } = error as Error & { cause?: NodeJS.ErrnoException };
    return { problem: cause?.message || cause?.code || message };
  }
}
