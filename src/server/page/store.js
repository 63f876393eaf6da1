// Chats and settings, in the browser's storage. Each chat has its own item, so two tabs do not undo each other's work.
import { showNotice } from "./dom.js";

/**
 * @typedef {{cache_n: number, prompt_n: number, predicted_n: number, predicted_per_second: number}} Timings
 * @typedef {{miss: "new" | "changed" | "evicted" | "gap" | null, message: number | null}} Miss
 * @typedef {object} Message
 * @property {"user" | "assistant"} role
 * @property {string} content
 * @property {string} [reasoning]
 * @property {Timings} [timings]
 * @property {string} [miss] In words.
 * @property {string} [ending] The server's finish_reason. A reply that was stopped has none.
 * @property {string} [failure]
 * @typedef {{id: string, changed: number, messages: Message[]}} Chat
 */

const CHAT_PREFIX = "khipu.chat.";
const SETTINGS = "khipu.settings";
const DEFAULTS = { system: "", temperature: "", maxTokens: "", reasoning: "", theme: "", key: "" };

/** @param {string} name */
function read(name) {
  try {
    return JSON.parse(localStorage.getItem(name) ?? "null");
  } catch {
    return null;
  }
}

/**
 * @param {string} name
 * @param {object} value
 */
function write(name, value) {
  try {
    localStorage.setItem(name, JSON.stringify(value));
  } catch {
    showNotice("This could not be saved: the browser's storage is full. Delete some chats to make room.");
  }
}

/** @returns {typeof DEFAULTS} */
export function loadSettings() {
  return { ...DEFAULTS, ...read(SETTINGS) };
}

/** @param {object} settings */
export function saveSettings(settings) {
  write(SETTINGS, settings);
}

/** @returns {Chat} */
export function newChat() {
  return { id: Date.now().toString(36) + Math.random().toString(36).slice(2, 6), changed: 0, messages: [] };
}

/**
 * @param {string} id
 * @returns {Chat | null}
 */
export function loadChat(id) {
  const chat = read(CHAT_PREFIX + id);
  return chat?.messages?.length ? chat : null;
}

/** The latest first. */
export function allChats() {
  const names = Object.keys(localStorage).filter((name) => name.startsWith(CHAT_PREFIX));
  const chats = names.flatMap((name) => loadChat(name.slice(CHAT_PREFIX.length)) ?? []);
  return chats.sort((one, other) => other.changed - one.changed);
}

/** @param {Chat} chat */
export function saveChat(chat) {
  chat.changed = Date.now();
  write(CHAT_PREFIX + chat.id, chat);
}

/** @param {Chat} chat */
export function deleteChat(chat) {
  localStorage.removeItem(CHAT_PREFIX + chat.id);
}
