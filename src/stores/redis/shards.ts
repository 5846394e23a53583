const SLOTS = 16_384;

export const DEFAULT_SHARDS = 16;
export const MAX_SHARDS = 1024;

/** The Cluster slot of a key: CRC-16/XMODEM of its hash tag, or of all of it. */
export function slotOf(key: string): number {
  let crc = 0;
  for (const byte of Buffer.from(/^[^{]*\{([^}]+)\}/.exec(key)?.[1] ?? key)) {
    crc ^= byte << 8;
    for (let bit = 0; bit < 8; bit++) crc = ((crc << 1) ^ (crc & 0x8000 ? 0x1021 : 0)) & 0xffff;
  }
  return crc % SLOTS;
}

/**
 * The slots are cut into equal ranges, and each gets the smallest number whose slot lies in its middle ninth.
 * Stored keys depend on these values.
 */
export function hashTags(shards: number): string[] {
  const tags = new Array<string>(shards);
  for (let number = 0, found = 0; found < shards; number++) {
    const ninth = Math.floor((slotOf(String(number)) * shards * 9) / SLOTS);
    const shard = Math.floor(ninth / 9);
    if (ninth % 9 !== 4 || tags[shard]) continue;
    tags[shard] = `{${number}}`;
    found++;
  }
  return tags;
}
