// Copies or downloads the game in each of its formats, and copies a link to it.

import { fetchJson } from "../api.js";
import { copyText } from "../clipboard.js";
import { createHtml, getElement, setChildren, setText } from "../dom.js";
import { runWithRetry } from "../failure.js";
import { createLink } from "../state/link.js";
import { getPlayers } from "./record_header.js";

export function clearExport() {
  getElement("export-text").hidden = true;
  setText("export-status", "");
}

async function copyExport(name, textPromise) {
  const isCopied = await copyText(textPromise, getElement("export-text"));
  const status = isCopied ? "copied." : "selected. The browser blocks this button, so copy it manually.";
  setText("export-status", `${name} ${status}`);
}

function downloadFile(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  createHtml("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

function createRow(name, description, actions) {
  const buttons = Object.entries(actions).map(([verb, action]) =>
    createHtml("button", { "aria-label": `${verb} ${name}`, onclick: () => runWithRetry(action) }, verb));
  return createHtml("div", {}, createHtml("span", {}, name, createHtml("small", {}, ` ${description}`)), buttons);
}

// `formats` is a view's. `getGame` returns the game that is shown.
export function showExportButtons(model, formats, getGame) {
  const createFormatRow = ({ name, extension, description }) => {
    const fetchText = async () => {
      const { record, currentIndex } = getGame().tree.serialize();
      record.players = getPlayers(getGame(), model, "Human");
      return (await fetchJson("records/write", { model: model.name, record, node: currentIndex, format: name })).text;
    };
    return createRow(name, description, {
      Copy: () => copyExport(name, fetchText()),
      Download: async () => downloadFile(`${model.name}.${extension}`, await fetchText()),
    });
  };
  const linkRow = createRow("Link", "the game, open at this move", {
    Copy: () => copyExport("Link", createLink(model.name, getGame())),
  });
  setChildren(getElement("export-buttons"), formats.map(createFormatRow), linkRow);
}
