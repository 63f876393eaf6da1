// Gathers a reply's events into its raw text and its parts.
import { StringDecoder } from 'string_decoder';

import { ChatDescription, Handle, native, ReplyEvent } from './native';
import { CompletionProbability, LlamaCompletionToken, ReplyParts } from './types';

export interface Reading {
  /** Absent if the reply is all answer. */
  markers?: ChatDescription;
  splitsReasoning: boolean;
  prefill: string;
  stops: string[];
}

export class Transcript {
  text = '';

  private answer = '';
  private reasoning = '';
  private calls: NonNullable<ReplyEvent['calls']> = [];
  private readonly probabilities: CompletionProbability[] = [];
  private untold = 0; // of those
  private readonly decoder = new StringDecoder('utf8');
  private held = '';

  constructor(private readonly model: Handle<'model'>, private readonly reading: Reading) {}

  /** Whether all that follows is content, whatever came before. */
  get goesOnAsContent(): boolean {
    return !this.reading.markers || !this.reading.splitsReasoning || this.answer !== '';
  }

  /** What to tell the caller, if there is anything new. */
  add(event: ReplyEvent): LlamaCompletionToken | undefined {
    this.answer += event.text;
    this.reasoning += event.reasoning;
    this.calls = event.calls ?? this.calls;
    if (event.likelyTokens) this.addProbabilities(event.token, event.likelyTokens, event.logProbabilities!);
    const token = this.reading.markers ? this.spell(event) : event.text;
    if (token === '') return;
    this.text += token;
    const fresh = this.untold > 0 ? this.probabilities.slice(-this.untold) : [];
    this.untold = 0;
    return { token, accumulated_text: this.reading.prefill + this.text, ...this.parts(fresh) };
  }

  parts(probabilities = this.probabilities): ReplyParts {
    const parts: ReplyParts = {};
    const content = this.reading.prefill + this.content();
    if (content) parts.content = content;
    if (this.reading.splitsReasoning && this.reasoning) parts.reasoning_content = this.reasoning;
    if (probabilities.length > 0) parts.completion_probabilities = probabilities;
    if (this.calls.length > 0) {
      parts.tool_calls = this.calls.map(({ id, ...called }) => ({ type: 'function', function: called, ...(id && { id }) }));
    }
    return parts;
  }

  private content(): string {
    const { markers, splitsReasoning } = this.reading;
    if (!markers || splitsReasoning) return this.answer;
    if (this.calls.length === 0) return this.text;
    if (this.reasoning === '') return this.answer;
    return (markers.starts_in_reasoning ? '' : markers.reasoning_open) + this.reasoning + markers.reasoning_close + this.answer;
  }

  // The events' texts have no markers, so the raw text comes from the tokens. What may be a stop string is held back.
  private spell(event: ReplyEvent): string {
    const fresh = event.token >= 0 ? this.decoder.write(Buffer.from(native.piece(this.model, event.token))) : '';
    const all = this.held + fresh + (event.end ? this.decoder.end() : '');
    let shown = all.length;
    for (const stop of event.end ? [event.stopString ?? ''].filter(Boolean) : this.reading.stops) {
      const earliest = event.end ? 0 : Math.max(this.held.length - stop.length + 1, 0);
      for (let at = fresh ? earliest : 0; at < shown; ++at) {
        if (stop.startsWith(all.slice(at, at + stop.length))) shown = at;
      }
    }
    this.held = event.end ? '' : all.slice(shown);
    return all.slice(0, shown);
  }

  private addProbabilities(chosen: number, likely: Int32Array, logs: Float32Array): void {
    const spelling = (token: number): string => Buffer.from(native.piece(this.model, token)).toString();
    const probs = Array.from(likely, (token, place) => ({ tok_str: spelling(token), prob: Math.exp(logs[place]) }));
    this.probabilities.push({ content: spelling(chosen), probs });
    ++this.untold;
  }
}
