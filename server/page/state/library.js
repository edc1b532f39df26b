// A model's recent games, in the browser's storage. Each tab remembers which of them it shows.
//
// A game has a `tree`, a `mode` ("play" or "analysis"), `isFlipped`, and `isUserFirst`: whether the
// user plays the first side, or null before a side is chosen.

import { GameTree } from "./tree.js";

export const MAX_SAVED_GAMES = 50;

const isEmpty = ({ record }) => record.nodes.length === 1 && !Object.keys(record.start).length;

const readEntry = (key) => JSON.parse(localStorage.getItem(key));

export const createGame = (fields) =>
  ({ tree: new GameTree(), mode: "analysis", isFlipped: false, isUserFirst: null, ...fields });

function restoreGame(key, { record, currentIndex, ...fields }) {
  return createGame({ ...fields, key, tree: new GameTree(record, currentIndex), savedRecord: JSON.stringify(record) });
}

export class GameLibrary {
  constructor(model) {
    // A name can be reused for another game or board size, where these moves would be illegal.
    this.prefix = `game:${JSON.stringify([model.name, model.game, model.actions])}:`;
  }

  // Return [key, entry] pairs, the most recently shown first.
  listEntries() {
    return Object.keys(localStorage)
      .filter((key) => key.startsWith(this.prefix))
      .map((key) => [key, readEntry(key)])
      .sort(([, a], [, b]) => b.savedAt - a.savedAt);
  }

  listGames() {
    return this.listEntries().filter(([, entry]) => !isEmpty(entry)).map((pair) => restoreGame(...pair));
  }

  // Return this tab's game, or else the most recent one, or else null.
  loadCurrentGame() {
    const entries = this.listEntries();
    const pair = entries.find(([key]) => key === sessionStorage.getItem(this.prefix)) ?? entries[0];
    return pair ? restoreGame(...pair) : null;
  }

  saveGame(game) {
    const storedEntry = game.key && readEntry(game.key);
    // If another tab has changed this game, both versions are kept.
    if (!storedEntry || JSON.stringify(storedEntry.record) !== game.savedRecord) {
      this.pruneEntries();
      game.key = this.prefix + crypto.getRandomValues(new BigUint64Array(1));
    }
    const { mode, isFlipped, isUserFirst } = game;
    const entry = { ...game.tree.serialize(), mode, isFlipped, isUserFirst, savedAt: Date.now() };
    localStorage.setItem(game.key, JSON.stringify(entry));
    sessionStorage.setItem(this.prefix, game.key);
    game.savedRecord = JSON.stringify(entry.record);
  }

  // Make room for one more game.
  pruneEntries() {
    const getKind = ([, entry]) => (isEmpty(entry) ? "empty" : "played");
    const { empty = [], played = [] } = Object.groupBy(this.listEntries(), getKind);
    for (const [key] of [...empty, ...played.slice(MAX_SAVED_GAMES - 1)]) localStorage.removeItem(key);
  }
}
