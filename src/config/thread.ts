import { parentPort, workerData } from 'node:worker_threads';
import { RulesError } from './mistakes.js';
import { split, type ThreadVerdict } from './pieces.js';
import { checkRules } from './read.js';

function verdictOn(text: string, file: string): ThreadVerdict {
  try {
    const { root, warnings } = checkRules(text, file);
    return { pieces: split(root), warnings };
  } catch (error) {
    if (error instanceof RulesError) return { mistakes: error.mistakes, message: error.message };
    throw error;
  }
}

parentPort!.postMessage(verdictOn(workerData.text, workerData.file));
