// DOM helpers. Elements are constructed, never parsed from text, so input cannot inject markup.

export const getElement = (id) => document.getElementById(id);

// Replace the children of `element`. Nested arrays are flattened, and falsy items except 0 are skipped.
export function setChildren(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) element.append(child);
  }
  return element;
}

function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else if (name === "style") Object.assign(element.style, value);
    else if (value !== false) element.setAttribute(name, value);
  }
  return setChildren(element, children);
}

export const createHtml = (tag, attributes = {}, ...children) =>
  populateElement(document.createElement(tag), attributes, children);

export const createSvg = (tag, attributes = {}, ...children) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Give `parent` exactly `count` children, and return them. Existing ones stay, and so keep the focus
// and any click in progress.
export function resizeChildren(parent, count, createChild) {
  while (parent.children.length > count) parent.lastElementChild.remove();
  while (parent.children.length < count) parent.append(createChild());
  return [...parent.children];
}

// A screen reader repeats a live region on every write, so unchanged text is not written.
export function setText(id, text) {
  if (getElement(id).textContent !== text) getElement(id).textContent = text;
}

// Unlike `disabled`, this does not take the focus from a keyboard user. Handlers still run.
export function setEnabled(id, isEnabled) {
  getElement(id).ariaDisabled = isEnabled ? null : "true";
}

// Show the elements whose `data-modes` lists `mode`: "play", "analysis" or "atari".
export function showMode(mode) {
  document.body.dataset.mode = mode;
}

// `task` is what the page is waiting for: "position", "search", "retry", or "" for nothing.
export function showPendingTask(task) {
  document.body.dataset.pending = task;
}

// Mark the page as busy until `promise` settles, for a request that is not about the shown position.
export async function showBusyUntil(promise) {
  const layout = getElement("layout");
  layout.dataset.requests = Number(layout.dataset.requests) + 1;
  try {
    return await promise;
  } finally {
    layout.dataset.requests -= 1;
  }
}

export const range = (count) => [...Array(count).keys()];
