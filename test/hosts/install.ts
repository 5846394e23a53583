// These tests meet frameworks that are too heavy for the project's own dependencies, as a user would: in an
// application outside the checkout, from the packed file. `npm run test:hosts` runs them.

import { cpSync, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT, scratchFolder, start } from '../support/processes.js';

export const INSTALL_TIMEOUT_MS = 600_000;

// `npm run` hands its own settings down, among them the folder to install in.
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^npm_config_.*prefix$/i.test(name)));

export async function run(cwd: string, command: string, args: string[], variables = {}) {
  const program = start(command, args, { cwd, env: { ...env, ...variables } });
  if ((await program.exited) !== 0) throw new Error(`${command} ${args.join(' ')} failed:\n${program.output()}`);
  return program.output();
}

/** Gives the folder of an application with these packages and the files of `sample`. HOSTS_FOLDER keeps it between runs. */
export async function install(name: string, sample: string, packages: string[]) {
  const app = join(process.env.HOSTS_FOLDER ?? scratchFolder(), name);
  const packed = scratchFolder();
  mkdirSync(app, { recursive: true });
  rmSync(join(app, 'node_modules/sluicegate'), { recursive: true, force: true });
  writeFileSync(join(app, 'package.json'), '{ "private": true }');
  cpSync(join(import.meta.dirname, sample), app, { recursive: true });
  const tarball = await run(ROOT, 'npm', ['pack', '--silent', '--ignore-scripts', '--pack-destination', packed]);
  const flags = ['--ignore-scripts', '--prefer-offline', '--no-package-lock', '--no-audit', '--no-fund'];
  await run(app, 'npm', ['install', ...flags, join(packed, tarball.trim()), ...packages]);
  return app;
}
