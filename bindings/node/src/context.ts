import { accessSync, constants } from 'fs';

import { Backend } from './backend';
import { formatChat, planChat } from './chat';
import { Completion } from './completion';
import { describeModel } from './model_info';
import { native, TextFlag } from './native';
import { LlamaParallelAPI } from './parallel';
import * as types from './types';

/** A loaded model, from `loadModel`. */
export class LlamaContext {
  readonly parallel: LlamaParallelAPI;

  private running?: Completion;
  /** The text that `saveSession` saves. */
  private session = async (): Promise<Int32Array> => new Int32Array();
  private description?: types.ModelInfo;

  /** @internal */
  constructor(private readonly backend: Backend) {
    this.parallel = new LlamaParallelAPI(backend);
  }

  /** One at a time. `parallel` runs several. */
  async completion(
    options: types.LlamaCompletionOptions,
    onToken?: (token: types.LlamaCompletionToken) => void,
  ): Promise<types.LlamaCompletionResult> {
    const completion = new Completion(this.backend, options, onToken);
    if (this.running) throw new Error('Another completion is in progress');
    this.running = completion;
    try {
      return await completion.run();
    } finally {
      this.running = undefined;
      if (completion.counts.prompt > 0) this.session = () => completion.readTokens();
    }
  }

  /** The completion's promise resolves with `interrupted`. */
  stopCompletion(): void {
    this.running?.stop();
  }

  getFormattedChat(messages: types.ChatMessage[], template?: string, options: types.ChatOptions = {}): types.FormattedChatResult {
    const asJinja = this.isJinjaSupported() && options.jinja !== false;
    return formatChat(this.backend, planChat(this.backend, messages, template, options), asJinja);
  }

  async tokenize(text: string, options: { media_paths?: string[] } = {}): Promise<types.TokenizeResult> {
    this.backend.check();
    if (options.media_paths?.length) throw new Error('khipu reads only text, so it takes no `media_paths`');
    return { tokens: await native.tokenize(this.backend.model, text, TextFlag.spellSpecial), has_media: false };
  }

  async detokenize(tokens: number[] | Int32Array): Promise<string> {
    this.backend.check();
    return native.detokenize(this.backend.model, Int32Array.from(tokens));
  }

  async embedding(text: string, options?: { embd_normalize?: number }): Promise<types.EmbeddingResult> {
    return { embedding: await this.backend.embed(text, options?.embd_normalize) };
  }

  /** The best first. */
  rerank(query: string, documents: string[], _options?: types.RerankParams): Promise<types.RerankResult[]> {
    return this.backend.rerank(query, documents);
  }

  /** Of the last completion's prompt and reply. */
  saveSession(path: string): Promise<void> {
    const { backend, session } = this;
    return backend.errand(async (engine) => native.save(engine, backend.owner, path, await session()));
  }

  async loadSession(path: string): Promise<void> {
    const { owner } = this.backend;
    const tokens = await this.backend.errand((engine) => native.restore(engine, owner, path));
    this.session = async () => tokens;
  }

  /** Later prompts are read whole. */
  clearCache(_clearData?: boolean): void {
    this.backend.check();
    // At random, so that no earlier process has left texts of that owner in a disk cache.
    this.backend.owner = 1 + Math.floor(Math.random() * (2 ** 32 - 1));
    this.session = async () => new Int32Array();
  }

  /** They replace the present ones. One that does not suit the model fails the next call that runs it. */
  applyLoraAdapters(adapters: types.LoraAdapter[]): void {
    for (const { path } of adapters) accessSync(path, constants.R_OK);
    this.backend.setAdapters(adapters.map(({ path, scaled = 1 }) => ({ path, scaled })));
  }

  removeLoraAdapters(): void {
    this.applyLoraAdapters([]);
  }

  getLoadedLoraAdapters(): types.LoraAdapter[] {
    this.backend.check();
    return this.backend.adapters.map((adapter) => ({ ...adapter }));
  }

  getModelInfo(): types.ModelInfo {
    this.backend.check();
    return (this.description ??= describeModel(this.backend));
  }

  isJinjaSupported(): boolean {
    const { jinja } = this.getModelInfo().chatTemplates;
    return jinja.default || jinja.toolUse;
  }

  isLlamaChatSupported(): boolean {
    return this.getModelInfo().chatTemplates.llamaChat;
  }

  getUsedDevices(): string[] {
    this.backend.check();
    return this.backend.info?.gpus.length ? [...this.backend.info.gpus] : ['CPU'];
  }

  getSystemInfo(): string {
    return `khipu ${native.version()} | ${this.getUsedDevices().join(', ')}`;
  }

  /** It cannot, and says so by returning false. */
  initMultimodal(_options: unknown): boolean {
    return false;
  }

  isMultimodalEnabled(): boolean {
    return false;
  }

  getMultimodalSupport(): { vision: boolean; audio: boolean } {
    return { vision: false, audio: false };
  }

  releaseMultimodal(): void {}

  isVocoderEnabled(): boolean {
    return false;
  }

  releaseVocoder(): void {}

  /** Stops what is running, and waits for it. */
  release(): Promise<void> {
    this.parallel.disable();
    return this.backend.release();
  }
}
