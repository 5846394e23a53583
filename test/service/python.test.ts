import { join } from 'node:path';
import { expect, it } from 'vitest';
import { freePort, ROOT, start } from '../support/processes.js';
import { describeWith, findProgram } from '../support/programs.js';
import { startService } from '../support/service.js';

const ONCE = '{ algorithm: sliding-log, limit: 1, window: 1m }';

describeWith(['python3'], 'the Python examples', () => {
  it.each(['Wsgi', 'Asgi'])('pass their %s tests, on the standard library alone', async (kind) => {
    const { url } = await startService(`
      service: { listen: 0, token: sesame }
      rules:
        - { name: api, limits: ${ONCE} }
        - { name: login, countStatuses: 401, limits: ${ONCE} }
        - { name: exports, limits: { algorithm: concurrency, limit: 1 } }`);
    const env = {
      ...process.env,
      PYTHONPATH: join(ROOT, 'examples/python'),
      SERVICE_URL: url('service'),
      DEAD_URL: `http://127.0.0.1:${await freePort()}`,
    };
    // -S hides installed packages, and -B writes no bytecode.
    const python = start(findProgram('python3'), ['-S', '-B', 'test/service/python_examples.py', kind], { env });
    await python.exited;
    expect(python.output()).toMatch(/Ran 6 tests.*\n\nOK\n$/);
  });
});
