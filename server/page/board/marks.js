// The marks that are drawn on cells: the last move, check, the selection, the policy and territory.

import { createSvg } from "../dom.js";

const SELECTION_COLOUR = "#14551e";
const POLICY_COLOUR = "#0b4fa0";
const LAST_MOVE_COLOUR = "#9bc700";
const CHECK_COLOUR = "#e01010";

export const formatTranslation = ({ x, y }) => `translate(${x} ${y})`;

const createSquare = ({ x, y }, size, attributes) =>
  createSvg("rect", { x: x - size / 2, y: y - size / 2, width: size, height: size, ...attributes });

export const createLastMoveSquare = (cell) => createSquare(cell, 1, { fill: LAST_MOVE_COLOUR, opacity: 0.4 });

export const createLastMoveRing = ({ x, y, lastMoveY }) =>
  createSvg("circle", { cx: x, cy: lastMoveY ?? y, r: 0.18, fill: "none", stroke: "#888", "stroke-width": 0.06 });

export const createCheckMark = (cell) =>
  createSquare(cell, 1, { class: "check", fill: CHECK_COLOUR, opacity: 0.7, rx: 0.2 });

export const createSelectionSquare = (cell) => createSquare(cell, 1, { fill: SELECTION_COLOUR, opacity: 0.3 });

// A dot on an empty cell, and a ring around a piece.
export function createTargetMark({ x, y, piece }) {
  const shape = piece ? { r: 0.45, fill: "none", stroke: SELECTION_COLOUR, "stroke-width": 0.08 } : { r: 0.14 };
  return createSvg("circle", { cx: x, cy: y, fill: SELECTION_COLOUR, opacity: 0.55, ...shape });
}

// `certainty` is from 0 to 1.
export const createTerritoryMark = (cell, fill, certainty) =>
  createSquare(cell, 0.36 * certainty, { class: "territory", fill, stroke: "#0006", "stroke-width": 0.015 });

export function createPolicyArrow(source, target, probability) {
  const dx = target.x - source.x;
  const dy = target.y - source.y;
  const length = Math.hypot(dx, dy) - 0.1;
  const halfWidth = 0.03 + 0.09 * Math.sqrt(probability);
  const shaftEnd = length - 3.4 * halfWidth;
  const halfOutline = [[0.25, halfWidth], [shaftEnd, halfWidth], [shaftEnd, 2.4 * halfWidth]];
  const points = [...halfOutline, [length, 0], ...halfOutline.map(([x, y]) => [x, -y]).reverse()].join(" ");
  const transform = `${formatTranslation(source)} rotate(${(Math.atan2(dy, dx) * 180) / Math.PI})`;
  const opacity = 0.25 + 0.45 * Math.sqrt(probability);
  return createSvg("polygon", { class: "policy", points, transform, fill: POLICY_COLOUR, opacity });
}

export function createPolicyCircle({ x, y }, probability) {
  const radius = 0.2 + 0.15 * Math.sqrt(probability);
  return createSvg("g", { class: "policy" },
    createSvg("circle", { cx: x, cy: y, r: radius, fill: POLICY_COLOUR, opacity: 0.55 + 0.35 * probability }),
    createSvg("text", { x, y, "font-size": 0.2, fill: "#fff" }, Math.round(100 * probability)));
}
