// The banner that reports a failed request, and offers to repeat it.

import { getElement, setText, showBusyUntil } from "./dom.js";

export function hideFailure() {
  getElement("failure").hidden = true;
  setText("failure-text", "");
}

// A cancelled request is not a failure. After a 401, only a reload prompts for a new token.
export function showFailure(error, retry) {
  if (error.name === "AbortError") return;
  getElement("failure").hidden = false;
  setText("failure-text", error.field ? `${error.message} (${error.field})` : error.message);
  getElement("dismiss").onclick = hideFailure;
  getElement("retry").onclick = () => {
    hideFailure();
    if (error.status === 401) location.reload();
    else retry();
  };
}

// Run the asynchronous `task`, and offer to run it again if it fails.
export const runWithRetry = (task) =>
  showBusyUntil(task()).catch((error) => showFailure(error, () => runWithRetry(task)));
