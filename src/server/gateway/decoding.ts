import { type Transform, Writable } from 'node:stream';
import { constants, createBrotliDecompress, createUnzip } from 'node:zlib';

/** Where a response's body is written. A `ServerResponse` is one. */
export interface BodySink {
  write(chunk: Buffer): boolean;
  end(): unknown;
  on(event: 'drain', listener: () => void): unknown;
}

const unzip = (): Transform => createUnzip({ finishFlush: constants.Z_SYNC_FLUSH });
const DECODERS = new Map([
  ['gzip', unzip],
  ['x-gzip', unzip],
  ['deflate', unzip],
  ['br', (): Transform => createBrotliDecompress()],
]);

export const decoderFor = (encoding: string): Transform | undefined => DECODERS.get(encoding.toLowerCase())?.();

/** A client must not escape the count by asking for a coding that cannot be read here. */
export function readableEncodings(accepted = ''): string {
  const readable = accepted.split(',').filter((item) => DECODERS.has(item.split(';')[0]!.trim().toLowerCase()));
  return readable.join(',').trim() || 'identity';
}

/** Passes each chunk on as it came, but only once it is decoded, so that the cost is known before the body ends. */
export function afterDecoding(decoder: Transform, sink: BodySink): Writable {
  let goOn: (() => void) | undefined;
  let onDrain: (() => void) | undefined;
  const decoded = (): void => {
    const next = goOn;
    goOn = undefined;
    next?.();
  };
  // A body that cannot be decoded is the client's to judge.
  decoder.on('error', decoded);
  sink.on('drain', () => {
    const done = onDrain;
    onDrain = undefined;
    done?.();
  });
  return new Writable({
    write(chunk: Buffer, _encoding, done): void {
      goOn = () => {
        if (sink.write(chunk)) done();
        else onDrain = done;
      };
      if (decoder.destroyed) decoded();
      else decoder.write(chunk, decoded);
    },
    final(done): void {
      sink.end();
      done();
    },
  });
}
