import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { onTestFinished } from 'vitest';
import { eventually } from '../support/processes.js';

/** Node takes nothing more from the network for a stream whose buffer is full. */
const isFull = (stream) => stream.readableLength >= stream.readableHighWaterMark;

/**
 * Watches the streams of this process, a gateway's among them. Call it before the request is sent. Each function waits
 * until the sender cannot write and every reader on the way has stopped, which never happens if the gateway reads on.
 */
export function watchBackPressure() {
  const [requests, sockets] = [[], []];
  const listeners = {
    'http.server.request.start': ({ request }) => requests.push(request),
    'net.client.socket': ({ socket }) => sockets.push(socket),
  };
  for (const [channel, listener] of Object.entries(listeners)) {
    subscribe(channel, listener);
    onTestFinished(() => void unsubscribe(channel, listener));
  }
  const untilStopped = (sender, receiver, inGateway) =>
    eventually(() => sender.writableNeedDrain && isFull(receiver) && inGateway().some(isFull));
  return {
    uploadStopped: (sender, request) =>
      untilStopped(sender, request, () => requests.filter((each) => each !== request)),
    downloadStopped: (sender, response) =>
      untilStopped(sender, response, () => sockets.filter((each) => each !== response.socket)),
  };
}
