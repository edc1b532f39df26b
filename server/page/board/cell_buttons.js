// A transparent button over each cell of the drawing. The board is one tab stop, with arrow keys inside.

import { createHtml, getElement, setChildren } from "../dom.js";

const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const SIDEWAYS_PENALTY = 10; // a cell straight ahead is preferred to a nearer one at an angle

const getHitArea = ({ x, y, hitArea }) => hitArea ?? { x: x - 0.5, y: y - 0.5, width: 1, height: 1 };

// Return the nearest of `cells` from `origin` in a direction, or undefined.
function findNeighbour(cells, origin, [directionX, directionY]) {
  const distances = cells.map((cell) => {
    const dx = getHitArea(cell).x - getHitArea(origin).x;
    const dy = getHitArea(cell).y - getHitArea(origin).y;
    const ahead = dx * directionX + dy * directionY;
    return ahead > 0.5 ? ahead + SIDEWAYS_PENALTY * Math.abs(dx * directionY + dy * directionX) : Infinity;
  });
  const minimum = Math.min(...distances);
  return minimum === Infinity ? undefined : cells[distances.indexOf(minimum)];
}

export class CellButtons {
  constructor() {
    this.container = getElement("cells");
    this.container.replaceChildren();
    this.container.onkeydown = (event) => this.handleKey(event);
    // After a click, the arrow keys must still step through the game.
    this.container.onmousedown = (event) => {
      event.preventDefault();
      document.activeElement?.blur();
    };
    this.buttonsByName = new Map();
  }

  showCells({ cells, size: [width, height], view }, isEnabled) {
    const hadFocus = this.container.contains(document.activeElement);
    const formatFraction = (fraction) => `${100 * fraction}%`;
    this.cells = cells;
    this.buttonsByName = new Map(cells.map((cell) => {
      const area = getHitArea(cell);
      const style = {
        left: formatFraction(area.x / width),
        top: formatFraction(area.y / height),
        width: formatFraction(area.width / width),
        height: formatFraction(area.height / height),
      };
      return [cell.name, createHtml("button", {
        class: isEnabled && cell.isMovable ? "movable" : "",
        "data-cell": cell.name,
        "aria-label": cell.name === view.check ? `${cell.label}, in check` : cell.label,
        tabindex: -1,
        style,
      })];
    }));
    setChildren(this.container, [...this.buttonsByName.values()]);
    if (!cells.length) return;
    const name = this.buttonsByName.has(this.tabStopName) ? this.tabStopName : cells[Math.floor(cells.length / 2)].name;
    this.setTabStop(name, hadFocus);
  }

  setTabStop(name, takesFocus) {
    this.buttonsByName.get(this.tabStopName)?.setAttribute("tabindex", -1);
    this.tabStopName = name;
    this.buttonsByName.get(name).tabIndex = 0;
    if (takesFocus) this.buttonsByName.get(name).focus({ preventScroll: true });
  }

  showSelection(sourceName, targetNames) {
    for (const [name, button] of this.buttonsByName) {
      button.ariaPressed = name === sourceName ? "true" : null;
      button.ariaDescription = targetNames.includes(name) ? "legal move" : null;
    }
  }

  handleKey(event) {
    const direction = DIRECTIONS[event.key];
    if (!direction || event.altKey || event.metaKey) return;
    event.preventDefault();
    const origin = this.cells.find(({ name }) => name === event.target.dataset.cell);
    this.setTabStop((findNeighbour(this.cells, origin, direction) ?? origin).name, true);
  }
}
