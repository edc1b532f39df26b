// The most visited branches of a search, three moves deep.

import { createSvg, getElement } from "../dom.js";
import { formatSigned } from "../format.js";
import { getPanelWidth } from "./chart.js";

const ROW_HEIGHT = 19;

export function showSearchTree(rootBranches, sign) {
  const width = getPanelWidth("tree");
  const columnWidth = width / 3;
  const isWide = width > 420;
  const maxVisits = Math.max(1, ...rootBranches.map((branch) => branch.visits));
  const elements = [];
  let rowCount = 0;

  const getCentreY = (nodes) => (nodes[0].y + nodes.at(-1).y) / 2;

  function addEdge(fromX, fromY, { x, y, branch }) {
    const controlX = (fromX + x) / 2;
    elements.push(createSvg("path", {
      class: branch.legal ? "edge" : "edge illegal-edge",
      d: `M${fromX} ${fromY}C${controlX} ${fromY} ${controlX} ${y} ${x} ${y}`,
      "stroke-width": 1 + 7 * Math.sqrt(branch.visits / maxVisits),
    }));
  }

  // Draw `branch` with its first child and any other well-visited ones. Return its coordinates.
  function addNode(branch, depth) {
    const children = branch.children
      .filter((child, rank) => rank === 0 || child.visits >= maxVisits / 25)
      .map((child) => addNode(child, depth + 1));
    const x = depth * columnWidth + 28;
    const y = children.length ? getCentreY(children) : 12 + ROW_HEIGHT * rowCount;
    if (!children.length) rowCount += 1;
    const label = isWide ? branch.move : branch.move.slice(0, 7);
    const valueText = isWide && branch.move.length < 7 ? ` · ${formatSigned(sign * branch.q)}` : "";
    const statistics = ` ${branch.visits}${valueText}`;
    const textWidth = Math.min(columnWidth - 10, 8 + 7 * label.length + 6 * statistics.length);
    children.forEach((child) => addEdge(x + textWidth, y, child));
    elements.push(createSvg("text", { x: x + 4, y: y + 4, class: branch.legal ? "" : "illegal" },
      label, createSvg("tspan", { class: "muted" }, statistics)));
    return { x, y, branch };
  }

  const rootNodes = rootBranches.map((branch) => addNode(branch, 0));
  rootNodes.forEach((node) => addEdge(0, getCentreY(rootNodes), node));
  const viewBox = `0 0 ${width} ${8 + ROW_HEIGHT * rowCount}`;
  const descriptions = rootBranches.map(({ move, visits }) => `${move}, ${visits} visits`);
  const label = `The most visited moves: ${descriptions.join("; ")}`;
  getElement("tree").replaceChildren(createSvg("svg", { viewBox, role: "img", "aria-label": label }, elements));
}
