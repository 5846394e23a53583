import type { Standing } from '../../accounts/usage.js';
import type { ClientApi } from './clients.js';

/** Turns on the dashboard's burst button. */
export interface Demo {
  /** The gateway URL that the button calls, from loopback. */
  readonly url: string;
  /** The rule on that URL. Its first limit is the bucket that is drawn. */
  readonly rule: string;
  /** Floods the sample API. Gives the seconds that a flood lasts. */
  startOverload(): number;
}

type Bucket = Standing['limits'][number];

const TIMEOUT_MS = 5000;

export async function demoBucket({ rule }: Demo, clients: ClientApi): Promise<Bucket> {
  const { rules } = await clients.lookUp({ client: '127.0.0.1', rule });
  return rules[0]!.limits[0]!;
}

/** One request of a burst. The page cannot send it itself, since the gateway is another origin. */
export async function sendDemoRequest(demo: Demo, clients: ClientApi): Promise<Bucket & { status: number }> {
  const response = await fetch(demo.url, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  await response.arrayBuffer();
  return { status: response.status, ...(await demoBucket(demo, clients)) };
}
