// The icons, each one stroked path on a grid of 16.

const SVG = "http://www.w3.org/2000/svg";
const RING = "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2";

const PATHS = {
  attach: "M12.5 7.5l-5 5a2.8 2.8 0 0 1-4-4l5.3-5.3a1.9 1.9 0 0 1 2.7 2.7L6.3 11a.9.9 0 0 1-1.3-1.3L9.5 5.2",
  folder: "M2 3.5h4.5L8 5h6v7.5H2z",
  alert: "M8 2.5l6 11H2zM8 7v3M8 11.8v.1",
  check: "M3 8.5l3.2 3.2L13 4.8",
  chevron: "M6 4l4 4-4 4",
  cross: "M4 4l8 8M12 4l-8 8",
  done: `${RING}M5.5 8.2l1.8 1.8 3.2-3.6`,
  down: "M8 3v10M4 9l4 4 4-4",
  edit: "M10.5 3l2.5 2.5L5.5 13H3v-2.5zM9 4.5L11.5 7",
  file: "M4 2h5l3 3v9H4zM9 2v3h3",
  half: `${RING}M8 5v3l2 1.5`,
  keyboard: "M1.5 4h13v8h-13zM4.5 7h.1M8 7h.1M11.5 7h.1M5 9.6h6",
  leave: "M6.5 2.5H3v11h3.5M7 8h7M11.5 5.5L14 8l-2.5 2.5",
  ring: RING,
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9M10.4 10.4L14 14",
  terminal: "M3 4.5L6.5 8 3 11.5M8.5 12H13",
  thought: "M2.5 3h11v7.5H7L4.5 13v-2.5h-2z",
  tool: "M8 2l5.2 3v6L8 14l-5.2-3V5zM8 8v6M8 8l5.2-3M8 8L2.8 5",
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  const [svg, path] = [document.createElementNS(SVG, "svg"), document.createElementNS(SVG, "path")];
  svg.setAttribute("class", `icon icon-${name}`);
  svg.setAttribute("viewBox", "0 0 16 16");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", PATHS[name]);
  svg.append(path);
  return svg;
}
