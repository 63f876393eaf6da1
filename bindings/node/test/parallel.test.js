const path = require('path');

const { LLAMA, GREEDY, ENDLESS, ROOMY, scratch, load } = require('./fixtures');

async function parallel(config, options) {
  const context = await load({ ...ROOMY, ...options });
  await context.parallel.enable(config);
  return context;
}

test('requests run together, and answer as they do alone', async () => {
  const [context, alone] = [await parallel({ n_parallel: 3 }, { model: LLAMA, n_ctx: 512, embedding: true }), await load({ embedding: true })];
  const options = [...'ABCDE'].map((last) => ({ ...GREEDY, n_probs: 2, prompt: 'XY'.repeat(50) + last }));
  const told = {};
  const requests = await Promise.all(
    options.map((each) => context.parallel.completion(each, (id, news) => (told[id] = (told[id] ?? '') + news.token))),
  );
  const embedding = await context.parallel.embedding('a cat');
  for (const [index, { requestId, promise }] of requests.entries()) {
    const { text, completion_probabilities } = await alone.completion(options[index]);
    expect(await promise).toMatchObject({ requestId, text, completion_probabilities, stopped_limit: true, stopped_word: false });
    expect(told[requestId]).toBe(text);
  }
  expect((await requests[4].promise).timings.cache_n).toBeGreaterThanOrEqual(100);
  expect((await embedding.promise).embedding).toEqual(Array.from((await alone.embedding('a cat')).embedding));
});

test('the status follows the queue, and a stopped request gives its place up', async () => {
  const context = await parallel({ n_parallel: 1 });
  const seen = [];
  const subscription = context.parallel.subscribeToStatus((status) => seen.push(status.requests.map(({ state }) => state).join()));
  let begin;
  const begun = new Promise((resolve) => (begin = resolve));
  const endless = await context.parallel.completion(ENDLESS, begin);
  const next = await context.parallel.completion({ ...GREEDY, prompt: 'A' });
  await begun;
  expect(context.parallel.getStatus()).toMatchObject({ n_parallel: 1, active_slots: 1, queued_requests: 1 });
  endless.stop();
  await expect(endless.promise).rejects.toThrow('Request cancelled');
  expect((await next.promise).tokens_predicted).toBe(12);
  expect(seen).toEqual(expect.arrayContaining(['processing_prompt', 'generating,queued', '']));
  subscription.remove();
  const count = seen.length;
  await (await context.parallel.completion({ ...GREEDY, prompt: 'A' })).promise;
  expect(seen.length).toBe(count);
});

test.each(['disable', 'release'])('%s cancels all requests', async (how) => {
  const context = await parallel({ n_parallel: 1 });
  const requests = [await context.parallel.completion(ENDLESS), await context.parallel.completion(ENDLESS)];
  await (how === 'release' ? context.release() : context.parallel.disable());
  for (const { promise } of requests) await expect(promise).rejects.toThrow('Request cancelled');
  await expect(context.parallel.completion(ENDLESS)).rejects.toThrow(how === 'release' ? 'disposed' : 'not enabled');
});

test('states are saved and loaded with a request', async () => {
  const [first, second] = [await parallel(), await parallel()];
  const [prompt, file] = ['AB'.repeat(30), path.join(scratch, 'state')];
  const run = async (context, options) => (await context.parallel.completion({ ...GREEDY, ...options })).promise;
  const { tokens_evaluated } = await run(first, { prompt, save_prompt_state_path: file });
  expect((await run(second, { prompt: `${prompt}C`, load_state_path: file })).timings.cache_n).toBe(tokens_evaluated);
  await expect(run(second, { prompt, load_state_path: 'absent' })).rejects.toThrow('absent');
  expect(second.parallel.getStatus().requests).toEqual([]);
  await expect(second.parallel.enable({ n_parallel: 100 })).rejects.toThrow('from 1 to 32');
});

test('enabling takes effect before it is awaited', async () => {
  const context = await load();
  context.parallel.enable();
  expect(context.parallel.isEnabled()).toBe(true);
});
