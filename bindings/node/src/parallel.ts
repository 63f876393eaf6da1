// `context.parallel`: a queue of requests, of which the engine runs several together.
import { Backend } from './backend';
import { Completion } from './completion';
import { native } from './native';
import * as types from './types';

type Config = { n_parallel?: number; n_batch?: number };
type Queued<Result> = { requestId: number; promise: Promise<Result> };

interface Request {
  id: number;
  type: types.ParallelRequestStatus['type'];
  completion?: Completion;
  isRunning: boolean;
  start(): void;
  cancel(): void;
}

function statusOf({ id, type, completion, isRunning }: Request): types.ParallelRequestStatus {
  const { prompt = 0, generated = 0, promptSeconds = 0, generationSeconds = 0 } = completion?.counts ?? {};
  return {
    request_id: id,
    type,
    state: !isRunning ? 'queued' : generated > 0 ? 'generating' : 'processing_prompt',
    prompt_length: prompt,
    tokens_generated: generated,
    prompt_ms: 1000 * promptSeconds,
    generation_ms: 1000 * generationSeconds,
    tokens_per_second: generationSeconds > 0 ? (generated - 1) / generationSeconds : 0,
  };
}

export class LlamaParallelAPI {
  private slots = 0;
  private running = 0;
  private lastId = 0;
  private readonly requests = new Set<Request>();
  private readonly waiting = new Set<Request>();
  private readonly subscribers = new Set<{ tell: (status: types.ParallelStatus) => void }>();

  /** @internal */
  constructor(private readonly backend: Backend) {}

  async enable({ n_parallel: slots = 2 }: Config = {}): Promise<boolean> {
    this.backend.check();
    // Nothing is awaited, since programs may not await this.
    const most = this.backend.info?.maxRunning;
    if (most === undefined) throw new Error('the model was loaded with `vocab_only`');
    if (!Number.isInteger(slots) || slots < 1 || slots > most) {
      throw new RangeError(`\`n_parallel\` must be from 1 to ${most}, not ${slots}. \`loadModel\` can raise that limit`);
    }
    this.slots = slots;
    this.advance();
    return true;
  }

  configure(config: Config): Promise<boolean> {
    return this.enable(config);
  }

  /** Cancels all requests. */
  disable(): void {
    this.slots = 0;
    this.subscribers.clear();
    for (const request of this.requests) request.cancel();
  }

  isEnabled(): boolean {
    return this.slots > 0;
  }

  async completion(
    options: types.LlamaParallelCompletionOptions,
    onToken?: (requestId: number, token: types.LlamaCompletionToken) => void,
  ): Promise<Queued<types.LlamaParallelCompletionResult> & { stop: () => void }> {
    this.check();
    const requestId = this.lastId + 1;
    let hasBegun = false;
    const completion = new Completion(this.backend, options, (token) => {
      if (!hasBegun) this.tell();
      hasBegun = true;
      onToken?.(requestId, token);
    });
    return this.queue('completion', () => this.complete(requestId, completion, options), completion);
  }

  async embedding(text: string, options?: { embd_normalize?: number }): Promise<Queued<{ embedding: number[] }>> {
    return this.queue('embedding', async () => ({
      embedding: Array.from(await this.backend.embed(text, options?.embd_normalize)),
    }));
  }

  async rerank(query: string, documents: string[], _options?: types.RerankParams): Promise<Queued<types.RerankResult[]>> {
    return this.queue('rerank', () => this.backend.rerank(query, documents));
  }

  getStatus(): types.ParallelStatus {
    this.check();
    const requests = Array.from(this.requests, statusOf);
    return { n_parallel: this.slots, active_slots: this.running, queued_requests: this.waiting.size, requests };
  }

  subscribeToStatus(tell: (status: types.ParallelStatus) => void): { remove: () => void } {
    this.check();
    const subscriber = { tell };
    this.subscribers.add(subscriber);
    return { remove: () => void this.subscribers.delete(subscriber) };
  }

  private check(): void {
    this.backend.check();
    if (!this.isEnabled()) throw new Error('Parallel mode is not enabled. Call enable() first.');
  }

  private async complete(
    requestId: number,
    completion: Completion,
    options: types.LlamaParallelCompletionOptions,
  ): Promise<types.LlamaParallelCompletionResult> {
    const { backend } = this;
    const { load_state_path: from, save_prompt_state_path: promptPath, save_state_path: wholePath } = options;
    const save = (path: string, tokens: () => Promise<Int32Array>): Promise<void> =>
      backend.errand(async (engine) => native.save(engine, backend.owner, path, await tokens()));
    if (from) await backend.errand((engine) => native.restore(engine, backend.owner, from));
    const { stopped_words, stopped_limited, timings, ...result } = await completion.run();
    const isRead = !result.interrupted && completion.counts.prompt > 0;
    if (promptPath && isRead) await save(promptPath, () => completion.promptTokens());
    if (wholePath && isRead) await save(wholePath, () => completion.readTokens());
    return {
      ...result,
      requestId,
      stopped_word: stopped_words,
      stopped_limit: stopped_limited,
      timings: { ...timings, cache_n: completion.counts.reused },
    };
  }

  private queue<Result>(type: Request['type'], run: () => Promise<Result>, completion?: Completion): Queued<Result> & { stop: () => void } {
    this.check();
    let request!: Request;
    const promise = new Promise<Result>((resolve, reject) => {
      const start = (): void => void run().finally(() => this.remove(request)).then(resolve, reject);
      const cancel = (): void => {
        reject(new Error('Request cancelled'));
        completion?.stop();
        this.remove(request);
      };
      request = { id: ++this.lastId, type, completion, isRunning: false, start, cancel };
    });
    promise.catch(() => {}); // a caller may never look at it
    this.requests.add(request);
    this.waiting.add(request);
    this.advance();
    return { requestId: request.id, promise, stop: request.cancel };
  }

  private remove(request: Request): void {
    if (!this.requests.delete(request)) return;
    if (!this.waiting.delete(request)) --this.running;
    this.advance();
  }

  private advance(): void {
    for (const request of this.waiting) {
      if (this.running >= this.slots) break;
      this.waiting.delete(request);
      ++this.running;
      request.isRunning = true;
      request.start();
    }
    this.tell();
  }

  private tell(): void {
    if (this.subscribers.size === 0) return;
    const status = this.getStatus();
    // Later, so that one that throws or queues a request finds the queue in order.
    for (const subscriber of this.subscribers) {
      queueMicrotask(() => this.subscribers.has(subscriber) && subscriber.tell(status));
    }
  }
}
