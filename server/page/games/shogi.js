import { createSvg, range } from "../dom.js";
import { GRID_COLOUR, createGrid, createRoundedRect, createText, isFirstPlayerPiece, parseRanks } from "./shapes.js";

const RANKS = "abcdefghi";
const HAND_ORDER = "rbgsnlp";
const KANJI = {
  p: "歩", l: "香", n: "桂", s: "銀", g: "金", b: "角", r: "飛", k: "玉",
  "+p": "と", "+l": "杏", "+n": "圭", "+s": "全", "+b": "馬", "+r": "龍",
};
const PIECE_NAMES = { p: "pawn", l: "lance", n: "knight", s: "silver", g: "gold", b: "bishop", r: "rook", k: "king" };
const SIDE_NAMES = ["Sente", "Gote"];

function createPiece(piece, isFlipped, count = 1) {
  const outline = { points: "0,-.43 .3,-.3 .39,.42 -.39,.42 -.3,-.3", "stroke-width": 0.02 };
  return createSvg("g", {},
    createSvg("g", { transform: `rotate(${isFirstPlayerPiece(piece) === isFlipped ? 180 : 0})` },
      createSvg("polygon", { ...outline, fill: "#fbeecb", stroke: "#7a5c26" }),
      createText(0, 0.06, 0.52, piece[0] === "+" ? "#c22" : "#222", KANJI[piece.toLowerCase()])),
    count > 1 && [
      createSvg("circle", { cx: 0.36, cy: -0.28, r: 0.17, fill: "#444" }),
      createText(0.36, -0.28, 0.22, "#fff", count),
    ]);
}

function describePiece(piece) {
  const owner = SIDE_NAMES[isFirstPlayerPiece(piece) ? 0 : 1];
  return `${owner}'s ${piece[0] === "+" ? "promoted " : ""}${PIECE_NAMES[piece.at(-1).toLowerCase()]}`;
}

export const shogi = {
  sideNames: SIDE_NAMES,
  colours: ["#2b2a28", "#f4f2ee"],
  importHint: "KIF, SFEN, or moves in USI",
  moveHint: "Type a move, such as 7g7f",
  describeChoice: (move) => (move.endsWith("+") ? { label: "Promote", rank: 0 } : { label: "Do not promote", rank: 1 }),

  formatMoveNumber: (node, start) => `${node.ply + Number(start.sfen?.split(" ")[3] ?? 1) - 1}.`,

  drawPosition({ state, first_player }, isFlipped) {
    const [placement, , hands] = state.sfen.split(" ");
    const toOffset = (index) => 0.5 + (isFlipped ? 8 - index : index);
    const background = [
      [0, 10.7].map((y) => createRoundedRect(0, y, 9.5, 1, "#c9a558")),
      createRoundedRect(0, 1.1, 9.5, 9.5, "#e3bd6c"),
      createGrid(0.15, 1.45, 10),
      range(9).map((index) => [
        createText(0.15 + toOffset(index), 1.28, 0.22, GRID_COLOUR, 9 - index),
        createText(9.33, 1.45 + toOffset(index), 0.22, GRID_COLOUR, RANKS[index]),
      ]),
    ];
    const cells = parseRanks(placement).flatMap((rank, y) => rank.map((piece, x) => {
      const name = 9 - x + RANKS[y];
      return {
        name,
        x: 0.15 + toOffset(x),
        y: 1.45 + toOffset(y),
        label: piece ? `${name}, ${describePiece(piece)}` : name,
        piece: piece && createPiece(piece, isFlipped),
        isMovable: Boolean(piece) && isFirstPlayerPiece(piece) === first_player,
      };
    }));
    for (const [, count, piece] of hands.matchAll(/(\d*)([a-z])/gi)) {
      const isMovable = isFirstPlayerPiece(piece) === first_player;
      cells.push({
        name: isMovable ? `${piece.toUpperCase()}*` : `opponent ${piece}`,
        x: 1.15 + 1.2 * HAND_ORDER.indexOf(piece.toLowerCase()),
        y: isFirstPlayerPiece(piece) === isFlipped ? 0.5 : 11.2,
        label: `${describePiece(piece)}, ${count || 1} in hand`,
        piece: createPiece(piece, isFlipped, Number(count)),
        isMovable,
        isOffBoard: true,
      });
    }
    return { size: [9.5, 11.7], background, cells };
  },
};
