import { createSvg, range } from "../dom.js";
import { createRoundedRect, createText } from "./shapes.js";

const COLOURS = ["#e0463c", "#f2c431"];
const DISC_FILLS = { X: COLOURS[0], O: COLOURS[1], ".": "var(--page)" };
const DISC_NAMES = { X: "red", O: "yellow" };
const OFFSET = 0.6; // of the first disc's centre

// A cell is a whole column, centred on its lowest empty row.
function createColumnCell(board, x) {
  const discs = board.map((row) => DISC_NAMES[row[x]]).filter(Boolean).reverse();
  const y = board.length - 1 - discs.length + OFFSET;
  const label = `Column ${x + 1}, ${discs.length ? `from the bottom: ${discs.join(", ")}` : "empty"}`;
  const hitArea = { x: x + 0.1, y: 0, width: 1, height: 6.45 };
  return { name: `${x + 1}`, x: x + OFFSET, y, label, lastMoveY: y + 1, hitArea };
}

const createWinningRing = ([row, column]) => createSvg("circle", {
  class: "winning", cx: column + OFFSET, cy: row + OFFSET, r: 0.3, fill: "none", stroke: "#1a1a1a", "stroke-width": 0.1,
});

export const connect4 = {
  sideNames: ["Red", "Yellow"],
  colours: COLOURS,
  importHint: "Columns, such as 4453",
  moveHint: "Type a column, 1 to 7",
  canFlip: false,
  namesMovesByCell: true,
  winVerb: "wins",
  getMoveCells: (move) => [null, move],

  drawPosition({ state: { board }, winning_line }) {
    const background = [
      createRoundedRect(0, 0, 7.2, 6.45, "#2a62ad"),
      board.map((row, y) => [...row].map((disc, x) =>
        createSvg("circle", { cx: x + OFFSET, cy: y + OFFSET, r: 0.41, fill: DISC_FILLS[disc] }))),
      winning_line.map(createWinningRing),
      range(7).map((x) => createText(x + OFFSET, 6.22, 0.22, "#e6eefa", x + 1)),
    ];
    return { size: [7.2, 6.45], background, cells: range(7).map((x) => createColumnCell(board, x)) };
  },
};
