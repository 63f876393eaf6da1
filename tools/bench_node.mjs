// node tools/bench_node.mjs MODEL [ROUNDS]
//
// Decodes in Node and in `khipu bench` by turns, and prints the ratio of their rates. It needs scripts/test-node's build.
import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';

import { loadModel } from '../build/node/index.js';

const TOKENS = 64;
const KHIPU = fileURLToPath(new URL('../build/khipu', import.meta.url));
const [model, rounds = 21] = process.argv.slice(2);

function programRate() {
  const flags = ['-m', model, '-p', '0', '-n', `${TOKENS}`, '-r', '1', '--no-limits', '-o', 'json'];
  return JSON.parse(execFileSync(KHIPU, ['bench', ...flags], { stdio: ['ignore', 'pipe', 'ignore'] }))[0].avg_ts;
}

// By the callback's own clock. No token comes twice, so n-grams have nothing to draft.
async function nodeRate() {
  const context = await loadModel({ model });
  // The first steps repack the weights, which the program's warm-up also leaves out.
  await context.completion({ prompt: 'A', n_predict: 32, ignore_eos: true, penalty_present: 100 });
  const times = [];
  const options = { prompt: 'B', n_predict: TOKENS + 1, ignore_eos: true, penalty_present: 100, penalty_last_n: -1 };
  await context.completion(options, () => times.push(performance.now()));
  await context.release();
  return (1000 * TOKENS) / (times.at(-1) - times[0]);
}

const median = (values) => values.sort((a, b) => a - b)[values.length >> 1];
const pairs = [];
for (let round = 0; round < rounds; ++round) pairs.push([programRate(), await nodeRate()]);
console.log(`khipu bench: ${median(pairs.map(([program]) => program)).toFixed(2)} tokens a second`);
console.log(`Node: ${median(pairs.map(([, node]) => node)).toFixed(2)}`);
console.log(`ratios: ${pairs.map(([program, node]) => (node / program).toFixed(3)).sort().join(' ')}`);
console.log(`median ratio: ${median(pairs.map(([program, node]) => node / program)).toFixed(3)}`);
