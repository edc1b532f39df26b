// A line chart of values by step.

import { createSvg, getElement } from "../dom.js";
import { formatSigned } from "../format.js";

const HEIGHT = 130;
const LEFT_MARGIN = 44;
const MARGIN = 10;
const MAX_DOTTED_STEPS = 39;

// Graphics are drawn at their panel's width, so that their text is not scaled down on a phone.
export const getPanelWidth = (id) => Math.max(260, getElement(id).clientWidth);

// `series` holds one or two lists of [step, value] pairs, with steps from 0 to `lastStep`.
// The value axis spans at least ±`minRange`. A vertical line is drawn at `markedStep`.
export function showChart(panelId, series, lastStep, { label, minRange = 0.25, markedStep, onStepClick }) {
  const width = getPanelWidth(panelId);
  const plotWidth = width - LEFT_MARGIN - MARGIN;
  const magnitudes = series.flat().map(([, value]) => Math.abs(value));
  const maxValue = Math.ceil(4 * Math.max(minRange, ...magnitudes)) / 4;
  const toX = (step) => LEFT_MARGIN + (plotWidth * step) / Math.max(1, lastStep);
  const toY = (value) => HEIGHT / 2 - ((HEIGHT / 2 - MARGIN) * value) / maxValue;
  const gridLines = [maxValue, 0, -maxValue].map((value) => [
    createSvg("path", { class: "axis", d: `M${toX(0)} ${toY(value)}H${width - MARGIN}` }),
    createSvg("text", { class: "muted", x: 36, y: toY(value) + 4, "text-anchor": "end" },
      value ? formatSigned(value) : "0"),
  ]);
  const marker = markedStep !== undefined
    && createSvg("path", { class: "marker", d: `M${toX(markedStep)} 4V${HEIGHT - 4}` });
  const lines = series.map((pairs, index) => {
    const className = index ? "secondary" : "";
    const points = pairs.map(([step, value]) => [toX(step), toY(value)]);
    return [
      createSvg("polyline", { class: `series ${className}`, points: points.join(" ") }),
      lastStep <= MAX_DOTTED_STEPS
        && points.map(([cx, cy]) => createSvg("circle", { class: `dot ${className}`, cx, cy, r: 3 })),
    ];
  });
  const panel = getElement(panelId);
  const attributes = { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": label };
  panel.replaceChildren(createSvg("svg", attributes, gridLines, marker, lines));
  // The handler is the panel's, because a search replaces the chart in the middle of a click.
  panel.onclick = ({ offsetX }) => {
    const step = Math.round((((offsetX * width) / panel.clientWidth - LEFT_MARGIN) / plotWidth) * lastStep);
    onStepClick?.(Math.max(0, Math.min(lastStep, step)));
  };
}
