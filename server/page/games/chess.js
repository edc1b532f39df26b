import { createHtml, createSvg } from "../dom.js";
import { createText, isFirstPlayerPiece, parseRanks } from "./shapes.js";

const PIECE_NAMES = { p: "pawn", n: "knight", b: "bishop", r: "rook", q: "queen", k: "king" };
const CASTLING_ROOK_FILES = { g: "h", c: "a" }; // by the king's target

const getColourName = (isWhite) => (isWhite ? "white" : "black");

const getImageUrl = (isWhite, symbol) => `page/${getColourName(isWhite)}-${symbol}.svg`;

function createCell(name, x, y, piece, view) {
  if (!piece) return { name, x, y, label: name };
  const isWhite = isFirstPlayerPiece(piece);
  const symbol = piece.toLowerCase();
  return {
    name,
    x,
    y,
    label: `${name}, ${getColourName(isWhite)} ${PIECE_NAMES[symbol]}`,
    piece: createSvg("image", { href: getImageUrl(isWhite, symbol), x: -0.5, y: -0.5, width: 1, height: 1 }),
    isMovable: isWhite === view.first_player,
  };
}

export const chess = {
  sideNames: ["White", "Black"],
  colours: ["#f4f2ee", "#403d39"],
  importHint: "FEN, PGN or moves",
  moveHint: "Type a move, such as Nf3",

  getMoveCells(move, view) {
    const cells = [move.slice(0, 2), move.slice(2, 4)];
    return view?.legal[move].startsWith("O-O") ? [...cells, CASTLING_ROOK_FILES[move[2]] + move[3]] : cells;
  },

  describeChoice: (move, view) => ({
    label: `Promote to ${PIECE_NAMES[move[4]]}`,
    icon: createHtml("img", { src: getImageUrl(view.first_player, move[4]), alt: "" }),
    rank: "qrbn".indexOf(move[4]),
  }),

  formatMoveNumber(node, start, isLineStart) {
    const [, sideToMove, , , , firstMoveNumber = 1] = start.fen?.split(" ") ?? [];
    const index = node.ply - (sideToMove === "b" ? 0 : 1); // even for White's moves
    const number = Number(firstMoveNumber) + Math.floor(index / 2);
    if (index % 2 === 0) return `${number}.`;
    return isLineStart ? `${number}…` : "";
  },

  drawPosition(view, isFlipped) {
    const background = [];
    const cells = [];
    parseRanks(view.state.fen.split(" ")[0]).forEach((rank, row) => rank.forEach((piece, file) => {
      const x = isFlipped ? 7 - file : file;
      const y = isFlipped ? 7 - row : row;
      const [fill, labelColour] = (row + file) % 2 ? ["#b58863", "#fff4e0"] : ["#f0d9b5", "#7d5a3c"];
      const name = "abcdefgh"[file] + (8 - row);
      background.push(
        createSvg("rect", { x, y, width: 1, height: 1, fill, "shape-rendering": "crispEdges" }),
        x === 7 && createText(x + 0.9, y + 0.13, 0.17, labelColour, name[1]),
        y === 7 && createText(x + 0.09, y + 0.87, 0.17, labelColour, name[0]),
      );
      cells.push(createCell(name, x + 0.5, y + 0.5, piece, view));
    }));
    return { size: [8, 8], background, cells };
  },
};
