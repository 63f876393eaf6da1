const fs = require('fs');
const path = require('path');
const { execFileSync } = require('child_process');

const { ROOT, PACKAGE, LLAMA, khipu, scratch, fixture, recorded, load, program } = require('./fixtures');

const INPUTS = JSON.parse(fs.readFileSync(fixture('encoders/inputs.json')));
const BERT = { model: fixture('encoders/bert/model.gguf') };

function farthest(found, expected) {
  expect(found.length).toBe(expected.length);
  return Math.max(...expected.map((value, at) => Math.abs(value - found[at])));
}

test("embeddings are sentence-transformers'", async () => {
  const context = await load(BERT);
  const found = await Promise.all(INPUTS.texts.map((text) => context.embedding(text)));
  recorded('encoders/bert', 'vectors').forEach((vector, index) => {
    const unit = vector.map((value) => value / Math.hypot(...vector));
    expect(farthest(found[index].embedding, unit)).toBeLessThan(0.01);
  });
  const { embedding } = await context.embedding('a', { embd_normalize: 1 });
  expect(embedding.reduce((sum, value) => sum + Math.abs(value), 0)).toBeCloseTo(1);
  await expect((await load()).embedding('a')).rejects.toThrow('`embedding: true`');
  expect((await (await load({ embedding: true })).embedding('a cat')).embedding.length).toBe(64);
});

test("scores are transformers', the best first", async () => {
  const context = await load({ model: fixture('encoders/qwen3-reranker/model.gguf'), pooling_type: 'rank' });
  const [query, document] = INPUTS.pairs[0];
  const ranked = await context.rerank(query, ['a', document, 'the cat']);
  expect(ranked.find(({ index }) => index === 1)).toEqual({ index: 1, document, score: expect.closeTo(recorded('encoders/qwen3-reranker', 'scores')[0][0], 2) });
  expect(ranked.map(({ score }) => score)).toEqual(ranked.map(({ score }) => score).sort((a, b) => b - a));
  await expect((await load(BERT)).rerank('a', ['b'])).rejects.toThrow('pooling_type');
});

test('the vocabulary works alone', async () => {
  const context = await load({ vocab_only: true });
  const text = 'Once upon a tíme\0<|im_end|>';
  const { tokens } = await context.tokenize(text);
  expect(await context.detokenize(Array.from(tokens))).toBe(text);
  expect(Array.from((await context.tokenize('Once upon')).tokens)).toEqual(JSON.parse(program('tokenize', '-m', LLAMA, '-p', 'Once upon', '--ids', '--no-bos')));
  expect(await context.completion({ prompt: 'A' })).toMatchObject({ text: '', tokens_predicted: 0 });
  await expect(context.detokenize([99999])).rejects.toThrow('99999');
});

test('a model is described', async () => {
  const info = async (name) => (await load({ model: fixture(`models/${name}/model.gguf`) })).getModelInfo();
  expect(await info('llama')).toMatchObject({ nEmbd: 64, is_recurrent: false, is_hybrid: false, chatTemplates: { jinja: { default: true } } });
  expect(await info('mamba2')).toMatchObject({ is_recurrent: true, is_hybrid: false });
  expect(await info('qwen35')).toMatchObject({ is_recurrent: false, is_hybrid: true });
  const keys = await khipu.loadLlamaModelInfo(LLAMA);
  expect([keys['general.architecture'], keys['llama.block_count'], keys['tokenizer.ggml.tokens']]).toEqual(['llama', '2', undefined]);
  expect((await khipu.getBackendDevicesInfo())[0]).toMatchObject({ backend: 'CPU', type: 'cpu', maxMemorySize: require('os').totalmem() });
});

test.each([
  [{ model: 'absent.gguf' }, 'absent.gguf'],
  [{ model: __filename }, 'GGUF'],
  [{ model: undefined }, '`model` must be'],
  [{ cache_type_k: 'q3' }, 'q3'],
  [{ pooling_type: 'max' }, '`pooling_type` must be one of'],
  [{ memory_limit: 1000 }, 'too small'],
])('loading with %j is refused by name', (options, cause) => expect(load(options)).rejects.toThrow(cause));

test('the log reaches its listeners', async () => {
  await khipu.toggleNativeLog(true);
  const heard = new Promise((resolve) => khipu.addNativeLogListener((...line) => resolve(line)));
  await load({ devices: ['CUDA7'], n_gpu_layers: 1 }).catch(() => {});
  expect(await heard).toEqual([expect.stringMatching(/^(debug|info|warn)$/), expect.stringMatching(/.\n$/)]);
  await khipu.toggleNativeLog(false);
});

test("the manual's examples have sound types, and run", () => {
  const examples = [...fs.readFileSync(path.join(ROOT, 'docs/node.md'), 'utf8').matchAll(/```ts\n(.*?)```/gs)];
  const code = examples.map(([, block]) => block).join('\n');
  fs.mkdirSync(path.join(scratch, 'node_modules'));
  fs.symlinkSync(PACKAGE, path.join(scratch, 'node_modules/khipu'));
  fs.symlinkSync(LLAMA, path.join(scratch, 'model.gguf'));
  fs.writeFileSync(path.join(scratch, 'example.mts'), code);
  const types = ['--typeRoots', path.join(process.env.NODE_PATH, '@types'), '--types', 'node', '--skipLibCheck'];
  execFileSync('tsc', ['--strict', '--module', 'node16', '--target', 'es2022', ...types, 'example.mts'], { cwd: scratch, stdio: 'inherit' });
  expect(examples.length).toBeGreaterThan(1);
  expect(execFileSync('node', ['example.mjs'], { cwd: scratch }).length).toBeGreaterThan(20);
});
