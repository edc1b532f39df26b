// The shell command that repeats the displayed search.

import { getToken } from "../api.js";
import { copyText } from "../clipboard.js";
import { getElement } from "../dom.js";

const quoteForShell = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function showCurlCommand(body) {
  const url = quoteForShell(new URL("act", location).href);
  const header = getToken() ? ' -H "Authorization: Bearer $MUZERO_TOKEN"' : "";
  const field = getElement("curl");
  field.value = `curl ${url}${header} -d ${quoteForShell(JSON.stringify(body))}`;
  getElement("copy-curl").onclick = () => copyText(Promise.resolve(field.value), field);
}
