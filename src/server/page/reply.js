// Asks for the next message of a chat, and fills it in as it comes.
import { streamChat } from "./server.js";
import { loadSettings } from "./store.js";

/** @typedef {import("./store.js").Message} Message */

/** @param {Message[]} history */
function requestFor(history) {
  const { system, temperature, maxTokens, reasoning } = loadSettings();
  const messages = history.map((one) => ({ role: one.role, content: one.content, reasoning_content: one.reasoning }));
  return {
    messages: [...(system ? [{ role: "system", content: system }] : []), ...messages],
    temperature: temperature ? Number(temperature) : undefined,
    max_tokens: maxTokens ? Number(maxTokens) : undefined,
    chat_template_kwargs: reasoning ? { enable_thinking: reasoning === "on" } : undefined,
  };
}

/**
 * @param {import("./store.js").Miss} cache
 * @param {number} unseen Messages that were sent before those on the page.
 */
function missInWords({ miss, message }, unseen) {
  if (miss === "new") return "Miss: a new conversation";
  if (miss === "evicted") return "Miss: it had been evicted";
  if (miss === "gap") return "Miss: no resume point was near";
  if (miss !== "changed") return undefined;
  if (message === null) return "Miss: the prompt changed";
  return message < unseen ? "Miss: the system prompt changed" : `Miss: message ${message - unseen + 1} changed`;
}

/**
 * Never throws: a failure becomes part of the message.
 * @param {Message} reply
 * @param {Message[]} history
 * @param {AbortSignal} signal
 * @param {(activity: string) => void} onChange
 */
export async function writeReply(reply, history, signal, onChange) {
  const request = requestFor(history);
  try {
    for await (const { choices, timings, cache, prompt_progress: progress } of streamChat(request, signal)) {
      const { delta, finish_reason } = choices[0];
      reply.content += delta.content ?? "";
      if (delta.reasoning_content) reply.reasoning = (reply.reasoning ?? "") + delta.reasoning_content;
      if (timings?.predicted_n) reply.timings = timings;
      if (cache) reply.miss = missInWords(cache, request.messages.length - history.length);
      reply.ending = finish_reason ?? undefined;
      const reading = progress && `Reading the prompt: ${Math.floor((100 * progress.processed) / progress.total)}%`;
      onChange(reply.timings ? "Writing…" : reading ?? "Waiting…");
    }
  } catch (error) {
    if (!signal.aborted) reply.failure = /** @type {Error} */ (error).message;
  }
}
