// A game's moves, with their side lines. Moves are added and reordered, and never removed.
//
// A node holds the fields of the API's `RecordNode`, with `parent` as a node, and also `children`
// (the main line first) and `ply`. The root has no move. The page caches a `view` and a `value` on it.

const EMPTY_RECORD = { start: {}, nodes: [{}] };

export function getLastNode(node) {
  while (node.children.length) [node] = node.children;
  return node;
}

// Return the nodes from the root to `node`.
export function listPath(node) {
  const path = [];
  for (; node; node = node.parent) path.push(node);
  return path.reverse();
}

export const isMainLine = (node) => listPath(node).every((step) => !step.parent || step.parent.children[0] === step);

function createNode(fields, parent) {
  const node = { ...fields, parent, children: [], ply: parent ? parent.ply + 1 : 0 };
  parent?.children.push(node);
  return node;
}

export class GameTree {
  // `record` is the API's `Record`. `currentIndex` is an index into its nodes; the default is the
  // end of the main line.
  constructor(record = EMPTY_RECORD, currentIndex = undefined) {
    const { nodes: recordNodes, ...metadata } = record;
    const nodes = [];
    for (const fields of recordNodes) nodes.push(createNode(fields, nodes[fields.parent]));
    this.metadata = metadata;
    this.root = nodes[0];
    this.current = nodes[currentIndex] ?? getLastNode(this.root);
    this.revision = 0; // incremented by every change of the moves
  }

  // Return the request `state` of the position at `node`.
  getState(node) {
    const moves = listPath(node).slice(1).map(({ move }) => move);
    return moves.length ? { ...this.metadata.start, moves } : this.metadata.start;
  }

  // Return the child of `parent` that has `fields.move`, adding it if necessary.
  addMove(parent, fields) {
    const existing = parent.children.find(({ move }) => move === fields.move);
    if (existing) return existing;
    this.revision += 1;
    return createNode(fields, parent);
  }

  promoteToMainLine(node) {
    if (isMainLine(node)) return;
    for (const step of listPath(node).slice(1)) {
      step.parent.children = [step, ...step.parent.children.filter((child) => child !== step)];
    }
    this.revision += 1;
  }

  // Return the arguments of the constructor for a copy of this tree.
  serialize() {
    const indices = new Map();
    const nodes = [];
    const stack = [this.root];
    while (stack.length) {
      const node = stack.pop();
      const { parent, children, ply, view, value, ...fields } = node;
      indices.set(node, nodes.length);
      nodes.push({ ...fields, parent: indices.get(parent) });
      stack.push(...children.toReversed());
    }
    return { record: { ...this.metadata, nodes }, currentIndex: indices.get(this.current) };
  }
}
