const { spawnSync } = require('child_process');
const fs = require('fs');
const path = require('path');

const { PACKAGE, LLAMA, GREEDY, ENDLESS, ROOMY, scratch, fixture, load, program } = require('./fixtures');

const CAPITALS = { grammar: 'root ::= [A-Z]+' };

test('a chat is answered as the program answers it, and the tokens add up to the text', async () => {
  const progress = [];
  const context = await load({}, (percent) => progress.push(percent));
  const told = [];
  const options = { ...GREEDY, ...CAPITALS, messages: [{ role: 'user', content: 'Hello' }] };
  const result = await context.completion(options, (news) => told.push(news));
  const flags = ['-st', '--temp', 0, '-n', 12, '--ignore-eos', '--grammar', CAPITALS.grammar];
  expect(`${result.text}\n`).toBe(program('run', '-m', LLAMA, '-p', 'Hello', ...flags));
  expect(progress).toEqual([0, 50, 100]);
  expect(told.map((news) => news.token).join('')).toBe(result.text);
  expect(told.at(-1)).toMatchObject({ accumulated_text: result.text, content: result.text });
  expect(result).toMatchObject({ tokens_predicted: 12, stopped_limited: true, stopped_eos: false, truncated: false });
  expect(result.tokens_evaluated).toBe(result.timings.prompt_n);
  expect((await context.completion(options)).timings.prompt_n).toBe(1);
  context.clearCache();
  expect((await context.completion(options)).timings.prompt_n).toBe(result.tokens_evaluated);
});

test('stop strings, schemas, biases and limits shape the reply', async () => {
  const context = await load();
  const complete = (options) => context.completion({ prompt: 'A', ...options });
  expect(await complete({ grammar: 'root ::= "one, two"', stop: [', '] })).toMatchObject({
    text: 'one',
    stopped_words: true,
    stopping_word: ', ',
  });
  const schema = { const: [1] };
  for (const options of [{ json_schema: JSON.stringify(schema) }, { response_format: { type: 'json_schema', json_schema: { schema } } }]) {
    expect(JSON.parse((await complete(options)).text)).toEqual([1]);
  }
  const [token] = (await context.tokenize('Q')).tokens;
  expect((await complete({ logit_bias: [[token, 100]], max_tokens: 3 })).text).toBe('QQQ');
  expect((await complete({ grammar: 'root ::= [QR]{9}', logit_bias: [[token, false]] })).text).toBe('R'.repeat(9));
  expect(await complete({ n_predict: 0 })).toMatchObject({ text: '', tokens_predicted: 0 });
});

test('at temperature 0 each token is the likeliest', async () => {
  const result = await (await load()).completion({ ...GREEDY, prompt: 'A', n_predict: 60, ignore_eos: false, n_probs: 3 });
  expect(result.completion_probabilities.length).toBeGreaterThan(10);
  for (const { content, probs } of result.completion_probabilities) {
    expect(probs.length).toBe(3);
    expect(probs[0].tok_str).toBe(content);
    expect(probs[0].prob).toBeGreaterThanOrEqual(probs[1].prob);
  }
});

test('a full context ends the reply, unless it may shift', async () => {
  const [fixed, shifting] = [await load({ n_ctx: 20, ctx_shift: false }), await load({ n_ctx: 20 })];
  for (const prompt of ['AB', 'A'.repeat(30)]) {
    const options = { ...GREEDY, prompt, n_predict: 50 };
    expect(await fixed.completion(options)).toMatchObject({ context_full: true, truncated: false });
    expect(await shifting.completion(options)).toMatchObject({ context_full: false, truncated: true, tokens_predicted: 50 });
  }
});

test('a completion can be stopped, and runs alone', async () => {
  const context = await load(ROOMY);
  const running = context.completion(ENDLESS, () => context.stopCompletion());
  await expect(context.completion(ENDLESS)).rejects.toThrow('Another completion is in progress');
  const result = await running;
  expect(result).toMatchObject({ interrupted: true, tokens_predicted: 1 });
  expect(result.content).toBeUndefined();
  const failure = new Error('from the callback');
  await expect(context.completion(ENDLESS, () => { throw failure; })).rejects.toBe(failure);
  expect((await context.completion({ ...GREEDY, prompt: 'A' })).tokens_predicted).toBe(12);
});

test('timers run during a completion, and releasing ends it', async () => {
  for (const delay of [0, 1, 5, 30]) {
    const context = await load(ROOMY);
    const running = [context.completion(ENDLESS), context.tokenize('A'.repeat(10000))];
    if (delay) await new Promise((resolve) => setTimeout(resolve, delay));
    await Promise.all([context.release(), context.release()]);
    expect((await Promise.all(running))[0].interrupted).toBe(true);
    await expect(context.completion(ENDLESS)).rejects.toThrow('Context is disposed');
    await expect(context.tokenize('A')).rejects.toThrow('Context is disposed');
    expect(() => context.getFormattedChat([])).toThrow('Context is disposed');
  }
});

test.each([
  ['is never released', 'await context.completion({ prompt: "A", n_predict: 2 })'],
  ['exits in mid-completion', 'await context.completion(endless, () => process.exit(0))'],
])('a process ends cleanly if its context %s', (_, body) => {
  const code = `(async () => {
    const context = await require(process.argv[1]).loadModel({ model: process.argv[2], n_ctx: 0 });
    const endless = ${JSON.stringify(ENDLESS)};
    ${body};
  })()`;
  const inWorker = `new (require('worker_threads').Worker)(${JSON.stringify(code)}, { eval: true, argv: [process.argv[2]] })`;
  for (const script of [code, inWorker.replace('process.argv[1]', JSON.stringify(JSON.stringify(PACKAGE)).slice(1, -1))]) {
    const ended = spawnSync('node', ['-e', script, PACKAGE, ROOMY.model], { timeout: 30000 });
    expect([ended.status, ended.stderr.toString()]).toEqual([0, '']);
  }
});

test.each(['llama', 'qwen35'])('a session of %s goes on in another context', async (name) => {
  const [model, file] = [fixture(`models/${name}/model.gguf`), path.join(scratch, name)];
  const [first, second] = [await load({ model }), await load({ model })];
  await first.saveSession(file);
  await second.loadSession(file);
  const prompt = 'ABCDEFGH'.repeat(9);
  const next = { ...GREEDY, n_probs: 2, prompt: prompt + (await first.completion({ ...GREEDY, ...CAPITALS, prompt })).text };
  await first.saveSession(file);
  await second.loadSession(file);
  const [resumed, cold] = [await second.completion(next), await (await load({ model })).completion(next)];
  expect(resumed.timings.prompt_n).toBe(1);
  expect(resumed.completion_probabilities).toEqual(cold.completion_probabilities);
  fs.truncateSync(file, 500);
  await expect(second.loadSession(file)).rejects.toMatchObject({ code: 'KHIPU_BAD_STATE' });
  await expect(second.loadSession(`${file}.absent`)).rejects.toThrow('.absent');
});

test('adapters come and go', async () => {
  const lora = fixture('adapters/llama/adapter.gguf');
  const odds = async (context) => (await context.completion({ ...GREEDY, prompt: 'AB', n_probs: 2 })).completion_probabilities;
  const context = await load();
  const [plain, adapted] = [await odds(context), await odds(await load({ lora, lora_scaled: 2 }))];
  expect(adapted).not.toEqual(plain);
  const earlier = odds(context);
  context.applyLoraAdapters([{ path: lora, scaled: 2 }]);
  expect([await earlier, await odds(context)]).toEqual([plain, adapted]);
  expect(context.getLoadedLoraAdapters()).toEqual([{ path: lora, scaled: 2 }]);
  expect(() => context.applyLoraAdapters([{ path: 'absent.gguf', scaled: 1 }])).toThrow('absent.gguf');
  context.applyLoraAdapters([{ path: LLAMA, scaled: 1 }]);
  await expect(odds(context)).rejects.toThrow('adapter');
  context.removeLoraAdapters();
  expect(await odds(context)).toEqual(plain);
});

test.each([
  [{ prompt: '' }, '`prompt` or `messages`'],
  [{ prompt: 5 }, '`prompt` must be'],
  [{ temperature: 'hot' }, '`temperature` must be a number'],
  [{ n_predict: 'many' }, '`n_predict` must be'],
  [{ stop: 'x' }, '`stop` must be an array'],
  [{ grammar: 'root ::=(' }, '`grammar`'],
  [{ media_paths: ['a.png'] }, 'only text'],
  [{ messages: [{ role: 'user', content: [{ type: 'image_url' }] }] }, 'only text'],
  [{ messages: [{ role: 'user', content: 'a' }], tool_choice: 'any' }, '`tool_choice` must be one of'],
  [{ chat_parser: '{}' }, 'getFormattedChat'],
])('%j is refused by name', async (options, cause) => {
  await expect((await load()).completion({ prompt: 'A', n_predict: 1, ...options })).rejects.toThrow(cause);
});

test('a worker can be ended while the library works for it', () => {
  const work = `(async () => {
    const context = await require(${JSON.stringify(PACKAGE)}).loadModel({ model: ${JSON.stringify(ROOMY.model)}, n_threads: 1 });
    require('worker_threads').parentPort.postMessage(0);
    for (;;) await Promise.all([context.tokenize('abc'), context.completion({ prompt: 'A', n_predict: 2 })]);
  })()`;
  const script = `(async () => {
    for (let round = 0; round < 10; ++round) {
      const worker = new (require('worker_threads').Worker)(${JSON.stringify(work)}, { eval: true });
      await require('events').once(worker, 'message');
      await worker.terminate();
    }
  })()`;
  const ended = spawnSync('node', ['-e', script], { timeout: 30000 });
  expect([ended.status, ended.stderr.toString()]).toEqual([0, '']);
});

test("llama.node's loose values are taken as it takes them", async () => {
  const result = await (await load()).completion({ prompt: 'A', n_predict: 0.5, dry_allowed_length: -1, response_format: {} });
  expect(result.tokens_predicted).toBe(0);
});
