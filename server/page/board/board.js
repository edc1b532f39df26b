// The interactive board: turns clicks, taps, drags and keys on its cells into moves.

import { showDialog } from "../dialog.js";
import { getElement } from "../dom.js";
import { CellButtons } from "./cell_buttons.js";
import { Drawing } from "./drawing.js";

export class Board {
  // `onMove` also receives illegal moves, so that it can say why they are.
  constructor(gameType, onMove) {
    this.gameType = gameType;
    this.onMove = onMove;
    this.buttons = new CellButtons();
    this.drawing = null;
    this.isEnabled = false;
    for (const id of ["drawing", "text-board"]) getElement(id).replaceChildren();
    Object.assign(getElement("board"), {
      onclick: (event) => this.handleClick(event),
      onkeydown: ({ key }) => key !== "Escape" || this.selectCell(null),
      onpointerdown: (event) => this.startDrag(event),
      onpointermove: (event) => this.continueDrag(event),
      onpointerup: (event) => this.endDrag(event),
      onpointercancel: (event) => this.endDrag(event),
    });
  }

  showPosition(view, lastMove, isFlipped, isEnabled) {
    this.drawing = new Drawing(this.gameType, view, lastMove, isFlipped);
    this.buttons.showCells(this.drawing, isEnabled);
    this.isEnabled = isEnabled;
    this.selectedName = null;
    this.drag = null;
  }

  // Ignore input, and remove the marks of a search, until the next position is shown.
  disable() {
    this.isEnabled = false;
    this.drag = null;
    this.selectCell(null);
    this.drawing?.showPolicy(null);
    this.drawing?.showTerritory([]);
  }

  // Return a [move, target names] pair for each legal move from the selected cell, or from none.
  listSelectedMoves() {
    const { view } = this.drawing;
    return Object.keys(view.legal).flatMap((move) => {
      const [source, ...targets] = this.gameType.getMoveCells(move, view);
      return source === this.selectedName ? [[move, targets]] : [];
    });
  }

  listMovesTo({ name }) {
    return this.listSelectedMoves().filter(([, targets]) => targets.includes(name)).map(([move]) => move);
  }

  selectCell(name) {
    this.selectedName = name;
    const targetNames = name ? [...new Set(this.listSelectedMoves().flatMap(([, targets]) => targets))] : [];
    this.drawing?.showSelection(name, targetNames);
    this.buttons.showSelection(name, targetNames);
  }

  isSelectable(cell) {
    return cell.isMovable && !this.listMovesTo(cell).length;
  }

  getCell(element) {
    return this.isEnabled ? this.drawing.cellsByName.get(element?.dataset.cell) : undefined;
  }

  moveTo(target) {
    const moves = this.listMovesTo(target);
    const source = this.drawing.cellsByName.get(this.selectedName);
    this.selectCell(null);
    if (moves.length > 1) {
      this.showMoveChoice(moves);
    } else if (moves.length === 1) {
      if (source) this.drawing.movePiece(source, target); // until the server sends the next position
      this.onMove(moves[0]);
    } else if (!target.isOffBoard && (source || this.gameType.namesMovesByCell)) {
      this.onMove((source?.name ?? "") + target.name);
    }
  }

  showMoveChoice(moves) {
    const options = moves.map((move) =>
      ({ ...this.gameType.describeChoice(move, this.drawing.view), onChoose: () => this.onMove(move) }));
    showDialog("Choose a move", options.sort((a, b) => a.rank - b.rank));
  }

  // `detail` counts consecutive clicks, and is 0 for a key.
  handleClick({ target, detail }) {
    const cell = this.getCell(target);
    if (!cell || (detail && this.wasDragStart)) return;
    if (this.isSelectable(cell)) this.selectCell(cell.name === this.selectedName ? null : cell.name);
    else if (this.selectedName || detail <= 1) this.moveTo(cell);
  }

  startDrag(event) {
    const cell = this.getCell(event.target);
    this.wasDragStart = Boolean(cell && event.isPrimary && !event.button && this.isSelectable(cell));
    if (!this.wasDragStart) return;
    this.drag = { cell, wasSelected: cell.name === this.selectedName };
    this.selectCell(cell.name);
    event.currentTarget.setPointerCapture(event.pointerId);
  }

  continueDrag(event) {
    if (this.drag) this.drawing.movePiece(this.drag.cell, this.drawing.convertClientPoint(event));
  }

  endDrag({ type, clientX, clientY }) {
    if (!this.drag) return;
    const { cell, wasSelected } = this.drag;
    const target = type === "pointerup" && this.getCell(document.elementFromPoint(clientX, clientY));
    this.drag = null;
    this.drawing.movePiece(cell, cell);
    if (target && target !== cell) this.moveTo(target);
    else if (!target || wasSelected) this.selectCell(null);
  }
}
