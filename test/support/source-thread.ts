// A thread cannot load TypeScript. This lets src/ start the gRPC thread as dist/ does, by compiling its file on the way.
import { createRequire, syncBuiltinESMExports } from 'node:module';
import { fileURLToPath } from 'node:url';
import threads from 'node:worker_threads';

const FILE = new URL('../../src/server/service/grpc/thread.js', import.meta.url);
let compiled: URL | undefined;

function compile() {
  const { buildSync } = createRequire(import.meta.url)('esbuild');
  const entryPoints = [fileURLToPath(FILE).replace(/js$/, 'ts')];
  const { outputFiles } = buildSync({ entryPoints, bundle: true, format: 'esm', platform: 'node', write: false });
  return new URL(`data:text/javascript,${encodeURIComponent(outputFiles[0].text)}`);
}

threads.Worker = class extends threads.Worker {
  constructor(file, options) {
    const isSource = `${file}` === FILE.href;
    if (isSource) compiled ??= compile();
    super(isSource ? compiled : file, options);
  }
};
syncBuiltinESMExports();
