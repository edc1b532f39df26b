// The HTTP API. Every failure is thrown as an Error whose message can be shown to the user. If the
// server answered, it also has the `status` and the request's invalid `field`.

import { formatSentence } from "./format.js";

export const getToken = () => sessionStorage.getItem("token");

export const setToken = (token) => sessionStorage.setItem("token", token);

const createApiError = ({ error: { cause, status, field } }) =>
  Object.assign(new Error(formatSentence(cause)), { status, field });

function throwNetworkError(error) {
  throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
}

async function sendRequest(path, body, signal) {
  const headers = { "Content-Type": "application/json" };
  if (getToken()) headers.Authorization = `Bearer ${getToken()}`;
  const options = body ? { method: "POST", body: JSON.stringify(body) } : {};
  const response = await fetch(path, { ...options, headers, signal }).catch(throwNetworkError);
  if (response.ok) return response;
  const fallback = { error: { cause: `The server responded with status ${response.status}.` } };
  throw createApiError(await response.json().catch(() => fallback));
}

export async function fetchJson(path, body, signal) {
  const response = await sendRequest(path, body, signal);
  const reply = await response.json().catch(throwNetworkError);
  signal?.throwIfAborted();
  return reply;
}

// Yield the data of each server-sent event, up to and including `final`.
export async function* fetchEvents(path, body, signal) {
  const response = await sendRequest(path, body, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let buffer = "";
  while (true) {
    const { value, done } = await reader.read().catch(throwNetworkError);
    if (done) throw new Error("The stream ended before its final reply.");
    const events = (buffer + value).split("\n\n");
    buffer = events.pop();
    for (const event of events) {
      const [, name, data] = event.match(/^event: (.*)\ndata: (.*)$/s);
      if (name === "error") throw createApiError(JSON.parse(data));
      signal.throwIfAborted();
      yield JSON.parse(data);
      if (name === "final") return;
    }
  }
}
