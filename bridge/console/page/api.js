// Calls the JSON API, remembers its answers between drawings, and keeps the login.
import { query } from "./format.js";

const TOKEN = "busbridge-session";

// Who is logged in, and their roles on each bus.
export let session = { name: null, buses: {} };

// JavaScript would round an integer past 2^53, so such a number keeps its digits.
const keepDigits = (key, value, { source }) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) ? JSON.rawJSON(source) : value;

async function request(path, options = {}, credentials = null) {
  const token = credentials ? null : localStorage.getItem(TOKEN);
  const Authorization = credentials ?? (token && `Session ${token}`);
  const headers = { ...options.headers, ...(Authorization && { Authorization }) };
  let response, body;
  try {
    // "omit" keeps the browser's own password prompt away.
    response = await fetch(`api/v1/${path}`, { ...options, headers, credentials: "omit" });
    body = await response.text();
  } catch {
    throw new Error("busbridge does not answer");
  }
  const isJson = response.headers.get("Content-Type") === "application/json";
  const answer = isJson ? JSON.parse(body, keepDigits) : { error: response.statusText };
  if (response.ok) return answer;
  const loggedOut = response.status === 401 && token !== null;
  if (loggedOut && token === localStorage.getItem(TOKEN)) localStorage.removeItem(TOKEN);
  throw Object.assign(new Error(answer.error), { status: response.status, loggedOut });
}

export const get = (path, parameters = {}, options = {}) =>
  request(`${path}?${query(parameters)}`, options);

export const post = (path, parameters = {}, credentials = null) =>
  request(
    path,
    {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(parameters),
    },
    credentials,
  );

const answers = new Map();

function remembered(path, parameters, isLive) {
  const key = `${path}?${query(parameters)}`;
  if (!answers.has(key)) {
    const entry = { promise: get(path, parameters) };
    entry.promise.then(
      () => (entry.expires = isLive),
      () => (entry.expires = true),
    );
    answers.set(key, entry);
  }
  return answers.get(key).promise;
}

// Asked again at each poll.
export const live = (path, parameters = {}) => remembered(path, parameters, true);
// For what reads messages, and so may be costly: kept until `forget`, unless it failed.
export const kept = (path, parameters = {}) => remembered(path, parameters, false);

export const forget = () => answers.clear();

export function forgetLive() {
  for (const [key, { expires }] of answers) if (expires) answers.delete(key);
}

export async function readSession(options) {
  const before = JSON.stringify(session);
  try {
    session = await get("session", {}, options);
  } catch (error) {
    if (error.status === 401) session = { name: null, buses: {} };
    throw error;
  } finally {
    if (JSON.stringify(session) !== before) forget();
  }
}

// `role` is administer, browse or send. The server decides; this only hides what it would refuse.
export function may(role, bus, destination) {
  if (!Object.hasOwn(session.buses, bus)) return false;
  const roles = session.buses[bus];
  return (Object.hasOwn(roles.destinations, destination) ? roles.destinations[destination] : roles)[
    role
  ];
}

// Subscriptions and links have no roles of their own, and are for administrators. Before a login
// the answer is yes, which leads to the login.
export const mayBrowse = (bus, queue) =>
  !session.name || (may("browse", bus, queue) && (queue != null || may("administer", bus)));

export const administered = () =>
  Object.keys(session.buses).filter((bus) => may("administer", bus));

// What an empty list of `things` means.
export const nothing = (things) =>
  session.hides_buses ? `No ${things} on the buses that you may see.` : `No ${things}.`;

export async function logIn(credentials) {
  const { token } = await post("session/open", {}, credentials);
  localStorage.setItem(TOKEN, token);
}

export async function logOut() {
  try {
    await post("session/close");
  } finally {
    localStorage.removeItem(TOKEN);
  }
}
