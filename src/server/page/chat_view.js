// The open chat and its composer.
import { byId } from "./dom.js";
import { MessageView } from "./message_view.js";
import { writeReply } from "./reply.js";
import { newChat, saveChat } from "./store.js";

const REDRAW_MILLISECONDS = 60;
const NEAR_END_PIXELS = 80;

export class ChatView {
  chat = newChat();
  #draft = /** @type {HTMLTextAreaElement} */ (byId("draft"));
  /** @type {AbortController | null} */
  #writing = null;

  /** @param {() => void} onSaved */
  constructor(onSaved) {
    this.onSaved = onSaved;
    byId("composer").addEventListener("submit", (event) => {
      event.preventDefault();
      this.#send();
    });
    this.#draft.addEventListener("keydown", (event) => {
      // A phone's keyboard has no other way to start a line.
      if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
      event.preventDefault();
      this.#send();
    });
    this.#draft.addEventListener("input", () => this.#fitDraft());
    byId("stop").addEventListener("click", () => this.stop());
    addEventListener("keydown", (event) => {
      if (event.key === "Escape" && !document.querySelector("dialog[open]")) this.stop();
    });
    addEventListener("pagehide", () => this.stop());
  }

  /** @param {import("./store.js").Chat} chat */
  open(chat) {
    this.stop();
    this.chat = chat;
    this.#draw();
    this.#scrollToEnd();
  }

  /** What has been written so far is kept. */
  stop() {
    if (!this.#writing) return;
    this.#writing.abort();
    this.#setWriting(null);
    this.#save();
  }

  /** @param {AbortController | null} writing */
  #setWriting(writing) {
    const hadFocus = document.activeElement === byId(writing ? "send" : "stop");
    this.#writing = writing;
    byId("send").hidden = Boolean(writing);
    byId("stop").hidden = !writing;
    byId("messages").classList.toggle("busy", Boolean(writing));
    if (hadFocus || document.activeElement === document.body) this.focus();
  }

  /** On a phone that would bring up the keyboard. */
  focus() {
    if (!matchMedia("(pointer: coarse)").matches) this.#draft.focus();
  }

  #fitDraft() {
    this.#draft.style.height = "auto";
    this.#draft.style.height = `${this.#draft.scrollHeight}px`;
  }

  #scrollToEnd() {
    byId("scroller").scrollTop = byId("scroller").scrollHeight;
  }

  #save() {
    saveChat(this.chat);
    this.onSaved();
  }

  #draw() {
    const { messages } = this.chat;
    const views = messages.map((message, index) => {
      const edit = (/** @type {string} */ text) => {
        message.content = text;
        if (message.role === "user") return this.#replyAfter(index);
        this.#save();
        if (!this.#writing) this.#draw();
        this.focus();
      };
      const isLastReply = message.role === "assistant" && index === messages.length - 1;
      return new MessageView(message, { edit, regenerate: isLastReply ? () => this.#replyAfter(index - 1) : undefined });
    });
    byId("welcome").hidden = messages.length > 0;
    byId("messages").replaceChildren(...views.map((view) => view.root));
    return views;
  }

  #send() {
    if (this.#writing || !this.#draft.value.trim()) return;
    this.chat.messages.push({ role: "user", content: this.#draft.value });
    this.#draft.value = "";
    this.#fitDraft();
    this.#replyAfter(this.chat.messages.length - 1);
  }

  /** @param {number} last The message to answer. Those after it go. */
  async #replyAfter(last) {
    const history = this.chat.messages.slice(0, last + 1);
    /** @type {import("./store.js").Message} */
    const reply = { role: "assistant", content: "" };
    const writing = new AbortController();
    this.chat.messages = [...history, reply];
    this.#save();
    const view = this.#draw()[last + 1];
    this.#setWriting(writing);
    view.update("Waiting…");
    this.#scrollToEnd();

    /** @type {string | undefined} */
    let activity;
    let timer = 0;
    const redraw = () => {
      const { scrollHeight, scrollTop, clientHeight } = byId("scroller");
      timer = 0;
      view.update(activity);
      if (view.root.isConnected && scrollHeight - scrollTop - clientHeight < NEAR_END_PIXELS) this.#scrollToEnd();
    };
    await writeReply(reply, history, writing.signal, (now) => {
      activity = now;
      timer ||= setTimeout(redraw, REDRAW_MILLISECONDS);
    });
    clearTimeout(timer);
    activity = undefined;
    redraw();
    byId("announcer").textContent = reply.failure ?? reply.content;
    if (this.#writing === writing) this.stop();
  }
}
