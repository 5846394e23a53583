// A batch whose reply was lost, as when a deploy resets its object, is sent again. Its receipt is stored with the
// record that it changed, so the object can answer the second time without charging.

const KEEP_MS = 10_000;
/** The receipts are rewritten with their record, so they stay small however hot the key. */
const MAX_CHARACTERS = 16_384;
/** How far a Worker's clock may be ahead of an object's. */
const SKEW_MS = 1000;

/** One tag of a batch. */
export interface BatchTag {
  readonly id: string;
  /** Given from the second tag on. */
  readonly firstSentAt?: number | undefined;
}

interface Receipt {
  readonly id: string;
  readonly at: number;
  readonly reply: string;
}

export interface Receipts {
  /** The newest first. */
  readonly recent: readonly Receipt[];
  /** The time of the newest one that has been dropped. */
  readonly droppedAt: number;
}

export function withReceipt(receipts: Receipts | undefined, id: string, reply: string): Receipts {
  const at = Date.now();
  const recent = [{ id, at, reply }];
  let characters = reply.length;
  for (const receipt of receipts?.recent ?? []) {
    characters += receipt.reply.length;
    if (characters > MAX_CHARACTERS || receipt.at < at - KEEP_MS) return { recent, droppedAt: receipt.at };
    recent.push(receipt);
  }
  return { recent, droppedAt: receipts?.droppedAt ?? 0 };
}

/** The reply that a batch has already had, if any. Throws if there is no telling. */
export function earlierReply(
  all: readonly (Receipts | undefined)[],
  { id, firstSentAt }: BatchTag,
): string | undefined {
  if (firstSentAt === undefined) return undefined;
  const receipt = all.flatMap((receipts) => receipts?.recent ?? []).find((each) => each.id === id);
  if (!receipt && all.some((receipts) => receipts && receipts.droppedAt >= firstSentAt - SKEW_MS)) {
    throw new Error('the object is overloaded, and no longer knows whether it has decided the call');
  }
  return receipt?.reply;
}
