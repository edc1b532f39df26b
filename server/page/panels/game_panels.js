// Everything that a board game shows. It changes no game: the user's input goes to the controller.

import { clearReply, showReply, showValue } from "../analysis/reply.js";
import { showValueHistory } from "../analysis/value_history.js";
import { Board } from "../board/board.js";
import { getElement, setEnabled, setText, showMode } from "../dom.js";
import { updateControls } from "./controls.js";
import { clearExport, showExportButtons } from "./export_form.js";
import { showLegalMoves } from "./legal_moves.js";
import { MoveList } from "./move_list.js";
import { getPlayers, showRecordHeader } from "./record_header.js";
import { clearScore, showScore } from "./score.js";
import { showNotice, showStatus, showStatusText } from "./status.js";

export class GamePanels {
  constructor(controller) {
    const { gameType, model } = controller;
    this.controller = controller;
    this.gameType = gameType;
    this.board = new Board(gameType, (move) => controller.submitMoves([move]));
    this.moveList = new MoveList(gameType, (node) => controller.stepTo(node));
    getElement("value-bar").style.setProperty("--first-player", gameType.colours[0]);
    getElement("value-bar").style.setProperty("--second-player", gameType.colours[1]);
    getElement("legal-moves").hidden = !gameType.listsLegalMoves;
    setText("history-caption", `For ${gameType.sideNames[0]}, like every value here. Click to go to a move.`);
    showStatusText("");
    clearScore(false);
    showLegalMoves({});
    showExportButtons(model, [], () => controller.game);
  }

  showRecordHeader() {
    const { game, model } = this.controller;
    showRecordHeader({ ...game.tree.metadata, players: getPlayers(game, model) }, this.gameType);
  }

  // Show what is known without the server, and remove everything about the previous position.
  showNode() {
    const { game, previousGame } = this.controller;
    this.view = null;
    this.reply = null;
    showMode(game.mode);
    showNotice("");
    clearReply();
    clearExport();
    clearScore(!getElement("score").hidden);
    getElement("curl").value = "";
    this.board.disable();
    updateControls(game, Boolean(previousGame));
    this.moveList.showTree(game.tree);
    this.showValueHistory();
  }

  // `turn` is the result of `getTurn` for the current node.
  showPosition(turn) {
    const { game, model, tree } = this.controller;
    const { view, move, ends_game } = tree.current;
    const canMove = !turn.isOver && !turn.isModelToMove;
    this.view = view;
    getElement("board-row").classList.remove("stale");
    this.board.showPosition(view, move, game.isFlipped, canMove);
    this.board.drawing.showPolicy(this.reply);
    getElement("value-bar").classList.toggle("flipped", game.isFlipped);
    setEnabled("pass", canMove);
    showStatus(tree.current, this.gameType, turn, ends_game && tree.metadata.result);
    this.showScore();
    if (this.gameType.listsLegalMoves) showLegalMoves(view.legal, canMove, this.board.onMove);
    if (!this.hasExportButtons) showExportButtons(model, view.formats, () => this.controller.game);
    this.hasExportButtons = true;
  }

  // After a failed request: the board is that of an earlier position, or the model has not moved.
  showInterruption() {
    getElement("board-row").classList.toggle("stale", !this.view);
    if (!this.view) showStatusText("The position could not be loaded");
    else if (this.controller.turn.isModelToMove) showStatusText("The model could not move");
  }

  showScore() {
    if (this.view) this.board.drawing.showTerritory(showScore(this.view, this.reply, this.gameType));
  }

  showReply(reply) {
    const onLineClick = (moves) => this.controller.submitMoves(moves);
    this.reply = reply;
    this.board.drawing.showPolicy(reply);
    showReply(reply, { gameType: this.gameType, sign: this.view.first_player ? 1 : -1, onLineClick });
    this.showScore();
    this.showValueHistory();
  }

  showFinalValue(value) {
    showValue(value, this.gameType);
    this.showValueHistory();
  }

  showValueHistory() {
    const { game } = this.controller;
    if (game.mode === "analysis") showValueHistory(game.tree, (node) => this.controller.stepTo(node));
  }
}
