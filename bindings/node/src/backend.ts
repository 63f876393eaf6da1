// The model and the engine behind a context, and the work that is under way on them.
import { choose, EmbeddingInput, EngineInfo, Handle, native, Part, POOLINGS, TextFlag } from './native';
import { LlamaModelOptions, LoraAdapter, RerankResult } from './types';

const USUAL_CONTEXT = 512;
const LEAST_RUNNING = 32;

export class Backend {
  /** The cache keeps each owner's texts apart. */
  owner = 0;
  adapters: LoraAdapter[];
  /** Absent with `vocab_only`. */
  info?: EngineInfo;

  private engine?: Promise<Handle<'engine'>>;
  private errands: Promise<unknown> = Promise.resolve();
  private readonly working = new Map<Promise<unknown>, () => void>();
  private released?: Promise<void>;

  private constructor(readonly options: LlamaModelOptions, readonly model: Handle<'model'>) {
    const single = options.lora ? [{ path: options.lora, scaled: options.lora_scaled ?? 1 }] : [];
    this.adapters = [...single, ...(options.lora_list ?? [])];
  }

  static async load(options: LlamaModelOptions, onOpened: () => void): Promise<Backend> {
    if (typeof options?.model !== 'string') throw new TypeError('`model` must be the path of a model');
    const part = options.vocab_only ? Part.vocabulary : Part.whole;
    const backend = new Backend(options, await native.loadModel({ ...options, part }));
    try {
      onOpened();
      if (!options.vocab_only) await (backend.engine = backend.createEngine());
      return backend;
    } catch (error) {
      await backend.release();
      throw error;
    }
  }

  check(): void {
    if (this.released) throw new Error('Context is disposed');
  }

  /** Releasing calls `stop`, and waits for the work. */
  async work<Result>(body: () => Promise<Result>, stop: () => void = () => {}): Promise<Result> {
    this.check();
    const result = body();
    this.working.set(result, stop);
    try {
      return await result;
    } finally {
      this.working.delete(result);
    }
  }

  async currentEngine(): Promise<Handle<'engine'>> {
    if (!this.engine) throw new Error('the model was loaded with `vocab_only`');
    return this.engine;
  }

  /** Work that was started before ends with the old adapters, and later work waits for the new ones. */
  setAdapters(adapters: LoraAdapter[]): void {
    this.check();
    this.adapters = adapters;
    const [old, earlier] = [this.engine, [...this.working.keys()]];
    if (!old) return;
    this.engine = Promise.allSettled(earlier)
      .then(() => old.then(native.free, () => {}))
      .then(() => this.createEngine(adapters));
    this.engine.catch(() => {}); // the next call reports it
  }

  embed(text: string, norm = this.options.embd_normalize ?? 2): Promise<Float32Array> {
    return this.errand(async (engine) => {
      const width = this.info!.embeddingWidth;
      if (width === 0) throw new Error('Embedding is not enabled: load the model with `embedding: true`');
      const tokens = await native.tokenize(this.model, text, TextFlag.addSpecial);
      // Without pooling there is a vector for each token, and only the last has seen the whole text.
      return (await native.embed(engine, [{ tokens, secondStart: tokens.length }], norm)).slice(-width);
    });
  }

  rerank(query: string, documents: string[]): Promise<RerankResult[]> {
    return this.errand(async (engine) => {
      const { pooling, embeddingWidth } = this.info!;
      if (POOLINGS[pooling] !== 'rank') {
        throw new Error("Reranking is not enabled: load the model with `embedding: true` and `pooling_type: 'rank'`");
      }
      if (!Array.isArray(documents)) throw new TypeError('`documents` must be an array of strings');
      const inputs: EmbeddingInput[] = [];
      for (const document of documents) inputs.push(await native.tokenizePair(this.model, query, document));
      const scores = inputs.length > 0 ? await native.embed(engine, inputs, -1) : [];
      return documents
        .map((document, index) => ({ score: scores[index * embeddingWidth], index, document }))
        .sort((left, right) => right.score - left.score);
    });
  }

  /** One at a time, since each holds a thread of Node's small pool while it waits for the engine. */
  errand<Result>(body: (engine: Handle<'engine'>) => Promise<Result>): Promise<Result> {
    return this.work(() => {
      const turn = Promise.all([this.currentEngine(), this.errands]).then(([engine]) => body(engine));
      this.errands = turn.catch(() => {});
      return turn;
    });
  }

  release(): Promise<void> {
    this.released ??= (async () => {
      for (const stop of [...this.working.values()]) stop();
      await Promise.allSettled(this.working.keys());
      await this.engine?.then(native.free, () => {});
      await native.free(this.model);
    })();
    return this.released;
  }

  private async createEngine(adapters = this.adapters): Promise<Handle<'engine'>> {
    const { options } = this;
    const gpus = options.devices?.filter((name) => name !== 'CPU');
    const onlyCpu = options.devices?.length && !gpus?.length;
    const engine = await native.createEngine(this.model, {
      ...options,
      n_ctx: options.n_ctx ?? USUAL_CONTEXT,
      n_threads: Math.max(options.n_threads ?? 0, 0),
      n_parallel: Math.max(options.n_parallel ?? 0, LEAST_RUNNING),
      embedding: options.embedding || options.pooling_type === 'rank',
      pooling: choose(POOLINGS, options.pooling_type ?? 'default', 'pooling_type'),
      adapters: adapters.map((adapter) => adapter.path),
      adapterScales: Float32Array.from(adapters, (adapter) => adapter.scaled ?? 1),
      n_gpu_layers: onlyCpu ? 0 : Math.max(options.n_gpu_layers ?? 0, -1),
      devices: gpus,
    });
    this.info = native.engineInfo(engine);
    return engine;
  }
}
