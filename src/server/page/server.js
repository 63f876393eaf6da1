// Requests to the server that the page came from.
import { loadSettings } from "./store.js";

/**
 * @typedef {object} Chunk
 * @property {{delta: {content?: string, reasoning_content?: string}, finish_reason: string | null}[]} choices
 * @property {import("./store.js").Timings} [timings]
 * @property {import("./store.js").Miss} [cache]
 * @property {{total: number, processed: number}} [prompt_progress]
 */

/**
 * Throws an error whose message is for the user.
 * @param {string} route
 * @param {RequestInit} options
 */
async function request(route, options = {}) {
  const { key } = loadSettings();
  const headers = { "Content-Type": "application/json", ...(key ? { Authorization: `Bearer ${key}` } : {}) };
  const answer = await fetch(route, { ...options, headers }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (answer.ok) return answer;
  if (answer.status === 401) throw new Error("This server needs an API key. Enter it under Settings.");
  const body = await answer.json().catch(() => null);
  throw new Error(body?.error?.message ?? `The server answered with status ${answer.status}.`);
}

/** @param {string} route */
export async function get(route) {
  return (await request(route)).json();
}

/**
 * @param {object} body
 * @param {AbortSignal} signal
 * @returns {AsyncGenerator<Chunk>}
 */
export async function* streamChat(body, signal) {
  const whole = { ...body, stream: true, timings_per_token: true, return_progress: true };
  const answer = await request("v1/chat/completions", { method: "POST", body: JSON.stringify(whole), signal });
  const reader = /** @type {ReadableStream} */ (answer.body).pipeThrough(new TextDecoderStream()).getReader();
  for (let held = ""; ; ) {
    const { value } = await reader.read().catch(() => ({ value: undefined }));
    if (value === undefined) throw new Error("The connection ended before the reply did.");
    const lines = (held + value).split("\n");
    held = lines.pop() ?? "";
    for (const line of lines.filter((one) => one.startsWith("data: "))) {
      if (line === "data: [DONE]") return;
      const chunk = JSON.parse(line.slice("data: ".length));
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk;
    }
  }
}
