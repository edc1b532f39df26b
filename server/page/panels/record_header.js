// A game's players and result, and the other headers of its record.

import { createHtml, getElement, setChildren } from "../dom.js";

// Return the names in the game's record, or else the user's and the model's in a game between them.
export function getPlayers({ tree, isUserFirst }, model, userName = "You") {
  if (tree.metadata.players?.some(Boolean)) return tree.metadata.players;
  if (isUserFirst === null) return ["", ""];
  const players = [userName, `MuZero (${model.name})`];
  return isUserFirst ? players : players.reverse();
}

export function formatPlayers(players, { sideNames }) {
  return sideNames.map((side, index) => players[index] || side).join(" – ");
}

export function showRecordHeader({ players, result, headers = {} }, { sideNames, colours }) {
  const createPlayer = (side, index) => createHtml("span", { class: "player" },
    createHtml("span", { class: "swatch", role: "img", "aria-label": side, style: { background: colours[index] } }),
    players[index] || side);
  const rows = Object.entries(headers)
    .map(([name, value]) => [createHtml("dt", {}, name), createHtml("dd", {}, value)]);
  setChildren(getElement("record-header"),
    createHtml("div", { id: "players" }, sideNames.map(createPlayer)),
    result && createHtml("strong", { id: "result" }, result.text),
    rows.length > 0 && createHtml("details", {},
      createHtml("summary", {}, "Details"),
      createHtml("dl", { tabindex: 0 }, rows)));
}
