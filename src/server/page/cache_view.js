// The memory limit, the disk, and the khipu, kept up to date while they are shown.
import { byId, element, grouped, showNotice } from "./dom.js";
import { drawKhipu } from "./khipu.js";
import { get } from "./server.js";

/**
 * @typedef {object} Cache
 * @property {{limit: number, weights: number, working: number, cache: number, mapped_weights: number}} memory
 * @property {{limit: number, used: number}} disk
 * @property {boolean} resumes_anywhere
 * @property {boolean} complete
 * @property {import("./khipu.js").Cord[]} cords
 */

const POLL_MILLISECONDS = 1500;

/** @param {number} bytes */
function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(bytes || 1) / 10));
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/**
 * @param {string} title
 * @param {number} limit
 * @param {[string, string, number][]} parts A class, a name and bytes.
 */
function gauge(title, limit, parts) {
  const used = parts.reduce((sum, part) => sum + part[2], 0);
  const words = `${size(used)} of ${size(limit)}`;
  const range = { "aria-valuemin": 0, "aria-valuemax": limit, "aria-valuenow": used, "aria-valuetext": words };
  const bar = element("div", { class: "bar", role: "meter", "aria-label": title, ...range });
  const legend = element("ul", { class: "legend" });
  for (const [kind, name, bytes] of parts.filter((part) => part[2] > 0)) {
    bar.appendChild(element("span", { class: kind })).style.width = `max(2px, ${(100 * bytes) / limit}%)`;
    legend.append(element("li", { class: kind }, `${name} ${size(bytes)}`));
  }
  const heading = element("div", { class: "heading" }, element("h2", {}, title), element("span", {}, words));
  return element("div", { class: "gauge" }, heading, bar, legend);
}

/** @param {Cache} cache */
function summary({ cords, complete, resumes_anywhere }) {
  if (cords.length === 0) return "Nothing yet. Send a message, and its cord will hang here.";
  const tokens = cords.reduce((sum, cord) => sum + cord.end - cord.start, 0);
  const knots = resumes_anywhere
    ? "Knots are where prompts and replies end; this model can resume anywhere."
    : "Knots are where this model can resume.";
  const count = complete ? `${grouped(tokens)} tokens.` : `The latest ${grouped(tokens)} tokens.`;
  return `${count} Texts share a cord for as long as they are the same. ${knots}`;
}

/** @param {Cache} cache */
function drawGauges({ memory, disk }) {
  const inMemory = gauge("Memory limit", memory.limit, [
    ["weights", "Weights", memory.weights],
    ["working", "Working space", memory.working],
    ["ram", "Cache", memory.cache],
  ]);
  const onDisk = disk.limit > 0 ? [gauge("Disk", disk.limit, [["disk", "All models", disk.used]])] : [];
  byId("gauges").replaceChildren(inMemory, ...onDisk);
}

export class CacheView {
  #drawn = "";
  #isAsking = false;

  constructor() {
    for (const type of ["focusin", "pointerover"]) {
      byId("khipu").addEventListener(type, ({ target }) => {
        const cord = /** @type {Element} */ (target).closest(".cord");
        if (cord) byId("detail").textContent = cord.getAttribute("aria-label");
      });
    }
    setInterval(() => this.refresh(), POLL_MILLISECONDS);
  }

  async refresh() {
    if (byId("cache").hidden || document.hidden || this.#isAsking) return;
    this.#isAsking = true;
    try {
      this.#draw(await get("cache"));
      showNotice("");
    } catch (error) {
      showNotice(/** @type {Error} */ (error).message);
    }
    this.#isAsking = false;
  }

  /** @param {Cache} cache */
  #draw(cache) {
    drawGauges(cache);
    byId("summary").textContent = summary(cache);
    // Drawing it again would take the focus from a cord.
    const room = byId("khipu").clientWidth;
    const wanted = JSON.stringify([cache.cords, room]);
    if (wanted === this.#drawn) return;
    this.#drawn = wanted;
    byId("khipu").replaceChildren(drawKhipu(cache.cords, room));
    byId("detail").textContent = "";
  }
}
