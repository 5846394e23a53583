import { createHash } from 'node:crypto';
import { SCRIPT } from './script.js';

/**
 * A client may hold a command back, or send it again after a lost reply, and offers no way to cancel it. But it
 * keeps our buffers and not copies. So the script's last argument is one byte that we can still change, and
 * a command that is written after that does nothing.
 */
export class Permit {
  readonly bytes: Buffer = Buffer.from('1');

  get isWithdrawn(): boolean {
    return this.bytes.includes('0');
  }

  withdraw(): void {
    this.bytes.write('0');
  }
}

export const GUARDED_SCRIPT: string = `if ARGV[2] == '0' then
  return redis.error_reply('WITHDRAWN the connection was lost before the reply came')
end${SCRIPT}`;

export const GUARDED_SCRIPT_SHA: string = createHash('sha1').update(GUARDED_SCRIPT).digest('hex');
