// Calls to the console's server. The key stays in this tab, and goes only in a header.

export const events = new EventTarget(); // "locked": a call needs a key that this tab lacks

export const key = {
  get: () => sessionStorage.getItem("key"),
  set: (value) => (value ? sessionStorage.setItem("key", value) : sessionStorage.removeItem("key")),
};

export class ApiError extends Error {
  constructor({ reason, message }) {
    super(message);
    this.reason = reason;
  }
}

export async function request(name, parameters = {}, { body, signal } = {}) {
  let response;
  try {
    response = await fetch(`api/${name}?${new URLSearchParams(parameters)}`, {
      method: body ? "POST" : "GET",
      headers: key.get() ? { authorization: `Bearer ${key.get()}` } : {},
      body,
      signal,
    });
  } catch (error) {
    if (signal?.aborted) throw error;
    const message = "the console's own server does not answer; is it still running?";
    throw new ApiError({ reason: "OFFLINE", message });
  }
  if (response.ok) return response;
  if (response.status === 401) events.dispatchEvent(new Event("locked"));
  const plain = { reason: "INTERNAL", message: `the console answered with status ${response.status}` };
  throw new ApiError(await response.json().catch(() => plain));
}

export const call = async (...parts) => (await request(...parts)).json();

let shared;
/** `GetInfo`, asked once for everything that is drawn at about the same time. */
export function info() {
  if (!shared) {
    shared = call("info");
    const forget = () => (shared = null);
    shared.then(() => setTimeout(forget, 200), forget);
  }
  return shared;
}
