// The sentence that says whose turn it is or how the game ended, and the notice below it.

import { setText } from "../dom.js";

const OPPOSITE_OUTCOMES = { win: "loss", draw: "draw", loss: "win" };

// Return the outcome of `view` for the first player.
export const getOutcome = ({ outcome, first_player }) => (first_player ? outcome : OPPOSITE_OUTCOMES[outcome]);

function describeEnding(view, sideNames) {
  const verdict = { win: `${sideNames[0]} wins`, draw: "Draw", loss: `${sideNames[1]} wins` }[getOutcome(view)];
  return view.reason ? `${verdict} by ${view.reason}` : verdict;
}

function describeTurn(node, { sideNames }, { isModelToMove }) {
  const { view } = node;
  const [mover, opponent] = view.first_player ? sideNames : sideNames.toReversed();
  return [
    node.move === "pass" && `${opponent} passed`,
    view.check && "Check",
    view.claimable && `A draw can be claimed by ${view.reason}`,
    isModelToMove ? `${mover} is thinking…` : `${mover} to move`,
  ].filter(Boolean).join(". ");
}

// `turn` has `isOver` and `isModelToMove`. `recordedResult` is a record's, if its game ended at `node`.
export function showStatus(node, gameType, turn, recordedResult) {
  let text = turn.isOver ? describeEnding(node.view, gameType.sideNames) : describeTurn(node, gameType, turn);
  if (recordedResult && !(turn.isOver && recordedResult.outcome === getOutcome(node.view))) {
    text = `Recorded result: ${recordedResult.text}`;
  }
  setText("last-move", node.parent ? `${node.label}. ` : "");
  setText("status", text);
}

export function showStatusText(text) {
  setText("last-move", "");
  setText("status", text);
}

export const showNotice = (text) => setText("notice", text);
