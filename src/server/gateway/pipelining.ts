import type { RequestListener } from 'node:http';
import type { Socket } from 'node:net';

const MAX_PIPELINED = 1024;

/**
 * Holds a pipelined request until the responses before it are sent. Node never tells a response in that queue
 * that its client has left, so one that was started early would keep its slot and its upstream request for ever.
 */
export function inTurn(handle: RequestListener): RequestListener {
  const queued = new WeakMap<Socket, number>();
  const count = (socket: Socket, change: number): number => {
    const total = (queued.get(socket) ?? 0) + change;
    queued.set(socket, total);
    return total;
  };
  return (request, response) => {
    const { socket } = request;
    if (response.socket) handle(request, response);
    else if (count(socket, 1) > MAX_PIPELINED) socket.destroy();
    else {
      response.once('socket', () => {
        count(socket, -1);
        // Node is in the middle of handing over the socket.
        process.nextTick(() => socket.destroyed || handle(request, response));
      });
    }
  };
}
