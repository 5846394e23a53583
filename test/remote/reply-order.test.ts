import { EventEmitter } from 'node:events';
import { expect, it } from 'vitest';
import { ioredisDriver } from '../../src/stores/redis/ioredis-driver.js';
import { Request } from '../../src/stores/redis/request.js';

it('hands on replies that came together in order, each once the caller of the last has gone on', async () => {
  const commands = [];
  const client = Object.assign(new EventEmitter(), {
    options: {},
    sendCommand(command) {
      commands.push(command);
      return command.promise;
    },
  });
  const link = ioredisDriver(client).linkTo('');
  const events = [];
  const callers = ['a', 'b', 'c'].map(async (name) => {
    await new Promise((resolve) => {
      const answer = () => resolve(events.push(`reply ${name}`));
      link.evaluate('evalsha', 'digest', new Request([name], Buffer.alloc(8))).then(answer, answer);
    });
    events.push(`caller ${name}`);
  });

  commands[0].resolve('');
  commands[1].reject(new Error('OOM'));
  commands[2].resolve('');
  await Promise.all(callers);
  expect(events).toEqual(['reply a', 'caller a', 'reply b', 'caller b', 'reply c', 'caller c']);
});
