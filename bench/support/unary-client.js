// Just enough HTTP/2 for small unary gRPC calls. A client on node:http2 pauses for over 10 ms to collect its streams,
// several times a second, and those pauses would be the p99 that it reports.
import { connect } from 'node:net';

const PREFACE = 'PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n';
const FRAME_HEAD = 9;
const [DATA, HEADERS, RST_STREAM, SETTINGS, GOAWAY, WINDOW_UPDATE] = [0, 1, 3, 4, 7, 8];
const [END_STREAM, ACK, END_HEADERS] = [1, 1, 4];
const NOTHING = Buffer.alloc(0);
/** A gigabyte, which is more than a run's replies. */
const WINDOW = Buffer.from([0x40, 0, 0, 0]);

function frame(type, flags, stream, payload) {
  const bytes = Buffer.allocUnsafe(FRAME_HEAD + payload.length);
  bytes.writeUIntBE(payload.length, 0, 3);
  bytes[3] = type;
  bytes[4] = flags;
  bytes.writeUInt32BE(stream, 5);
  payload.copy(bytes, FRAME_HEAD);
  return bytes;
}

/** HPACK's plainest form, for texts shorter than 127 bytes. */
const literal = (pair) => `\0${pair.map((text) => String.fromCharCode(text.length) + text).join('')}`;

/** `call(body)` gives the reply's body, or nothing if the call failed. */
export function unaryClient(url) {
  const { host, hostname, port, pathname } = new URL(url);
  const pseudo = { ':method': 'POST', ':scheme': 'http', ':authority': host, ':path': pathname };
  const fields = Object.entries({ ...pseudo, 'content-type': 'application/grpc', te: 'trailers' });
  const headers = Buffer.from(fields.map(literal).join(''), 'latin1');
  const calls = new Map();
  let lastStream = -1;
  let unread = NOTHING;

  const socket = connect({ host: hostname, port, noDelay: true });
  socket.write(PREFACE);
  socket.write(Buffer.concat([frame(SETTINGS, 0, 0, NOTHING), frame(WINDOW_UPDATE, 0, 0, WINDOW)]));

  function onFrame(type, flags, stream, payload) {
    if (type === GOAWAY) throw new Error('The service closed the connection.');
    if (type === SETTINGS && !(flags & ACK)) socket.write(frame(SETTINGS, ACK, 0, NOTHING));
    const call = calls.get(stream);
    if (!call) return;
    if (type === DATA) call.reply ??= payload;
    if (type !== RST_STREAM && !(flags & END_STREAM)) return;
    calls.delete(stream);
    call.resolve(call.reply);
  }

  socket.on('data', (chunk) => {
    unread = Buffer.concat([unread, chunk]);
    while (unread.length >= FRAME_HEAD) {
      const end = FRAME_HEAD + unread.readUIntBE(0, 3);
      if (end > unread.length) return;
      onFrame(unread[3], unread[4], unread.readUInt32BE(5), unread.subarray(FRAME_HEAD, end));
      unread = unread.subarray(end);
    }
  });

  return {
    call(body) {
      lastStream += 2;
      const frames = [frame(HEADERS, END_HEADERS, lastStream, headers), frame(DATA, END_STREAM, lastStream, body)];
      // The calls of one turn share a write, or this client would be the ceiling.
      if (!socket.writableCorked) {
        socket.cork();
        process.nextTick(() => socket.uncork());
      }
      socket.write(Buffer.concat(frames));
      return new Promise((resolve) => calls.set(lastStream, { resolve, reply: undefined }));
    },
    close: () => socket.destroy(),
  };
}
