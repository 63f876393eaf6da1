// The calls of addon/. Constants have the values of khipu.h.

export type Handle<Kind extends string> = { readonly kind: Kind };

export const enum Part {
  whole,
  vocabulary,
  metadata,
}
export const enum TextFlag {
  addSpecial = 1,
  spellSpecial = 2,
}
export const enum End {
  notYet,
  token,
  stopString,
  limit,
  noRoom,
  cancelled,
}
export const POOLINGS = ['default', 'none', 'mean', 'cls', 'last', 'rank'];
export const TOOL_CHOICES = ['none', 'auto', 'required'];

/** Its messages, tools and variables are JSON. */
export interface Chat {
  messages: string;
  tools?: string;
  variables?: string;
  chat_template?: string;
  prefill_text?: string;
  noGenerationPrompt?: boolean;
}

/** See khipu_chat_describe. */
export interface ChatDescription {
  reasoning_open: string;
  reasoning_close: string;
  starts_in_reasoning: boolean;
  call_openings: string[];
  calls: boolean;
  parallel_calls: boolean;
  system_role: boolean;
}

export interface ReplyEvent {
  token: number; // negative if it brings none
  end: End;
  text: string;
  reasoning: string;
  stopString?: string;
  calls?: { name: string; id: string; arguments: string }[];
  likelyTokens?: Int32Array;
  logProbabilities?: Float32Array;
  promptTokens: number;
  reusedTokens: number;
  computedTokens: number;
  promptSeconds: number;
  generationSeconds: number;
}

export type EmbeddingInput = { tokens: Int32Array; secondStart: number };
export type EngineInfo = {
  contextLength: number;
  maxRunning: number;
  pooling: number;
  embeddingWidth: number;
  gpus: string[];
};
export type Weights = {
  description: string;
  width: number;
  parameters: number;
  bytes: number;
  hasRows: boolean;
  hasState: boolean;
  hasEncoder: boolean;
};

type Model = Handle<'model'>;
type Engine = Handle<'engine'>;
type Reply = Handle<'reply'>;

interface Native {
  version(): string;
  devices(): Promise<{ name: string; totalBytes: number }[]>;
  setLog(listener?: (level: string, line: string) => void): void;
  free(handle: Model | Engine): Promise<void>;

  loadModel(options: { model: string; part: Part; no_extra_bufts?: boolean }): Promise<Model>;
  modelInfo(model: Model): Weights;
  modelKeys(model: Model): string[];
  modelValue(model: Model, key: string): string;
  tokenize(model: Model, text: string, flags: number): Promise<Int32Array>;
  tokenizePair(model: Model, query: string, document: string): Promise<EmbeddingInput>;
  detokenize(model: Model, tokens: Int32Array): Promise<string>;
  piece(model: Model, token: number): Uint8Array;
  chatTextSync(model: Model, chat: Chat): string;
  describeChatSync(model: Model, chat: Chat): string;
  chatText(model: Model, chat: Chat): Promise<string>;
  describeChat(model: Model, chat: Chat): Promise<string>;
  chatTokens(model: Model, chat: Chat): Promise<Int32Array>;

  createEngine(model: Model, options: object): Promise<Engine>;
  engineInfo(engine: Engine): EngineInfo;
  embed(engine: Engine, inputs: EmbeddingInput[], norm: number): Promise<Float32Array>;
  save(engine: Engine, owner: number, path: string, tokens: Int32Array): Promise<void>;
  restore(engine: Engine, owner: number, path: string): Promise<Int32Array>;

  submit(model: Model, engine: Engine, request: object, onNews: () => void): Promise<Reply>;
  nextEvent(reply: Reply): ReplyEvent | undefined;
  freeReply(reply: Reply): void;
}

export const native: Native = require('./khipu.node');

/** The place of `value` among `names`. */
export function choose(names: string[], value: string, option: string): number {
  if (!names.includes(value)) throw new TypeError(`\`${option}\` must be one of ${names.join(', ')}, not ${value}`);
  return names.indexOf(value);
}
