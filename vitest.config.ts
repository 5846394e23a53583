import { defineConfig } from 'vitest/config';
import { unitTests } from './test/support/unit-tests.js';

export default defineConfig(({ mode }) => ({
  test: {
    include: mode === 'unit' ? unitTests() : [mode === 'hosts' ? 'test/hosts/*.test.ts' : 'test/**/*.test.ts'],
    exclude: mode === 'hosts' ? [] : ['test/hosts/**'],
    globalSetup: 'test/support/temporary-folder.ts',
    setupFiles: 'test/support/source-thread.ts',
    // Tests start real servers and processes, which takes a while on a small machine.
    testTimeout: 60_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 20_000 } },
    maxWorkers: 2,
  },
}));
