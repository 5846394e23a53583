import { afterDecoding, type BodySink, decoderFor } from './decoding.js';

const NO_BYTES = Buffer.alloc(0);
/** Compressed chunks may add nothing to the text, and would then be held for ever. */
const MAX_HELD_BYTES = 1024 * 1024;

/** Passes a body on as it came and as it comes, but stops before the chunk in which a key begins. */
export function watchingFor(
  keys: readonly Buffer[],
  encoding: string | undefined,
  sink: BodySink,
  onFound: () => void,
): BodySink {
  const decoder = decoderFor(encoding ?? '');
  /** The end of the text so far, if a key starts with it. Until that is settled, chunks are held. */
  let suspect: Buffer = NO_BYTES;
  let held: Buffer[] = [];
  let heldBytes = 0;
  let isStopped = false;

  const stop = (): void => {
    if (isStopped) return;
    isStopped = true;
    onFound();
  };
  const search = (chunk: Buffer): void => {
    const text = suspect.length > 0 ? Buffer.concat([suspect, chunk]) : chunk;
    if (keys.some((key) => text.includes(key))) stop();
    suspect = text.subarray(Math.min(...keys.map((key) => startOfUnfinished(key, text))));
  };
  const release = (): boolean => {
    const chunks = held;
    [held, heldBytes] = [[], 0];
    return chunks.map((chunk) => sink.write(chunk)).every(Boolean);
  };
  const searched: BodySink = {
    write(chunk) {
      if (!decoder) search(chunk);
      if (heldBytes > MAX_HELD_BYTES) stop();
      if (isStopped) return true;
      held.push(chunk);
      heldBytes += chunk.length;
      return suspect.length > 0 || release();
    },
    end() {
      decoder?.destroy();
      if (isStopped) return;
      release();
      sink.end();
    },
    on: (event, listener) => sink.on(event, listener),
  };
  return decoder ? afterDecoding(decoder.on('data', search), searched) : searched;
}

/** Where the longest start of the key that ends the text begins, or else the text's length. */
function startOfUnfinished(key: Buffer, text: Buffer): number {
  let at = text.indexOf(key[0]!, Math.max(0, text.length - key.length + 1));
  while (at >= 0 && key.compare(text, at, text.length, 0, text.length - at) !== 0) at = text.indexOf(key[0]!, at + 1);
  return at < 0 ? text.length : at;
}
