// A button for each legal move, for games whose board the page does not know.

import { createHtml, getElement, resizeChildren } from "../dom.js";

// While the model is to move, the buttons stay, so that they keep the focus.
export function showLegalMoves(legal, isEnabled, onMove) {
  const moves = Object.keys(legal);
  resizeChildren(getElement("legal-moves"), moves.length, () => createHtml("button")).forEach((button, index) => {
    button.textContent = legal[moves[index]];
    button.ariaDisabled = isEnabled ? null : "true";
    button.onclick = ({ detail }) => detail > 1 || onMove(moves[index]);
  });
}
