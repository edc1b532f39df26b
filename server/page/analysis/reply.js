// Shows a search's reply: its value here, and its other parts through the neighbouring modules.
//
// In board games every displayed value is for the first player: `sign` (1 or -1) converts the reply's.

import { getElement, setText } from "../dom.js";
import { formatMate, formatPercent, formatSigned } from "../format.js";
import { clearCandidates, showCandidates } from "./candidates.js";
import { showPrincipalVariation } from "./principal_variation.js";
import { showSearchTree } from "./search_tree.js";

export function clearReply() {
  for (const id of ["value", "value-owner", "search-stats", "line-chart", "line-table", "tree"]) {
    getElement(id).replaceChildren();
  }
  clearCandidates();
  getElement("value-bar").classList.add("unknown");
}

// `value` is for the first player.
export function showValue(value, { sideNames }) {
  setText("value", formatSigned(value));
  setText("value-owner", `for ${sideNames[0]}`);
  getElement("value-bar").classList.remove("unknown");
  getElement("value-bar").firstChild.style.height = `${50 + 50 * value}%`;
}

function showMate(mate, { sideNames, winVerb }) {
  setText("value", formatMate(mate));
  setText("value-owner", `${sideNames[mate > 0 ? 0 : 1]} ${winVerb} in ${Math.abs(mate)}`);
}

function formatOutcomeProbabilities(wdl, sign, { sideNames }) {
  const [first, draw, second] = (sign > 0 ? wdl : wdl.toReversed()).map(formatPercent);
  return `${sideNames[0]} ${first} · draw ${draw} · ${sideNames[1]} ${second}`;
}

// `boardGame` holds a board game's `gameType`, `sign` and `onLineClick`. Atari has none.
export function showReply(reply, boardGame) {
  const { gameType, sign = 1, onLineClick } = boardGame ?? {};
  const statistics = [`${reply.simulations.toLocaleString("en")} sims, ${Math.round(reply.time_ms)} ms`];
  if (boardGame) {
    showValue(sign * reply.value, gameType);
    if (reply.mate) showMate(sign * reply.mate, gameType);
    statistics.unshift(formatOutcomeProbabilities(reply.wdl, sign, gameType));
  } else {
    setText("value", formatSigned(reply.value));
    setText("value-owner", "predicted return");
  }
  setText("search-stats", statistics.join("\n"));
  showCandidates(reply, sign, onLineClick);
  showPrincipalVariation(reply.explanation.line, sign, Boolean(boardGame));
  showSearchTree(reply.explanation.tree, sign);
}
