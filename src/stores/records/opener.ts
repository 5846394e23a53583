import { withDeadline } from '../../common/deadline.js';
import { throttle } from '../../common/timers.js';
import type { Link } from '../remote/batch.js';
import type { StoreDefinition } from './definition.js';

const OPEN_TIMEOUT_MS = 5000;
const OPEN_EVERY_MS = 100;

/** The link of a definition that looks after its own connections: ready for good once `open` has succeeded. */
export function openerOf(definition: StoreDefinition): Link {
  const mayOpen = throttle(OPEN_EVERY_MS);
  let isOpening = false;
  const link = {
    state: (definition.open ? 'starting' : 'ready') as Link['state'],
    lastError: undefined as Error | undefined,
    async connect() {
      if (link.state === 'ready' || isOpening || !mayOpen()) return;
      isOpening = true;
      try {
        await withDeadline(OPEN_TIMEOUT_MS, (signal) => definition.open!(signal));
        link.state = 'ready';
      } catch (error) {
        link.state = 'down';
        link.lastError = error as Error;
      }
      isOpening = false;
    },
    reconnect() {},
  };
  return link;
}
