// The package as it is built, tiny models, and what transformers made of them.
const { execFileSync } = require('child_process');
const fs = require('fs');
const os = require('os');
const path = require('path');

const ROOT = path.resolve(__dirname, '../../..');
const PACKAGE = path.join(ROOT, 'build/node');
const khipu = require(PACKAGE);
const scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'khipu-node-'));
const fixture = (name) => path.join(ROOT, 'tests/fixtures', name);
const LLAMA = fixture('models/llama/model.gguf');

function python(code, ...values) {
  const command = ['-c', `import json, sys\nvalues = json.loads(sys.argv[1])\n${code}`, JSON.stringify(values)];
  const env = { ...process.env, PYTHONPATH: `${ROOT}/tests:${ROOT}/tests/server` };
  return execFileSync(path.join(ROOT, '.venv/bin/python'), command, { env }).toString();
}

function recorded(folder, name) {
  const code = 'import numpy\nprint(json.dumps(numpy.load(values[0])[values[1]].tolist()))';
  return JSON.parse(python(code, fixture(`${folder}/expected.npz`), name));
}

// A model that says this, whatever it is asked. Its template has reasoning, and calls as Hermes writes them.
function reciter(text, keys = {}) {
  const file = path.join(fs.mkdtempSync(path.join(scratch, 'reciter-')), 'model.gguf');
  const code = `
from pathlib import Path
from call_templates import TEMPLATES
from reciter import reciter
markers = ["<think>", "</think>", "<tool_call>", "</tool_call>"]
reciter(Path(values[0]), values[1], "{# <think></think> #}" + TEMPLATES["hermes"], markers=markers, keys=values[2])`;
  python(code, file, text, keys);
  return file;
}

const loaded = [];
async function load(options, onProgress) {
  loaded.push(await khipu.loadModel({ model: LLAMA, n_threads: 1, cache_folder: scratch, ...options }, onProgress));
  return loaded.at(-1);
}

function program(...words) {
  const options = { env: { ...process.env, KHIPU_CACHE: scratch }, stdio: ['ignore', 'pipe', 'ignore'] };
  return execFileSync(path.join(ROOT, 'build/khipu'), words.map(String), options).toString();
}

afterEach(() => Promise.all(loaded.splice(0).map((context) => context.release())));
afterAll(() => fs.rmSync(scratch, { recursive: true }));

const GREEDY = { temperature: 0, ignore_eos: true, n_predict: 12 };
const ENDLESS = { prompt: 'A', grammar: 'root ::= [A-Z]+', ignore_eos: true };
// Its context has room for a reply that outlasts any test.
const ROOMY = { model: fixture('models/mamba2/model.gguf'), n_ctx: 1 << 20 };

module.exports = { ROOT, PACKAGE, LLAMA, GREEDY, ENDLESS, ROOMY, khipu, scratch, fixture, recorded, reciter, load, program };
