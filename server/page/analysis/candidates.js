// The table of candidate moves. Its rows are updated in place, many times a second.

import { createHtml, getElement, resizeChildren } from "../dom.js";
import { formatMate, formatPercent, formatSigned } from "../format.js";

const MAX_CANDIDATES = 5;
const MAX_LINE_LENGTH = 10;

const getTableBody = () => getElement("candidates").tBodies[0];

export const clearCandidates = () => getTableBody().replaceChildren();

const createRow = (moveTag) => createHtml("tr", {},
  createHtml("td", {}, createHtml(moveTag, { class: "move" })),
  createHtml("td"),
  createHtml("td", {},
    createHtml("div", { class: "bars", role: "img" }, createHtml("div", { class: "prior" }), createHtml("div"))),
  createHtml("td", { class: "line" }));

function updateBars(bars, { prior, visits }, share) {
  bars.title = `prior ${formatPercent(prior)}, ${visits} visits`;
  bars.ariaLabel = bars.title;
  bars.firstChild.style.width = formatPercent(prior);
  bars.lastChild.style.width = formatPercent(share);
}

// With `onLineClick`, a click on a move passes it the line up to that move.
export function showCandidates({ candidates, policy, explanation }, sign, onLineClick) {
  // Atari's rows stay in action order: sorted by rank, they would flicker.
  const ranks = onLineClick
    ? [...candidates.keys()].slice(0, MAX_CANDIDATES)
    : Object.keys(policy).map((move) => candidates.findIndex((candidate) => candidate.move === move));
  const moveTag = onLineClick ? "button" : "span";
  resizeChildren(getTableBody(), ranks.length, () => createRow(moveTag)).forEach((row, index) => {
    const candidate = candidates[ranks[index]];
    const line = candidate.pv.slice(0, MAX_LINE_LENGTH);
    const labels = explanation.labels[ranks[index]] ?? line;
    const [moveCell, valueCell, barsCell, lineCell] = row.cells;
    const continuation = resizeChildren(lineCell, line.length - 1, () => createHtml("span"));
    [moveCell.firstChild, ...continuation].forEach((element, ply) => {
      element.textContent = labels[ply] ?? line[ply];
      element.onclick = ({ detail }) => detail > 1 || onLineClick?.(line.slice(0, ply + 1));
    });
    valueCell.textContent = candidate.mate ? formatMate(sign * candidate.mate) : formatSigned(sign * candidate.q);
    updateBars(barsCell.firstChild, candidate, policy[candidate.move]);
  });
}
