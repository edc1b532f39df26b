// Drawing and parsing that several games share. Lengths are in cells.

import { createSvg, range } from "../dom.js";

export const GRID_COLOUR = "#4a3715";

export const createText = (x, y, fontSize, fill, content) =>
  createSvg("text", { x, y, "font-size": fontSize, fill }, content);

export const createRoundedRect = (x, y, width, height, fill) =>
  createSvg("rect", { x, y, width, height, fill, rx: 0.08 });

export const createStone = (fill, r = 0.47) => createSvg("circle", { r, fill, stroke: "#0006", "stroke-width": 0.02 });

export function createGrid(left, top, lineCount) {
  const length = lineCount - 1;
  const d = range(lineCount)
    .map((index) => `M${left} ${top + index}h${length}M${left + index} ${top}v${length}`)
    .join("");
  return createSvg("path", { d, stroke: GRID_COLOUR, "stroke-width": 0.025, "stroke-linecap": "square" });
}

// Return the ranks of a FEN or SFEN piece placement, with "" for an empty square.
export const parseRanks = (placement) =>
  placement.split("/").map((rank) =>
    rank.match(/\+?./g).flatMap((token) => (+token ? Array(+token).fill("") : token)));

export const isFirstPlayerPiece = (piece) => piece !== piece.toLowerCase();
