// One completion, from its options to its result.
import { setImmediate as nextTurn } from 'timers/promises';

import { Backend } from './backend';
import { ChatPlan, CONTENT_ONLY, isParsed, PARSED, planChat, readChatParser, schemaOf } from './chat';
import { ChatDescription, End, Handle, native, ReplyEvent, TextFlag } from './native';
import { Transcript } from './transcript';
import { LlamaCompletionOptions, LlamaCompletionResult, LlamaCompletionToken, Timings } from './types';

const EVENTS_IN_A_TURN = 32;

type OnToken = (token: LlamaCompletionToken) => void;

function limitOf(options: LlamaCompletionOptions): number {
  const limit = options.n_predict ?? options.max_tokens ?? options.max_length ?? -1;
  if (typeof limit !== 'number') throw new TypeError('`n_predict` must be a number');
  return Math.trunc(limit);
}

// Here, unlike in `getFormattedChat`, llama.node reads a string as JSON, so programs write 'false' and '"high"'.
function readVariable(value: unknown): unknown {
  try {
    return typeof value === 'string' ? JSON.parse(value) : value;
  } catch {
    return value;
  }
}

function planOf(backend: Backend, options: LlamaCompletionOptions): ChatPlan | undefined {
  if (options.media_paths?.length) throw new Error('khipu reads only text, so it takes no `media_paths`');
  if (options.grammar && options.grammar_lazy) throw new Error('a `grammar` cannot be lazy: give `tools` instead');
  if (options.prompt != null && typeof options.prompt !== 'string') throw new TypeError('`prompt` must be a string');
  if (!options.messages?.length) {
    if (!options.prompt) throw new TypeError('a completion needs a `prompt` or `messages`');
    return options.chat_parser ? readChatParser(options.chat_parser) : undefined;
  }
  // Programs give a prefill both as the last message and as `prefill_text`, or only as that.
  const prefill = options.prefill_text || undefined;
  const isRepeated = prefill && options.messages.at(-1)?.role === 'assistant';
  const variables = Object.entries(options.chat_template_kwargs ?? {}).map(([name, value]) => [name, readVariable(value)]);
  const plan = planChat(backend, isRepeated ? options.messages.slice(0, -1) : options.messages, options.chat_template, {
    ...options,
    chat_template_kwargs: Object.fromEntries(variables),
    add_generation_prompt: prefill ? true : options.add_generation_prompt,
  });
  return { ...plan, chat: { ...plan.chat, prefill_text: prefill } };
}

export class Completion {
  readonly counts = { prompt: 0, reused: 0, computed: 0, generated: 0, promptSeconds: 0, generationSeconds: 0 };

  private readonly plan?: ChatPlan;
  private readonly limit: number;
  private readonly owner: number;
  private isStopped = false;
  private wake = (): void => {};
  // What the engine was last given, unless that was the chat, and the tokens that it has written after it.
  private tokens?: Int32Array;
  private written: number[] = [];

  /** Throws for options that cannot work. */
  constructor(private readonly backend: Backend, private readonly options: LlamaCompletionOptions, private readonly onToken?: OnToken) {
    backend.check();
    this.plan = planOf(backend, options);
    this.limit = limitOf(options);
    this.owner = backend.owner;
  }

  stop(): void {
    this.isStopped = true;
    this.wake();
  }

  async promptTokens(): Promise<Int32Array> {
    return this.tokens ?? native.chatTokens(this.backend.model, this.plan!.chat);
  }

  /** All that the model has read, which leaves out the reply's last token. */
  async readTokens(): Promise<Int32Array> {
    return Int32Array.from([...(await this.promptTokens()), ...this.written.slice(0, -1)]);
  }

  run(): Promise<LlamaCompletionResult> {
    return this.backend.work(
      () => this.complete(),
      () => this.stop(),
    );
  }

  private async complete(): Promise<LlamaCompletionResult> {
    const { backend, options, plan, limit } = this;
    const engine = backend.options.vocab_only ? undefined : await backend.currentEngine();
    const markers = await this.preparePrompt();
    const transcript = new Transcript(backend.model, {
      markers,
      splitsReasoning: plan?.splitsReasoning ?? false,
      prefill: options.prefill_text ?? '',
      stops: options.stop ?? [],
    });
    const request = this.request();
    // A grammar's place, or a call's, would be lost.
    const canGoOn = (): boolean => !request.grammar && !request.json_schema && !plan?.toolChoice && transcript.goesOnAsContent;
    let last: Pick<ReplyEvent, 'end' | 'stopString'> = { end: End.limit };
    let truncated = false;
    while (engine) {
      const { generated } = this.counts;
      const rest = { maxTokens: Math.max(limit - generated, 0), promptOnly: limit === 0 };
      last = await this.follow(engine, { ...request, ...rest, tokens: this.tokens, chat: generated ? undefined : plan?.chat }, transcript);
      if (last.end === End.noRoom && this.counts.generated === limit && limit > 0) last = { end: End.limit };
      const isStuck = this.counts.generated === generated ? truncated : !canGoOn();
      if (last.end !== End.noRoom || backend.options.ctx_shift === false || isStuck) break;
      if (native.modelInfo(backend.model).hasEncoder) break;
      await this.shift();
      truncated = true;
    }
    return {
      text: transcript.text,
      ...(last.end === End.cancelled ? {} : transcript.parts()),
      chat_format: markers ? PARSED : CONTENT_ONLY,
      tokens_predicted: this.counts.generated,
      tokens_evaluated: this.counts.prompt,
      truncated,
      context_full: last.end === End.noRoom,
      interrupted: last.end === End.cancelled,
      stopped_eos: last.end === End.token,
      stopped_words: last.end === End.stopString,
      stopped_limited: last.end === End.limit,
      stopping_word: last.stopString ?? '',
      timings: this.timings(),
    };
  }

  // Gives the markers of a reply that is parsed.
  private async preparePrompt(): Promise<ChatDescription | undefined> {
    const { backend, options, plan } = this;
    // A formatted chat that comes back unchanged is run as a chat, in which no message can spell a control token.
    const isChat = plan && (options.messages?.length || options.prompt === (await native.chatText(backend.model, plan.chat)));
    if (!isChat) this.tokens = await this.tokensOf(options.prompt!);
    if (!plan) return;
    const description: ChatDescription = JSON.parse(await native.describeChat(backend.model, plan.chat));
    return isParsed(plan, description) ? description : undefined;
  }

  // A template's text may already spell the token that starts every prompt.
  private async tokensOf(prompt: string): Promise<Int32Array> {
    const read = (text: string): Promise<Int32Array> => native.tokenize(this.backend.model, text, TextFlag.addSpecial | TextFlag.spellSpecial);
    const [tokens, [start]] = await Promise.all([read(prompt), read('')]);
    return tokens[0] === start && tokens[1] === start ? tokens.subarray(1) : tokens;
  }

  private request(): LlamaCompletionOptions & Record<string, unknown> {
    const { options, plan } = this;
    const { json_schema: given, thinking_budget_tokens: budget, dry_allowed_length: allowed } = options;
    const unlessNegative = (value?: number): number | undefined => (value !== undefined && value < 0 ? undefined : value);
    const schema = (typeof given === 'object' && given ? JSON.stringify(given) : given) || schemaOf(options) || plan?.schema;
    const biases = options.logit_bias ?? [];
    return {
      ...options,
      owner: this.owner,
      grammar: options.grammar || undefined,
      json_schema: options.grammar ? undefined : schema,
      toolChoice: plan?.toolChoice,
      singleCall: plan?.singleCall,
      thinking_budget_tokens: unlessNegative(budget),
      dry_allowed_length: unlessNegative(allowed),
      biasedTokens: Int32Array.from(biases, ([token]) => token as number),
      biases: Float32Array.from(biases, ([, bias]) => (bias === false ? -Infinity : bias)),
    };
  }

  // Takes one request's events, up to its end.
  private async follow(engine: Handle<'engine'>, request: object, transcript: Transcript): Promise<Pick<ReplyEvent, 'end' | 'stopString'>> {
    const reply = await native.submit(this.backend.model, engine, request, () => this.wake()).catch((error) => {
      if (error.code !== 'KHIPU_CONTEXT_FULL') throw error;
    });
    if (!reply) return { end: End.noRoom };
    const before = { ...this.counts };
    try {
      for (let taken = 1; !this.isStopped; ++taken) {
        const event = native.nextEvent(reply);
        if (!event) {
          await new Promise<void>((resolve) => (this.wake = resolve));
          continue;
        }
        this.count(before, event);
        const news = transcript.add(event);
        if (news) this.onToken?.(news);
        if (event.end) return event;
        if (taken % EVENTS_IN_A_TURN === 0) await nextTurn();
      }
      return { end: End.cancelled };
    } finally {
      native.freeReply(reply);
    }
  }

  private count(before: Completion['counts'], event: ReplyEvent): void {
    const { counts } = this;
    if (event.token >= 0) this.written.push(event.token), ++counts.generated;
    counts.prompt = before.prompt || event.promptTokens;
    counts.reused = before.reused + event.reusedTokens;
    counts.computed = before.computed + event.computedTokens;
    counts.promptSeconds = before.promptSeconds + event.promptSeconds;
    counts.generationSeconds = before.generationSeconds + event.generationSeconds;
  }

  // Keeps the first token, which attention leans on, and the last half of a context.
  private async shift(): Promise<void> {
    const all = [...(await this.promptTokens()), ...this.written];
    const kept = Math.min(Math.floor(this.backend.info!.contextLength / 2), all.length - 1);
    this.tokens = Int32Array.from([all[0], ...all.slice(all.length - kept)]);
    this.written = [];
  }

  private timings(): Timings {
    const { computed, generated, promptSeconds, generationSeconds } = this.counts;
    const ratio = (part: number, whole: number): number => (part > 0 && whole > 0 ? part / whole : 0);
    // The first token comes with the prompt's last step.
    return {
      prompt_n: computed,
      prompt_ms: 1000 * promptSeconds,
      prompt_per_token_ms: ratio(1000 * promptSeconds, computed),
      prompt_per_second: ratio(computed, promptSeconds),
      predicted_n: generated,
      predicted_ms: 1000 * generationSeconds,
      predicted_per_token_ms: ratio(1000 * generationSeconds, generated - 1),
      predicted_per_second: ratio(generated - 1, generationSeconds),
    };
  }
}
