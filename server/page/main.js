// The entry point: lists the server's models, and opens the one in the URL's fragment.

import { clearReply } from "./analysis/reply.js";
import { fetchJson, getToken, setToken } from "./api.js";
import { AtariController } from "./atari_controller.js";
import { BoardController } from "./board_controller.js";
import { closeDialog } from "./dialog.js";
import { createHtml, getElement, setChildren } from "./dom.js";
import { hideFailure, runWithRetry } from "./failure.js";
import { GAME_TYPES } from "./games/index.js";
import { formatFragment, parseFragment } from "./state/link.js";

let controller;

const isBoardModel = (model) => model.dynamics.includes("rules");

function showNavigation(models, selected) {
  const nav = getElement("models");
  if (!nav.children.length) {
    setChildren(nav, models.map(({ name }) => createHtml("a", { href: formatFragment(name) }, name)));
  }
  models.forEach((model, index) => {
    nav.children[index].ariaCurrent = model === selected ? "page" : null;
  });
  document.title = `${selected.name} · muzero-server`;
}

function openSelectedModel(models) {
  const { modelName, encodedGame } = parseFragment(location.hash);
  const namedModel = models.find(({ name }) => name === modelName);
  const model = namedModel ?? models[0];
  controller?.stop();
  closeDialog();
  hideFailure();
  clearReply();
  getElement("history").replaceChildren();
  showNavigation(models, model);
  getElement("layout").hidden = false;
  controller = isBoardModel(model) ? new BoardController(model) : new AtariController(model);
  if (!encodedGame) return;
  runWithRetry(async () => {
    if (!namedModel || !isBoardModel(model)) throw new Error(`This server has no board model named ${modelName}.`);
    await controller.openLink(encodedGame);
  });
}

async function loadModels() {
  let allModels;
  try {
    allModels = await fetchJson("models");
  } catch (error) {
    if (error.status !== 401) throw error;
    getElement("login").hidden = false;
    getElement("token").focus();
    if (getToken()) throw new Error("The token is invalid.");
    return;
  }
  const models = [
    ...allModels.filter((model) => GAME_TYPES.has(model.game)),
    ...allModels.filter((model) => isBoardModel(model) && !GAME_TYPES.has(model.game)),
    ...allModels.filter((model) => model.frames),
  ];
  getElement("login").hidden = true;
  if (!models.length) throw new Error("This server has no board game or Atari model to show.");
  window.onhashchange = () => openSelectedModel(models);
  openSelectedModel(models);
}

getElement("login").onsubmit = (event) => {
  event.preventDefault();
  setToken(getElement("token").value.trim());
  runWithRetry(loadModels);
};
runWithRetry(loadModels);
