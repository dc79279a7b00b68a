// Requests to the daemon, and the token that they carry.

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const session = {
  get token() {
    return localStorage.getItem("labd-token");
  },
  open(token, name) {
    localStorage.setItem("labd-token", token);
    if (name) localStorage.setItem("labd-name", name);
  },
  close() {
    localStorage.removeItem("labd-token");
    localStorage.removeItem("labd-name");
  },
};

// Throws a Refusal if the daemon says no, and any other error if it does not answer within `seconds`.
export async function send(address, { body, seconds = 60 } = {}) {
  const name = localStorage.getItem("labd-name");
  const json = body && !(body instanceof File);
  const response = await fetch(address, {
    method: body ? "POST" : "GET",
    body: json ? JSON.stringify(body) : body,
    headers: {
      Authorization: `Bearer ${encodeURIComponent(session.token)}`,
      "Labd-Actor": encodeURIComponent(name ? `${name} (page)` : "the page"),
      ...(body && { "Content-Type": json ? "application/json" : "application/yaml" }),
    },
    signal: AbortSignal.timeout(seconds * 1000),
  });
  if (response.ok) return response;
  const said = await response.json().catch(() => null);
  if (!said?.error && response.status > 500) throw new Error(`HTTP ${response.status}`); // a proxy cannot reach it
  throw new Refusal(response.status, said?.error?.message ?? `labd answered with error ${response.status}`);
}

export const api = (path, options) => send(`api/v1/${path}`, options);
