// Shows an Atari episode that the server plays.

import { showChart } from "./analysis/chart.js";
import { showCurlCommand } from "./analysis/curl.js";
import { clearReply, showReply } from "./analysis/reply.js";
import { fetchEvents } from "./api.js";
import { getElement, setEnabled, setText, showMode, showPendingTask } from "./dom.js";
import { hideFailure, showFailure } from "./failure.js";
import { bindSettings, getSettings } from "./settings.js";

const HISTORY_STEPS = 300;

export class AtariController {
  constructor(model) {
    this.model = model;
    this.lifetime = new AbortController();
    showMode("atari");
    showPendingTask("");
    setText("history-caption", "The predicted discounted return, over the last 20 seconds.");
    bindSettings(model, () => this.startEpisode());
    getElement("new").addEventListener("click", () => this.startEpisode(), { signal: this.lifetime.signal });
    getElement("stop").onclick = () => this.stopEpisode();
    this.startEpisode();
  }

  stop() {
    this.lifetime.abort();
    this.stopEpisode();
  }

  stopEpisode() {
    this.abortController?.abort();
    setEnabled("stop", false);
  }

  startEpisode() {
    this.stopEpisode();
    this.abortController = new AbortController();
    const { signal } = this.abortController;
    setEnabled("stop", true);
    setText("episode-status", "Starting…");
    getElement("curl").value = "";
    hideFailure();
    this.streamEpisode(signal).catch((error) => {
      if (signal.aborted) return;
      this.stopEpisode();
      clearReply();
      setText("episode-status", "The episode has stopped.");
      showFailure(error, () => this.startEpisode());
    });
  }

  async streamEpisode(signal) {
    const body = { model: this.model.name, simulations: getSettings().simulations };
    const seed = Math.floor(Math.random() * 1e9);
    let values = [];
    let frames = [];
    for await (const step of fetchEvents("watch", { ...body, seed }, signal)) {
      if (!step) break;
      values = [...values, step.reply.value].slice(-HISTORY_STEPS);
      frames = [...frames, step.frame].slice(-this.model.frames);
      getElement("screen").src = `data:image/png;base64,${step.frame}`;
      setText("episode-status", `Score ${step.score} · ${step.reply.move}`);
      showReply(step.reply);
      showCurlCommand({ ...body, state: { frames } });
      showChart("history", [[...values.entries()]], HISTORY_STEPS, { label: "The value at each step", minRange: 1 });
    }
    getElement("episode-status").append(". The episode is over.");
    this.stopEpisode();
  }
}
