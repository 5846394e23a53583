import type * as Cluster from 'node:cluster';
import type * as Fs from 'node:fs';
import type * as Os from 'node:os';
import type * as V8 from 'node:v8';

interface BuiltIns {
  cluster: typeof Cluster.default;
  fs: typeof Fs;
  os: typeof Os;
  v8: typeof V8;
}

/** Undefined where there is no Node. Deno has one, but would ask for permission. */
export const nodeProcess = (): NodeJS.Process | undefined => ('Deno' in globalThis ? undefined : globalThis.process);

/** Not imported, so that middleware still bundles for runtimes that have none of them. */
export const builtIn = <Name extends keyof BuiltIns>(name: Name): BuiltIns[Name] =>
  nodeProcess()?.getBuiltinModule?.(`node:${name}` as string) as BuiltIns[Name];
