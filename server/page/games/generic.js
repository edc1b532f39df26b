// Any other board game, from the `grid` of its view. A view with `text` has no grid.

import { createSvg } from "../dom.js";
import { createRoundedRect, createStone, createText } from "./shapes.js";

const COLOURS = ["#2b2a28", "#f4f2ee"];
const SIDE_NAMES = ["Player 1", "Player 2"];
const SIDE_INDICES = { X: 0, O: 1 };

const formatCellName = ([row, column]) => `Row ${row + 1}, column ${column + 1}`;

function createCell(symbol, row, column) {
  const name = formatCellName([row, column]);
  const cell = { name, x: column + 0.5, y: row + 0.5, label: name };
  if (!symbol) return cell;
  const side = SIDE_INDICES[symbol];
  if (side === undefined) {
    return { ...cell, label: `${name}, ${symbol}`, piece: createText(0, 0, 0.4, COLOURS[0], symbol) };
  }
  const piece = [createStone(COLOURS[side], 0.38), createText(0, 0, 0.3, COLOURS[1 - side], side + 1)];
  return { ...cell, label: `${name}, ${SIDE_NAMES[side]}`, piece };
}

export const generic = {
  sideNames: SIDE_NAMES,
  colours: COLOURS,
  importHint: "Moves, one on each line or with spaces between them",
  moveHint: "Type a move",
  canFlip: false,
  listsLegalMoves: true,
  winVerb: "wins",
  getMoveCells: (move, view) => [null, ...(view?.grid?.moves[move] ?? []).map(formatCellName)],

  drawPosition({ grid }) {
    if (!grid) return { size: [1, 1], background: [], cells: [] };
    const size = [grid.rows[0].length, grid.rows.length];
    const cells = grid.rows.flatMap((symbols, row) => symbols.map((symbol, column) => createCell(symbol, row, column)));
    const squares = cells.map(({ x, y }) =>
      createSvg("rect", { x: x - 0.485, y: y - 0.485, width: 0.97, height: 0.97, rx: 0.05, fill: "#d9c7a3" }));
    return { size, background: [createRoundedRect(0, 0, ...size, "#8c7650"), squares], cells };
  },
};
