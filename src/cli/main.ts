#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command } from 'commander';
import * as blocked from './blocked.js';
import * as check from './check.js';
import * as client from './client.js';
import * as demo from './demo.js';
import * as docs from './docs.js';
import * as explain from './explain.js';
import * as init from './init.js';
import * as replay from './replay.js';
import * as serve from './serve.js';
import * as usage from './usage.js';

const { version, description } = createRequire(import.meta.url)('sluicegate/package.json');

const program = new Command('sluicegate').description(description).version(version).showHelpAfterError();
for (const command of [init, serve, check, explain, docs, usage, client, blocked, replay, demo])
  command.register(program);

try {
  await program.parseAsync();
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}
