// The game's moves and comments, with each side line indented below the move that it replaces.

import { createHtml, getElement, setChildren } from "../dom.js";

const MAX_INDENT = 5;
const GLYPH_SYMBOLS = { 1: "!", 2: "?", 3: "!!", 4: "??", 5: "!?", 6: "?!" };
const PGN_COMMAND = /\[%[^[\]]*\]/g; // such as [%clk 0:03:00]

const getCommentText = ({ comment = "" }) => comment.replace(PGN_COMMAND, "").trim();

function createComment(node) {
  const text = getCommentText(node);
  return text && createHtml("span", { class: "comment" }, text);
}

const hasSideLines = (node) => node.parent.children.length > 1 && node.parent.children[0] === node;

// Return the runs of moves in reading order. Each has a nesting `depth` and its `nodes`.
function listRuns(root) {
  const runs = [];
  const stack = root.children.length ? [{ node: root.children[0], depth: 0 }] : [];
  while (stack.length) {
    let { node, depth } = stack.pop();
    const nodes = [node];
    while (node.children.length && !hasSideLines(node)) {
      [node] = node.children;
      nodes.push(node);
    }
    runs.push({ depth, nodes });
    if (node.children.length) stack.push({ node: node.children[0], depth });
    const sideLines = hasSideLines(node) ? node.parent.children.slice(1) : [];
    stack.push(...sideLines.reverse().map((first) => ({ node: first, depth: depth + 1 })));
  }
  return runs;
}

export class MoveList {
  constructor(gameType, onNodeClick) {
    this.gameType = gameType;
    this.onNodeClick = onNodeClick;
    this.element = getElement("moves");
  }

  createButton(node, isLineStart) {
    const number = this.gameType.formatMoveNumber(node, this.tree.metadata.start, isLineStart);
    const glyphs = (node.glyphs ?? []).map((glyph) => GLYPH_SYMBOLS[glyph] ?? "").join("");
    return createHtml("button", { onclick: () => this.onNodeClick(node) },
      number && createHtml("small", {}, `${number} `), createHtml("span", {}, node.label, glyphs));
  }

  createRun({ depth, nodes }) {
    const children = nodes.map((node, index) => {
      const button = this.createButton(node, index === 0 || Boolean(getCommentText(node.parent)));
      button.tabIndex = -1;
      this.buttonsByNode.set(node, button);
      return [button, createComment(node)];
    });
    const style = { marginLeft: `${12 * Math.min(depth, MAX_INDENT)}px` };
    const attributes = depth ? { class: "side-line", role: "group", "aria-label": "Side line", style } : {};
    return createHtml("div", attributes, children);
  }

  showTree(tree) {
    const hadFocus = this.element.contains(document.activeElement);
    if (tree !== this.tree || tree.revision !== this.revision) {
      this.tree = tree;
      this.revision = tree.revision;
      this.buttonsByNode = new Map();
      setChildren(this.element, createComment(tree.root), listRuns(tree.root).map((run) => this.createRun(run)));
    }
    this.markCurrentMove(hadFocus);
    const { children } = tree.current;
    setChildren(getElement("branches"), children.length > 1 && children.map((child) => this.createButton(child, true)));
  }

  // The list is one tab stop: the current move, or the list itself at the start of the game.
  markCurrentMove(takesFocus) {
    this.currentButton?.setAttribute("tabindex", -1);
    this.currentButton?.removeAttribute("aria-current");
    this.currentButton = this.buttonsByNode.get(this.tree.current);
    this.currentButton?.setAttribute("tabindex", 0);
    this.currentButton?.setAttribute("aria-current", "step");
    this.element.tabIndex = this.currentButton || !this.element.children.length ? -1 : 0;
    this.element.scrollTop = (this.currentButton?.offsetTop ?? 0) - this.element.clientHeight / 3;
    if (takesFocus) (this.currentButton ?? this.element).focus({ preventScroll: true });
  }
}
