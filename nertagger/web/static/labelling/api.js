// The server, and what a tab remembers across a reload: its name, the token, and unsent marks.

import { post } from "../requests.js";

const PATIENCE_MS = 60_000;

export const remember = (key, value) => sessionStorage.setItem(key, JSON.stringify(value));
export const recall = (key) => JSON.parse(sessionStorage.getItem(key));
export const forget = (key) => sessionStorage.removeItem(key);

if (!recall("tab")) remember("tab", String(Math.random()));
// A fragment reaches no server's log. It leaves the address bar too.
const token = new URLSearchParams(location.hash.slice(1)).get("token");
if (token) {
  remember("token", token);
  history.replaceState(null, "", location.pathname);
}
addEventListener("hashchange", () => location.reload());

export function ask(route, body = {}) {
  return post(`api/${route}`, { tab: recall("tab"), ...body }, recall("token") ?? "", AbortSignal.timeout(PATIENCE_MS));
}
