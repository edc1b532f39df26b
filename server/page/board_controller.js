// A board model's game: the commands that change it, and the requests for its current position.

import { analysePosition } from "./analysis/search.js";
import { fetchJson } from "./api.js";
import { showBusyUntil, showPendingTask } from "./dom.js";
import { hideFailure, showFailure } from "./failure.js";
import { getGameType } from "./games/index.js";
import { bindControls } from "./panels/controls.js";
import { createPlayGame } from "./panels/game_dialogs.js";
import { GamePanels } from "./panels/game_panels.js";
import { bindImportForm } from "./panels/import_form.js";
import { showNotice } from "./panels/status.js";
import { bindSettings, getSettings } from "./settings.js";
import { GameLibrary, createGame } from "./state/library.js";
import { decodeGame, formatFragment } from "./state/link.js";
import { GameTree } from "./state/tree.js";
import { findTakeBackNode, getTurn } from "./state/turn.js";

export class BoardController {
  constructor(model) {
    this.model = model;
    this.gameType = getGameType(model);
    this.library = new GameLibrary(model);
    this.lifetime = new AbortController();
    this.panels = new GamePanels(this);
    bindControls(this, this.lifetime.signal);
    bindSettings(model, () => this.refresh());
    bindImportForm(model, this.gameType, this.lifetime.signal, (record, warnings) =>
      this.openRecord({ tree: new GameTree(record) }, warnings));
    this.openGame(this.library.loadCurrentGame() ?? createPlayGame(this.gameType, true));
  }

  get tree() {
    return this.game.tree;
  }

  stop() {
    this.lifetime.abort();
    this.requests.abort();
  }

  // Commands

  openGame(game, previousGame = null) {
    this.game = game;
    this.previousGame = previousGame;
    this.panels.showRecordHeader();
    this.goTo(game.tree.current);
  }

  startGame(game) {
    this.openGame(game, this.tree.root.children.length ? this.game : null);
  }

  openRecord(fields, warnings) {
    const game = createGame(fields);
    if (this.lifetime.signal.aborted) return this.library.saveGame(game);
    this.startGame(game);
    showNotice(warnings.join(" "));
    window.scrollTo(0, 0);
  }

  async openLink(encodedGame) {
    const { record, currentIndex, isFlipped } = await decodeGame(encodedGame);
    const reply = await fetchJson("records/read", { model: this.model.name, record }, this.lifetime.signal);
    const tree = new GameTree(reply.record, reply.warnings.length ? undefined : currentIndex);
    history.replaceState(null, "", formatFragment(this.model.name)); // a reload must keep later moves
    this.openRecord({ tree, isFlipped }, reply.warnings);
  }

  listOtherGames() {
    return this.library.listGames().filter(({ key }) => key !== this.game.key);
  }

  setMode(mode) {
    this.game.mode = mode;
    this.refresh();
  }

  swapSides() {
    this.game.isUserFirst = !this.game.isUserFirst;
    this.game.isFlipped = this.gameType.canFlip && !this.game.isUserFirst;
    this.panels.showRecordHeader();
    this.goTo(this.tree.current, true);
  }

  flipBoard() {
    this.game.isFlipped = !this.game.isFlipped;
    this.saveGame();
    if (this.turn) this.panels.showPosition(this.turn);
  }

  promoteLine() {
    this.tree.promoteToMainLine(this.tree.current);
    this.refresh();
  }

  takeBack() {
    this.stepTo(findTakeBackNode(this.game));
  }

  stepTo(node) {
    if (node && node !== this.tree.current) this.goTo(node);
  }

  // Play a user's `moves`, in any notation, or show why they are illegal. Return whether they were played.
  async submitMoves(moves) {
    const { tree, turn, requests: { signal } } = this;
    if (!turn || turn.isOver || turn.isModelToMove) return false;
    const { legal } = tree.current.view;
    try {
      const isListed = moves.length === 1 && Object.hasOwn(legal, moves[0]);
      if (isListed) this.addMoves([{ move: moves[0], label: legal[moves[0]] }]);
      else this.addMoves(await showBusyUntil(this.fetchMoves(moves, signal)));
      return true;
    } catch (error) {
      if (error.status === 422) showNotice(error.message);
      else showFailure(error, () => signal.aborted || this.submitMoves(moves));
      return false;
    }
  }

  addMoves(moves) {
    const { tree, game } = this;
    const node = moves.reduce((parent, fields) => tree.addMove(parent, fields), tree.current);
    // After a take-back, the new moves are the game. A finished record keeps its main line.
    if (game.mode === "play" && !tree.metadata.result) tree.promoteToMainLine(node);
    if (tree.current.view.first_player === game.isUserFirst || game.mode === "analysis") this.previousGame = null;
    this.goTo(node, true);
  }

  // The current position

  refresh() {
    this.goTo(this.tree.current, this.isReplyRequested);
  }

  goTo(node, isReplyRequested = false) {
    this.requests?.abort();
    this.requests = new AbortController();
    const { signal } = this.requests;
    this.tree.current = node;
    this.isReplyRequested = isReplyRequested;
    this.turn = null;
    hideFailure();
    showPendingTask("position");
    this.saveGame();
    this.panels.showNode();
    this.updatePosition(node, signal).catch((error) => {
      if (signal.aborted) return;
      this.panels.showInterruption();
      showPendingTask("retry");
      showFailure(error, () => this.refresh());
    });
  }

  saveGame() {
    try {
      this.library.saveGame(this.game);
    } catch {
      const message = "The browser's storage is full, so this game will not survive a reload. Download it to keep it.";
      showFailure(new Error(message), () => this.saveGame());
    }
  }

  async fetchMoves(moves, signal) {
    const state = this.tree.getState(this.tree.current);
    const view = await fetchJson("position", { model: this.model.name, state, play: moves }, signal);
    const turns = [...view.movers, view.first_player];
    return view.moves
      .map((move, index) => ({ move, label: view.labels[index], first_player: turns[index + 1] }))
      .slice(this.tree.current.ply);
  }

  async updatePosition(node, signal) {
    const { game, tree } = this;
    const body = { model: this.model.name, state: tree.getState(node) };
    if (!node.view) {
      const { moves, labels, movers, ...view } = await fetchJson("position", body, signal);
      node.view = view;
      node.first_player = view.first_player;
      this.saveGame();
    }
    if (game.mode === "play" && game.isUserFirst === null) {
      game.isUserFirst = node.view.first_player;
      this.saveGame();
      this.panels.showRecordHeader();
    }
    this.turn = getTurn(game, this.isReplyRequested);
    this.panels.showPosition(this.turn);
    showPendingTask("search");
    if (this.turn.isModelToMove) {
      const { move } = await fetchJson("act", { ...body, level: getSettings().level }, signal);
      return this.addMoves([{ move, label: node.view.legal[move] }]);
    }
    if (game.mode === "analysis") await analysePosition(this, body, signal);
    signal.throwIfAborted();
    showPendingTask("");
  }
}
