// The options and results, under the names that @fugood/llama.node gives them. docs/node.md has the differences.

export type LibVariant = 'default' | 'vulkan' | 'cuda' | 'snapdragon';
export type LlamaKvCacheType = 'f32' | 'f16' | 'bf16' | 'q8_0' | 'q5_1' | 'q5_0' | 'q4_1' | 'q4_0' | 'iq4_nl';
export type ReasoningFormat = 'none' | 'auto' | 'deepseek';
export type LoraAdapter = { path: string; scaled: number };

/** Options that only tune llama.cpp's insides, or its drafts. They are accepted, and have no effect. */
type Inert<Name extends string> = { [Key in Name]?: unknown };
type DraftOption = 'speculative' | 'spec_type' | `spec_draft_${'n_max' | 'n_min' | 'p_min' | 'p_split'}`;

export interface LlamaModelOptions
  extends Inert<
    | DraftOption
    | `spec_draft_${'n_gpu_layers' | 'cache_type_k' | 'cache_type_v'}`
    | `state_cache_${'budget_mb' | 'max_checkpoints'}`
    | 'model_draft'
    | 'draft_model'
    | 'n_batch'
    | 'cpu_mask'
    | 'cpu_strict'
    | 'flash_attn'
    | 'flash_attn_type'
    | 'kv_unified'
    | 'swa_full'
    | 'use_mlock'
    | 'use_mmap'
  > {
  /** A GGUF file, or a folder with a safetensors checkpoint. */
  model: string;
  /** Tokens in each text. The default is 512, and 0 is the model's own. It reserves nothing. */
  n_ctx?: number;
  n_ubatch?: number;
  n_threads?: number;
  /** Raises the limit of `parallel.enable` past 32. */
  n_parallel?: number;
  /** Whether a text that outgrows the context loses its start. On by default. */
  ctx_shift?: boolean;
  cache_type_k?: LlamaKvCacheType;
  cache_type_v?: LlamaKvCacheType;
  rope_freq_base?: number;
  rope_freq_scale?: number;
  chat_template?: string;
  vocab_only?: boolean;
  /** Runs from the mapped file, with no repacked copy of the weights. */
  no_extra_bufts?: boolean;

  embedding?: boolean;
  embd_normalize?: number;
  pooling_type?: 'none' | 'mean' | 'cls' | 'last' | 'rank';

  lora?: string;
  lora_scaled?: number;
  lora_list?: LoraAdapter[];

  /** Negative: as many as fit. */
  n_gpu_layers?: number;
  n_cpu_moe?: number;
  devices?: string[];

  /** Bytes, for all but mapped weights. The default follows from the free memory. */
  memory_limit?: number;
  /** The most that the disk cache may hold. There is none by default. */
  disk_cache_bytes?: number;
  cache_folder?: string;
}

export interface LlamaModelOptionsExtended extends LlamaModelOptions {
  lib_variant?: LibVariant;
}

export type MessagePart = { type: string; text?: string; [other: string]: any };
export type ToolCall = { type: 'function'; function: { name: string; arguments: string }; id?: string };
export type ChatMessage = {
  role: string;
  content?: string | MessagePart[] | null;
  reasoning_content?: string;
  tool_calls?: ToolCall[];
  tool_call_id?: string;
  name?: string;
};
export type Tool = {
  type: 'function';
  function: { name: string; description?: string; parameters?: Record<string, any> };
};
export type CompletionResponseFormat = {
  type: 'text' | 'json_object' | 'json_schema';
  json_schema?: { name?: string; strict?: boolean; schema: Record<string, any> };
  schema?: Record<string, any>;
};

export interface ChatOptions extends Inert<'now'> {
  jinja?: boolean;
  tools?: Tool[];
  /** 'none', which is the default, 'auto' or 'required'. */
  tool_choice?: string;
  parallel_tool_calls?: boolean;
  response_format?: CompletionResponseFormat;
  enable_thinking?: boolean;
  /** With 'none', which is the default, reasoning stays in the content. */
  reasoning_format?: ReasoningFormat;
  /** Leaves both reasoning and calls in the content. */
  force_pure_content?: boolean;
  add_generation_prompt?: boolean;
  chat_template_kwargs?: Record<string, unknown>;
}

export interface LlamaCompletionOptions
  extends ChatOptions,
    Inert<
      | DraftOption
      | `thinking_${'forced_open' | 'budget_message' | 'start_tag' | 'end_tag'}`
      | 'generation_prompt'
      | 'grammar_triggers'
      | 'preserved_tokens'
    > {
  prompt?: string;
  messages?: ChatMessage[];
  chat_template?: string;
  /** From `getFormattedChat`, with its prompt. */
  chat_parser?: string;
  /** The start of the reply, which the model goes on from. */
  prefill_text?: string;
  media_paths?: string | string[];

  /** Negative: no limit. */
  n_predict?: number;
  max_tokens?: number;
  max_length?: number;
  thinking_budget_tokens?: number;
  stop?: string[];
  grammar?: string;
  grammar_lazy?: boolean;
  json_schema?: string | Record<string, any>;
  n_probs?: number;

  seed?: number;
  temperature?: number;
  dynatemp_range?: number;
  dynatemp_exponent?: number;
  top_k?: number;
  top_p?: number;
  min_p?: number;
  typ_p?: number;
  typical_p?: number;
  top_n_sigma?: number;
  xtc_probability?: number;
  xtc_threshold?: number;
  penalty_last_n?: number;
  penalty_repeat?: number;
  penalty_freq?: number;
  penalty_present?: number;
  dry_multiplier?: number;
  dry_base?: number;
  dry_allowed_length?: number;
  dry_penalty_last_n?: number;
  dry_sequence_breakers?: string[];
  mirostat?: number;
  mirostat_tau?: number;
  mirostat_eta?: number;
  /** Pairs of a token and what is added to its logit, or false to ban it. */
  logit_bias?: (number | false)[][];
  ignore_eos?: boolean;
}

export interface LlamaParallelCompletionOptions
  extends LlamaCompletionOptions,
    Inert<'load_state_size' | 'save_state_size'> {
  load_state_path?: string;
  save_state_path?: string;
  save_prompt_state_path?: string;
}

export type TokenProbability = { tok_str: string; prob: number };
export type CompletionProbability = { content: string; probs: TokenProbability[] };

/** Each is there only if it is not empty. */
export interface ReplyParts {
  content?: string;
  reasoning_content?: string;
  tool_calls?: ToolCall[];
  completion_probabilities?: CompletionProbability[];
}

/** `token` and the probabilities are what is new. The rest is the whole reply so far. */
export interface LlamaCompletionToken extends ReplyParts {
  token: string;
  accumulated_text?: string;
}

export type Timings = {
  [Name in `${'prompt' | 'predicted'}_${'n' | 'ms' | 'per_token_ms' | 'per_second'}`]: number;
};

export interface LlamaCompletionResult extends ReplyParts {
  /** As the model wrote it, with the markers of reasoning and calls. */
  text: string;
  chat_format: number;
  tokens_predicted: number;
  tokens_evaluated: number;
  truncated: boolean;
  context_full: boolean;
  interrupted: boolean;
  stopped_eos: boolean;
  stopped_words: boolean;
  stopped_limited: boolean;
  stopping_word: string;
  timings: Timings;
}

export interface LlamaParallelCompletionResult extends Omit<LlamaCompletionResult, 'stopped_words' | 'stopped_limited'> {
  requestId: number;
  stopped_word: boolean;
  stopped_limit: boolean;
  timings: Timings & { cache_n: number };
}

export interface ParallelRequestStatus {
  request_id: number;
  type: 'completion' | 'embedding' | 'rerank';
  state: 'queued' | 'processing_prompt' | 'generating' | 'done';
  prompt_length: number;
  tokens_generated: number;
  prompt_ms: number;
  generation_ms: number;
  tokens_per_second: number;
}

export interface ParallelStatus {
  n_parallel: number;
  active_slots: number;
  queued_requests: number;
  requests: ParallelRequestStatus[];
}

export interface JinjaFormattedChatResult {
  prompt: string;
  chat_format: number;
  /** Always empty: `completion` compiles its own from `chat_parser`. */
  grammar: string;
  grammar_lazy: boolean;
  grammar_triggers: { type: number; value: string; token: number }[];
  preserved_tokens: string[];
  additional_stops: string[];
  generation_prompt?: string;
  thinking_forced_open?: boolean;
  thinking_start_tag?: string;
  thinking_end_tag?: string;
  chat_parser: string;
}

export type FormattedChatResult = { has_media: boolean; media_paths?: string[] } & (
  | { type: 'llama-chat'; prompt: string }
  | ({ type: 'jinja' } & JinjaFormattedChatResult)
);

export type TokenizeResult = { tokens: Int32Array; has_media: boolean };
export type EmbeddingResult = { embedding: Float32Array };
export type RerankParams = Inert<'normalize'>;
export type RerankResult = { score: number; index: number; document: string };

export type TemplateAbilities = { tools: boolean; toolCalls: boolean; systemRole: boolean; parallelToolCalls: boolean };

export interface ModelInfo {
  desc: string;
  nEmbd: number;
  nParams: number;
  size: number;
  is_recurrent: boolean;
  is_hybrid: boolean;
  isChatTemplateSupported: boolean;
  chatTemplates: {
    llamaChat: boolean;
    jinja: { default: boolean; defaultCaps: TemplateAbilities; toolUse: boolean; toolUseCaps?: TemplateAbilities };
  };
  metadata: Record<string, string>;
}

export type GGUFModelInfo = Record<string, string | number | undefined>;

export interface BackendDeviceInfo {
  backend: string;
  type: string;
  deviceName: string;
  maxMemorySize: number;
  metadata?: Record<string, any>;
}
