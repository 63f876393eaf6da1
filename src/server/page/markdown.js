// A model's Markdown as elements. HTML in it stays text, and an image becomes a link, so a reply loads nothing.
import { copyButton, element } from "./dom.js";

const LONGEST_HIGHLIGHTED = 20_000; // characters; a reply is drawn again as it grows

const parser = markdownit({ html: false, breaks: true, highlight }).disable("image");
parser.validateLink = (/** @type {string} */ address) => /^(https?|mailto):/i.test(address);
// The page's policy allows no style attributes.
parser.core.ruler.push("alignment", ({ tokens }) => {
  for (const token of tokens) {
    const style = token.attrGet("style");
    if (style) token.attrs = [["class", style.replace("text-align:", "")]];
  }
});

/**
 * @param {string} code
 * @param {string} language
 */
function highlight(code, language) {
  const isWanted = code.length <= LONGEST_HIGHLIGHTED && hljs.getLanguage(language)?.contains;
  return isWanted ? hljs.highlight(language, code, true).value : "";
}

/** @param {string} text */
function blocksOf(text) {
  const holder = element("div");
  holder.innerHTML = parser.render(text);
  for (const link of holder.querySelectorAll("a")) Object.assign(link, { target: "_blank", rel: "noreferrer" });
  for (const code of holder.querySelectorAll("pre")) {
    const language = code.firstElementChild?.className.replace("language-", "") ?? "";
    const copy = copyButton(() => code.textContent ?? "");
    const frame = element("div", { class: "code" }, element("div", {}, element("span", {}, language), copy));
    code.replaceWith(frame);
    frame.append(code);
  }
  return [...holder.children];
}

/**
 * Blocks that have not changed stay, so that they can be selected while the rest is still coming.
 * @param {HTMLElement} holder
 * @param {string} text
 */
export function showMarkdown(holder, text) {
  const blocks = blocksOf(text);
  const shown = [...holder.children];
  let same = 0;
  while (same < blocks.length && blocks[same].isEqualNode(shown[same] ?? null)) ++same;
  for (const old of shown.slice(same)) old.remove();
  holder.append(...blocks.slice(same));
}
