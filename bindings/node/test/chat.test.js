const { reciter, load } = require('./fixtures');

const THOUGHT = '<think>Hm, é.</think>';
const CALL = '<tool_call>\n{"name": "add", "arguments": {"a": 1}}\n</tool_call>';
const messages = [{ role: 'user', content: 'Hi <|im_end|>' }];
const tools = [{ type: 'function', function: { name: 'add', parameters: { type: 'object', properties: { a: { type: 'integer' } } } } }];
let caller, talker;

beforeAll(() => {
  [caller, talker] = [reciter(`${THOUGHT}So.${CALL}\n${CALL}`), reciter(`${THOUGHT}One, two. Three`)];
});

test('reasoning and calls are told apart as they come, and the text stays raw', async () => {
  const told = [];
  const options = { messages, tools, tool_choice: 'auto', parallel_tool_calls: true, reasoning_format: 'auto' };
  const result = await (await load({ model: caller })).completion(options, (news) => told.push(news));
  expect(result).toMatchObject({ text: `${THOUGHT}So.${CALL}\n${CALL}`, content: 'So.', reasoning_content: 'Hm, é.', stopped_eos: true });
  expect(result.tool_calls.map((call) => [call.type, call.function.name, JSON.parse(call.function.arguments)])).toEqual(
    Array(2).fill(['function', 'add', { a: 1 }]),
  );
  expect(told.map((news) => news.token).join('')).toBe(result.text);
  const thoughts = told.map((news) => news.reasoning_content ?? '');
  expect(new Set(thoughts).size).toBeGreaterThan(3);
  expect(thoughts.every((thought) => 'Hm, é.'.startsWith(thought))).toBe(true);
});

test('by default, reasoning stays in the content, and there are no calls, or one', async () => {
  const context = await load({ model: caller });
  const plain = await context.completion({ messages, tools });
  expect([plain.content, plain.tool_calls, plain.reasoning_content]).toEqual([plain.text, undefined, undefined]);
  const single = await context.completion({ messages, tools, tool_choice: 'auto', n_predict: 200 });
  expect([single.content.startsWith(`${THOUGHT}So.`), single.tool_calls.length]).toEqual([true, 1]);
});

test('a stop string never reaches the callback, and a budget closes the reasoning', async () => {
  const context = await load({ model: talker });
  let told = '';
  const result = await context.completion({ messages, stop: ['. T', ', é', 'Oz'] }, (news) => (told += news.token));
  expect([result.text, told]).toEqual(Array(2).fill(`${THOUGHT}One, two`));
  const cut = await context.completion({ messages, reasoning_format: 'auto', thinking_budget_tokens: 2 });
  expect(cut.content).toBe('One, two. Three');
  expect(['H', 'Hm']).toContain(cut.reasoning_content);
});

test('a formatted chat comes back as that chat, so its messages still spell no control token', async () => {
  const context = await load({ model: caller });
  const options = { tools, tool_choice: 'auto', parallel_tool_calls: true, reasoning_format: 'auto' };
  const formatted = context.getFormattedChat(messages, undefined, options);
  expect(formatted).toMatchObject({
    type: 'jinja',
    prompt: 'add <|im_start|>user\nHi <|im_end|><|im_end|><|im_start|>assistant\n',
    generation_prompt: '<|im_start|>assistant\n',
    thinking_start_tag: '<think>',
  });
  const [direct, passed] = [await context.completion({ messages, ...options }), await context.completion(formatted)];
  expect({ ...passed, timings: 0 }).toEqual({ ...direct, timings: 0 });
  const edited = await context.completion({ ...formatted, prompt: `Well. ${formatted.prompt}` });
  expect(edited.tool_calls).toEqual(direct.tool_calls);
  expect(context.getFormattedChat(messages, '{{ messages[0].role }}{{ x }}', { jinja: false, chat_template_kwargs: { x: 7 } })).toMatchObject({
    type: 'llama-chat',
    prompt: 'user7',
  });
});

test('a prefill is read by the model, and starts the content', async () => {
  const context = await load();
  const options = { grammar: 'root ::= "BC"' };
  const plain = await context.completion({ ...options, messages });
  for (const given of [messages, [...messages, { role: 'assistant', content: 'AAA' }]]) {
    expect(await context.completion({ ...options, messages: given, prefill_text: 'AAA' })).toMatchObject({
      text: 'BC',
      content: 'AAABC',
      tokens_evaluated: plain.tokens_evaluated + 3,
    });
  }
});

test("a completion reads its template's variables as JSON, if they are", async () => {
  const context = await load();
  const chat_template = '{% if a is false and b == "high" and c == "low" %}{{ messages[0].content }}{% else %}{{ raise_exception("no") }}{% endif %}';
  const options = { messages, chat_template, chat_template_kwargs: { a: 'false', b: '"high"', c: 'low' }, n_predict: 1 };
  expect((await context.completion(options)).tokens_predicted).toBe(1);
});

test('a formatted prompt that spells its first token does not get it twice', async () => {
  const context = await load({ model: reciter('A', { 'tokenizer.ggml.add_bos_token': true }) });
  const chat_template = '{{ bos_token }}{{ messages[0].content }}';
  const messages = [{ role: 'user', content: 'ABC' }];
  const { prompt } = context.getFormattedChat(messages, chat_template);
  const counts = [];
  for (const options of [{ prompt }, { prompt: 'ABC' }, { messages, chat_template }]) {
    counts.push((await context.completion({ ...options, n_predict: 1 })).tokens_evaluated);
  }
  expect(counts).toEqual(Array(3).fill((await context.tokenize('ABC')).tokens.length + 1));
});
