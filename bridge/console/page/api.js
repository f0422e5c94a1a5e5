// Calls the JSON API. The password stays in this module's memory, so a reload logs out.

let authorization = null;
export let user = null;

async function request(path, options = {}, credentials = authorization) {
  const headers = { ...options.headers, ...(credentials && { Authorization: credentials }) };
  let response;
  try {
    // "omit" keeps the browser's own password prompt away.
    response = await fetch(`api/v1/${path}`, { ...options, headers, credentials: "omit" });
  } catch {
    throw new Error("busbridge does not answer");
  }
  const body = await response.json().catch(() => ({ error: response.statusText }));
  if (!response.ok) throw Object.assign(new Error(body.error), { status: response.status });
  return body;
}

export function get(path, parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => value != null && value !== "");
  return request(`${path}?${new URLSearchParams(given)}`);
}

export const post = (path, parameters) =>
  request(path, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(parameters),
  });

export async function logIn(name, password) {
  const bytes = new TextEncoder().encode(`${name}:${password}`);
  const credentials = `Basic ${btoa(String.fromCharCode(...bytes))}`;
  ({ user } = await request("", {}, credentials));
  authorization = credentials;
}

export function logOut() {
  authorization = user = null;
}

// Asks the server what a change would touch, then the operator. Null if they decline.
export async function postConfirmed(path, parameters) {
  const preview = await post(path, parameters);
  if (!preview.confirm) return preview;
  const dialog = document.getElementById("confirm");
  dialog.querySelector("p").textContent = preview.confirm;
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  if (dialog.returnValue !== "yes") return null;
  // "before" spares what arrived while they were thinking.
  return post(path, { ...parameters, before: preview.before, force: true });
}
