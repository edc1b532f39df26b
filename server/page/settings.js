// The selectors of a model's strength. The browser remembers them for each model.

import { createHtml, getElement, range, setChildren } from "./dom.js";

const LEVEL_COUNT = 10;
const DEFAULT_LEVEL = 5;

function listBudgets(model) {
  const largeBudgets = model.frames ? [200] : [1600, 6400, 25600];
  return [...new Set([0, 16, 50, model.simulations, ...largeBudgets])]
    .filter((budget) => budget <= model.max_simulations)
    .sort((a, b) => a - b);
}

export function bindSettings(model, onChange) {
  const formatBudget = (budget) => (budget ? `${budget.toLocaleString("en")} simulations` : "No search");
  setChildren(getElement("simulations"),
    listBudgets(model).map((value) => createHtml("option", { value }, formatBudget(value))));
  setChildren(getElement("level"),
    range(LEVEL_COUNT).map((index) => createHtml("option", { value: index + 1 }, `Level ${index + 1}`)));
  const defaults = { simulations: model.simulations, level: DEFAULT_LEVEL, dynamics: "learned" };
  for (const [id, defaultValue] of Object.entries(defaults)) {
    const select = getElement(id);
    const key = `${id}:${model.name}`;
    select.value = localStorage.getItem(key);
    if (!select.value) select.value = defaultValue;
    select.onchange = () => {
      onChange();
      localStorage.setItem(key, select.value);
    };
  }
}

export const getSettings = () => ({
  simulations: Number(getElement("simulations").value),
  level: Number(getElement("level").value),
  dynamics: getElement("dynamics").value,
});
