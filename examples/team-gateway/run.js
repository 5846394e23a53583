// node examples/team-gateway/run.js [--keep]
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import Anthropic from '@anthropic-ai/sdk';
import OpenAI from 'openai';
import { startProvider } from './provider.js';

const here = (file) => fileURLToPath(new URL(file, import.meta.url));
const KEY = 'the-providers-key';

const provider = await startProvider(KEY);
const settings = {
  PORT: 0,
  OPENAI_URL: provider.url,
  OPENAI_KEY: KEY,
  ANTHROPIC_URL: provider.url,
  ANTHROPIC_KEY: KEY,
};
// The gateway saves what was spent, and each run is to start with whole budgets.
const forgetSpending = () => rmSync(here('rules.yaml.counts'), { force: true });
forgetSpending();
const gateway = spawn(process.execPath, [here('../../dist/esm/cli/main.js'), 'serve', here('rules.yaml')], {
  env: { ...process.env, ...settings },
  stdio: ['ignore', 'pipe', 'inherit'],
});
gateway.on('exit', forgetSpending);

async function urlOnceListening() {
  for await (const line of createInterface(gateway.stdout)) {
    const { msg, url } = JSON.parse(line);
    if (msg === 'listening') return url;
  }
  throw new Error('The gateway did not start.');
}

/** Calls until the gateway refuses. */
async function untilRefused(title, call) {
  console.log(`\n${title}`);
  for (let calls = 1; ; calls++) {
    const outcome = await call().catch((error) => error);
    console.log(`  ${calls}. ${outcome.message ?? outcome}`);
    if (outcome instanceof Error) return;
  }
}

try {
  const url = await urlOnceListening();
  gateway.stdout.resume();
  const request = { max_tokens: 900, messages: [{ role: 'user', content: 'Say hello.' }] };

  const ada = new OpenAI({ baseURL: `${url}/v1`, apiKey: 'sk-team-ada', maxRetries: 0 });
  await untilRefused('Ada has 5,000 tokens a minute, and each call uses 1,000.', async () => {
    const { choices } = await ada.chat.completions.create({ model: 'small-1', ...request });
    return choices[0].message.content;
  });

  const ben = new Anthropic({ baseURL: url, apiKey: 'sk-team-ben' });
  await untilRefused('Ben has 0.03 a month, and each call costs 0.0126.', async () => {
    return ben.messages.stream({ model: 'large-1', ...request }).finalText();
  });

  if (process.argv.includes('--keep')) {
    console.log(`\nStill running. Give an SDK ${url} and the key sk-team-ada. Ctrl-C stops it.`);
    await Promise.race([once(process, 'SIGINT'), once(process, 'SIGTERM')]);
  }
} finally {
  gateway.kill();
  provider.server.close();
}
