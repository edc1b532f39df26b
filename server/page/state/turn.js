// Who may move in the current position, whose `view` must be loaded.

// In play mode the model moves at the end of a line, and elsewhere only if `isReplyRequested`: stepping
// back through a game must not change it. A claimable draw ends a game against the model.
export function getTurn({ tree: { current }, mode, isUserFirst }, isReplyRequested) {
  const { view, children } = current;
  const isLive = mode === "play" && (isReplyRequested || !children.length);
  const isOver = view.outcome !== null && (!view.claimable || (mode === "play" && !children.length));
  return { isOver, isModelToMove: isLive && !isOver && view.first_player !== isUserFirst };
}

// Return the latest node before the current one where the user was to move, or undefined.
export function findTakeBackNode({ tree, isUserFirst }) {
  for (let node = tree.current.parent; node; node = node.parent) {
    if (node.first_player === isUserFirst) return node;
  }
}
