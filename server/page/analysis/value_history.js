// The chart of the value along the current line. Each node's `value` is for the first player.

import { fetchJson } from "../api.js";
import { getLastNode, listPath } from "../state/tree.js";
import { showChart } from "./chart.js";

const BATCH_SIZE = 32;

const listLine = (tree) => listPath(getLastNode(tree.current));

export function showValueHistory(tree, onNodeClick) {
  const line = listLine(tree);
  const pairs = line.filter(({ value }) => value !== undefined).map(({ ply, value }) => [ply, value]);
  showChart("history", [pairs], line.length - 1, {
    label: `The value of ${pairs.length} of the ${line.length} positions in this line`,
    minRange: 1,
    markedStep: tree.current.ply,
    onStepClick: (ply) => onNodeClick(line[ply]),
  });
}

// Give each position of the line that has no value the network's, without a search.
export async function fetchMissingValues(model, tree, signal, onProgress) {
  const nodes = listLine(tree).filter((node) => node.value === undefined && node.first_player !== undefined);
  while (nodes.length) {
    const batch = nodes.splice(0, BATCH_SIZE);
    // The root check would score a draw that could have been claimed, although the game went on.
    const options = { model: model.name, simulations: 0, root_check: false };
    const requests = batch.map((node) => ({ ...options, state: tree.getState(node) }));
    const replies = await fetchJson("act/batch", requests, signal);
    const failure = replies.find(({ error }) => error);
    if (failure) throw new Error(`Part of the chart is missing: ${failure.error.cause}.`);
    batch.forEach((node, index) => {
      node.value ??= node.first_player ? replies[index].value : -replies[index].value;
    });
    onProgress();
  }
}
