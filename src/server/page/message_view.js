// One message, with its figures and its buttons.
import { button, copyButton, element, grouped } from "./dom.js";
import { showMarkdown } from "./markdown.js";

/** @typedef {import("./store.js").Message} Message */

/** @param {Message} message */
function figures({ timings, miss }) {
  if (!timings) return [];
  const reused = element("span");
  reused.style.width = `${(100 * timings.cache_n) / (timings.cache_n + timings.prompt_n || 1)}%`;
  const speed = timings.predicted_per_second ? ` at ${timings.predicted_per_second.toFixed(1)}/s` : "";
  const texts = [
    `${grouped(timings.cache_n)} reused, ${grouped(timings.prompt_n)} computed`,
    `${grouped(timings.predicted_n)} tokens${speed}`,
    ...(miss ? [miss] : []),
  ];
  return [element("span", { class: "share" }, reused), ...texts.map((text) => element("span", {}, text))];
}

export class MessageView {
  #stats = element("span", { class: "stats" });
  #body = element("div", { class: "body", dir: "auto" });
  #reasoning = element("div", { dir: "auto" });
  #label = element("summary");
  #fold = element("details", {}, this.#label, this.#reasoning);
  #failure = element("p", { class: "failure" });

  /**
   * @param {Message} message
   * @param {{edit(text: string): void, regenerate?: () => void}} actions
   */
  constructor(message, actions) {
    this.message = message;
    const edit = button("Edit", () => this.#edit(actions.edit, edit));
    const footer = element("footer", {}, this.#stats, copyButton(() => message.content), edit);
    if (actions.regenerate) footer.append(button("Regenerate", actions.regenerate));
    const speaker = element("h2", { class: "unseen" }, message.role === "user" ? "You" : "The model");
    this.root = element("li", { class: `message ${message.role}` }, speaker, this.#fold, this.#body, this.#failure, footer);
    this.update();
  }

  /** @param {string} [activity] What the server is doing, until the reply ends. */
  update(activity) {
    const { role, content, reasoning, failure, ending } = this.message;
    if (role === "user") this.#body.textContent = content;
    else showMarkdown(this.#body, content);
    this.#fold.hidden = !reasoning;
    this.#label.textContent = activity && !content ? "Reasoning…" : "Reasoning";
    this.#reasoning.textContent = reasoning ?? "";
    this.#failure.hidden = !failure;
    this.#failure.textContent = failure ?? "";
    const end = ending === "length" ? "Cut at the token limit" : ending || failure || role === "user" ? "" : "Stopped";
    const note = activity ?? end;
    this.#stats.replaceChildren(...figures(this.message), ...(note ? [element("span", {}, note)] : []));
  }

  /**
   * @param {(text: string) => void} save
   * @param {HTMLElement} opener
   */
  #edit(save, opener) {
    const shown = [...this.root.children];
    const close = () => {
      this.root.replaceChildren(...shown);
      opener.focus();
    };
    const isUsers = this.message.role === "user";
    const field = element("textarea", { "aria-label": "Edit the message", required: "" }, this.message.content);
    const buttons = element(
      "div",
      { class: "buttons" },
      element("span", {}, isUsers ? "The messages after this one will be replaced." : ""),
      button("Cancel", close),
      element("button", { class: "primary" }, isUsers ? "Send" : "Save"),
    );
    const form = element("form", {}, field, buttons);
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      save(field.value);
    });
    field.addEventListener("keydown", (event) => {
      if (event.key === "Escape") close();
      if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
    });
    this.root.replaceChildren(form);
    field.focus();
    field.setSelectionRange(field.value.length, field.value.length);
  }
}
