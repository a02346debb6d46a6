// Asking the page's own server. A relative path also works behind a proxy's prefix.

export class Refusal extends Error {
  /** The status is 0 if no answer came. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** Returns the status and the JSON of any answer. */
export async function send(method, path, body, token, signal) {
  if (/[^ -~]/.test(token)) throw new Refusal("That token is wrong.", 401);
  const headers = { "Content-Type": "application/json" };
  if (token) headers.Authorization = `Bearer ${token}`;
  try {
    const response = await fetch(path, { method, headers, body, signal });
    return [response.status, await response.json()];
  } catch {
    throw new Refusal("The server did not answer. Is it still running?", 0);
  }
}

/** Returns the JSON of a good answer, and throws a Refusal that a person can read for any other. */
export async function post(path, body, token, signal) {
  const [status, answer] = await send("POST", path, JSON.stringify(body), token, signal);
  if (status === 401) throw new Refusal(token ? "That token is wrong." : "This server needs its token.", 401);
  if (status !== 200) throw new Refusal(answer.detail, status);
  return answer;
}
