// The picture of a position, in layers. It takes no input.

import { createSvg, getElement, setChildren } from "../dom.js";
import * as marks from "./marks.js";

const MAX_POLICY_MOVES = 8;
const MIN_POLICY_PROBABILITY = 0.04;
const MIN_OWNERSHIP = 0.3;

export class Drawing {
  // `view` is a reply of /position, and `lastMove` the move that led to it, if any.
  constructor(gameType, view, lastMove, isFlipped) {
    const { size, background, cells } = gameType.drawPosition(view, isFlipped);
    this.gameType = gameType;
    this.view = view;
    this.size = size;
    this.cells = cells;
    this.cellsByName = new Map(cells.map((cell) => [cell.name, cell]));
    this.territoryLayer = createSvg("g");
    this.policyLayer = createSvg("g");
    this.selectionLayer = createSvg("g");
    const occupiedCells = cells.filter((cell) => cell.piece);
    for (const cell of occupiedCells) {
      cell.element = createSvg("g", { transform: marks.formatTranslation(cell) }, cell.piece);
    }
    const [source, target] = lastMove ? gameType.getMoveCells(lastMove) : [];
    const lastMoveCells = this.findCells([source, target]).filter((cell) => !cell.isOffBoard);
    getElement("game-view").style.setProperty("--aspect-ratio", size[0] / size[1]);
    getElement("drawing").setAttribute("viewBox", `0 0 ${size.join(" ")}`);
    setChildren(getElement("drawing"),
      background,
      source && lastMoveCells.map(marks.createLastMoveSquare),
      this.findCells([view.check]).map(marks.createCheckMark),
      occupiedCells.map((cell) => cell.element),
      !source && lastMoveCells.map(marks.createLastMoveRing),
      this.territoryLayer,
      this.policyLayer,
      this.selectionLayer);
    getElement("board").hidden = view.text !== null;
    getElement("text-board").hidden = view.text === null;
    getElement("text-board").textContent = view.text;
  }

  findCells(names) {
    return names.map((name) => this.cellsByName.get(name)).filter(Boolean);
  }

  // A null `reply` removes the marks.
  showPolicy(reply) {
    const moves = (reply?.candidates ?? [])
      .slice(0, MAX_POLICY_MOVES)
      .map(({ move }) => move)
      .filter((move) => reply.policy[move] >= MIN_POLICY_PROBABILITY);
    setChildren(this.policyLayer, moves.reverse().map((move) => {
      const [source, target] = this.gameType.getMoveCells(move, this.view).map((name) => this.cellsByName.get(name));
      if (source) return marks.createPolicyArrow(source, target, reply.policy[move]);
      return target && marks.createPolicyCircle(target, reply.policy[move]);
    }));
  }

  // `ownership` has a number for each cell, from 1 (the first player's) to -1. An empty list shows none.
  showTerritory(ownership) {
    setChildren(this.territoryLayer, ownership.map((share, index) => {
      const colour = this.gameType.colours[share > 0 ? 0 : 1];
      const cell = this.cells[index];
      const isMarked = Math.abs(share) >= MIN_OWNERSHIP && cell.pieceColour !== colour;
      return isMarked && marks.createTerritoryMark(cell, colour, Math.abs(share));
    }));
  }

  showSelection(sourceName, targetNames) {
    setChildren(this.selectionLayer,
      this.findCells([sourceName]).map(marks.createSelectionSquare),
      this.findCells(targetNames).map(marks.createTargetMark));
  }

  // Draw the piece of `cell` above the others, with its centre at `point`.
  movePiece(cell, point) {
    cell.element.setAttribute("transform", marks.formatTranslation(point));
    this.policyLayer.before(cell.element);
  }

  convertClientPoint({ clientX, clientY }) {
    return new DOMPoint(clientX, clientY).matrixTransform(getElement("drawing").getScreenCTM().inverse());
  }
}
