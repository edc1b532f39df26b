// The values that the learned dynamics predict along the best line, beside the real ones.

import { createHtml, getElement } from "../dom.js";
import { formatSigned } from "../format.js";
import { showChart } from "./chart.js";

export function showPrincipalVariation(line, sign, hasRules) {
  if (!line.length) {
    getElement("line-chart").replaceChildren();
    getElement("line-table").replaceChildren("Nothing was searched.");
    return;
  }
  const labelledFields = [
    ["imagined", "imagined_value"],
    hasRules ? ["real", "real_value"] : ["reward", "imagined_reward"],
  ];
  const series = labelledFields.map(([, field]) =>
    line.flatMap((step, index) => (step[field] === null ? [] : [[index, sign * step[field]]])));
  const createValueCell = (value) => (value === null
    ? createHtml("td", { class: "illegal" }, "illegal")
    : createHtml("td", {}, formatSigned(sign * value)));
  const moveCells = line.map(({ move, legal }) => createHtml("th", { class: legal ? "move" : "move illegal" }, move));
  const valueRows = labelledFields.map(([label, field], index) => createHtml("tr", {},
    createHtml("th", { scope: "row", class: index ? "legend-secondary" : "legend-primary" }, label),
    line.map((step) => createValueCell(step[field]))));
  showChart("line-chart", series, line.length - 1, { label: "A chart of the table below" });
  getElement("line-table").replaceChildren(
    createHtml("table", {}, createHtml("tr", {}, createHtml("td"), moveCells), valueRows));
}
