// Loads a position or a record from pasted text or a file.

import { fetchJson } from "../api.js";
import { showDialog } from "../dialog.js";
import { getElement, setText } from "../dom.js";
import { runWithRetry } from "../failure.js";
import { formatPlayers } from "./record_header.js";

const INPUT_ERROR_STATUSES = [413, 422];

// `onRecord` receives a `Record`, and a list of the parts that could not be read. It is called even
// after `signal` is aborted, so that a game is not lost when the user leaves while it loads.
export function bindImportForm(model, gameType, signal, onRecord) {
  let requestCount = 0;

  function showGameChoice(games, source) {
    showDialog("Choose a game", games.map(({ players, result, event }, index) => ({
      label: `${index + 1}. ${formatPlayers(players, gameType)}`,
      detail: [event, result?.text].filter(Boolean).join(" · "),
      onChoose: () => loadRecord({ ...source, index }),
    })));
  }

  // `source` holds the fields of the request: `text` or `file`, and perhaps `index`.
  const loadRecord = (source) => runWithRetry(async () => {
    requestCount += 1;
    const requestNumber = requestCount;
    setText("import-error", "");
    try {
      const { games, record, warnings } = await fetchJson("records/read", { model: model.name, ...source });
      if (requestNumber !== requestCount) return;
      if (record) onRecord(record, warnings);
      if (signal.aborted) return;
      if (!record) showGameChoice(games, source);
    } catch (error) {
      if (signal.aborted) return;
      if (!INPUT_ERROR_STATUSES.includes(error.status)) throw error;
      setText("import-error", error.message);
    }
  });

  setText("import-error", "");
  getElement("import-text").placeholder = gameType.importHint;
  getElement("import-form").onsubmit = (event) => {
    event.preventDefault();
    loadRecord({ text: getElement("import-text").value });
  };
  getElement("open-file").onclick = () => getElement("import-file").click();
  getElement("import-file").onchange = ({ target }) => {
    const [file] = target.files;
    target.value = ""; // so that the same file can be chosen again
    if (file) runWithRetry(async () => loadRecord({ file: (await file.bytes()).toBase64() }));
  };
}
