// Draws cached texts as a khipu: a cord for each run of shared tokens, and a knot for each resume point.
import { grouped, shape } from "./dom.js";

/**
 * @typedef {"device" | "ram" | "disk"} Place
 * @typedef {object} Cord
 * @property {number | null} parent
 * @property {number} start
 * @property {number} end
 * @property {Place} place
 * @property {boolean} on_disk
 * @property {boolean} in_use
 * @property {{at: number, place: Place}[]} knots
 * @typedef {{x: number, fromX: number, top: number, bottom: number, texts: number, branches: number}} Spot
 */

// Pixels.
const TOP = 30, MARGIN = 24, BEND = 26, KNOT_GAP = 11, HEIGHT = 330, NARROWEST = 34, WIDEST = 84;

/**
 * Each text's end gets a column, and a shared cord hangs in the middle of its own. A cord's length is the root of its
 * tokens, or one long prompt would leave no room for the turns after it.
 * @param {Cord[]} cords Each comes straight after its parent's earlier descendants.
 * @param {number} width
 */
function layOut(cords, width) {
  /** @type {Spot[]} */
  const spots = cords.map(() => ({ x: 0, fromX: 0, top: TOP, bottom: 0, texts: 0, branches: 0 }));
  const depths = cords.map(() => 0);
  cords.forEach(({ parent, start, end }, index) => {
    depths[index] = (parent === null ? 0 : depths[parent]) + Math.sqrt(end - start);
    if (parent !== null) spots[parent].branches += 1;
  });
  for (let index = cords.length - 1; index >= 0; --index) {
    const { parent } = cords[index];
    spots[index].texts ||= 1;
    if (parent !== null) spots[parent].texts += spots[index].texts;
  }
  const columns = spots.filter((spot) => spot.branches === 0).length;
  const pitch = Math.max(NARROWEST, Math.min(WIDEST, (width - 2 * MARGIN) / Math.max(columns, 1)));
  const left = Math.max(MARGIN, (width - columns * pitch) / 2);
  const scale = Math.min(16, (HEIGHT - 3 * BEND) / Math.max(...depths));
  let column = 0;
  cords.forEach(({ parent, start, end }, index) => {
    const spot = spots[index];
    spot.x = left + pitch * (column + spot.texts / 2);
    spot.fromX = parent === null ? spot.x : spots[parent].x;
    spot.top = parent === null ? TOP : spots[parent].bottom;
    const bend = parent === null || spots[parent].branches > 1 ? BEND : 0;
    spot.bottom = spot.top + bend + Math.max(6, scale * Math.sqrt(end - start));
    if (spot.branches === 0) column += 1;
  });
  return { spots, width: 2 * left + columns * pitch, height: Math.max(TOP, ...spots.map((spot) => spot.bottom)) + 48 };
}

/**
 * @param {string} d
 * @param {number} thickness
 */
function thread(d, thickness) {
  return ["thread", "twist"].map((name) => shape("path", { class: name, d, "stroke-width": thickness }));
}

/**
 * @param {Cord} cord
 * @param {Spot} spot
 */
function knotsOf(cord, { x, fromX, top, bottom }) {
  const first = x === fromX ? top : top + BEND;
  let below = Infinity;
  // From the end, leaving out those that would be drawn over another.
  return [...cord.knots].reverse().flatMap((knot) => {
    const y = first + ((bottom - first) * (knot.at - cord.start)) / (cord.end - cord.start);
    if (below - y < KNOT_GAP) return [];
    below = y;
    const turns = shape("path", { d: "M-5 -1q5 2 10 -2M-5 3q5 2 10 -2" });
    const transform = `translate(${x} ${y})`;
    return shape("g", { class: `knot ${knot.place}`, transform }, shape("ellipse", { rx: 7.5, ry: 6.5 }), turns);
  });
}

/**
 * @param {Cord} cord
 * @param {number} texts
 */
function inWords({ start, end, place, on_disk, in_use, knots }, texts) {
  const kept = place === "disk" ? "only on disk" : place === "ram" ? "in RAM" : "on the device";
  return [
    `Tokens ${grouped(start + 1)} to ${grouped(end)}`,
    on_disk && place !== "disk" ? `${kept} and on disk` : kept,
    ...(texts > 1 ? [`shared by ${grouped(texts)} texts`] : []),
    ...(knots.length ? [knots.length === 1 ? "1 knot" : `${grouped(knots.length)} knots`] : []),
    ...(in_use ? ["in use"] : []),
  ].join(", ");
}

/**
 * @param {Cord[]} cords
 * @param {number} room The width that it should fill, in pixels. It may need more.
 */
export function drawKhipu(cords, room) {
  const { spots, width, height } = layOut(cords, room);
  const drawn = cords.map((cord, index) => {
    const { x, fromX, top, bottom, texts, branches } = spots[index];
    const bend = x === fromX ? "" : `C${fromX} ${top + BEND * 0.8} ${x} ${top + BEND * 0.2} ${x} ${top + BEND}`;
    const d = `M${fromX} ${top}${bend}V${bottom}`;
    const words = inWords(cord, texts);
    return shape(
      "g",
      { class: `cord ${cord.place}${cord.in_use ? " in-use" : ""}`, tabindex: 0, role: "img", "aria-label": words },
      shape("title", {}, words),
      shape("path", { class: "reach", d }),
      ...thread(d, 3.5 + Math.min(4, Math.log2(texts) * 1.3)),
      ...(branches === 0 ? [shape("text", { x, y: bottom + 24 }, grouped(cord.end))] : []),
    );
  });
  const main = shape("g", { class: "main-cord" }, ...thread(`M${MARGIN / 2} ${TOP}H${width - MARGIN / 2}`, 9));
  const knots = cords.flatMap((cord, index) => knotsOf(cord, spots[index]));
  return shape("svg", { width, height, role: "group", "aria-label": "Cached texts" }, ...drawn, main, ...knots);
}
