// Chooses the view from the address, refreshes it, and handles logging in.
import * as api from "./api.js";
import { badge, duration, html, morph } from "./dom.js";
import { messages } from "./messages.js";
import * as views from "./views.js";

const REFRESH_MS = 2000;
const VIEWS = new Map(Object.entries({
  overview: views.overview,
  destinations: views.destinations,
  destination: views.destination,
  subscriptions: views.subscriptions,
  links: views.links,
  link: views.linkDetail,
  connections: views.connections,
  messages,
}));

const [account, login, server, trouble] =
  ["account", "login", "server", "trouble"].map((id) => document.getElementById(id));
const main = document.querySelector("main");
const problems = { refresh: "", action: "" };
let view, timer, turn = 0, afterLogin = null, hasAsked = false;

function report(source, message) {
  problems[source] = message;
  trouble.textContent = problems.action || problems.refresh;
  trouble.hidden = !trouble.textContent;
}

function askToLogIn(then) {
  afterLogin = then;
  login.querySelector(".error").textContent = "";
  if (!login.open) login.showModal();
}

// Runs what the operator asked for, after a login if it needs one.
async function act(action) {
  report("action", "");
  try {
    await action();
    refresh();
  } catch (error) {
    report("action", error.message);
    if (error.status === 401) askToLogIn(() => act(action));
  }
}

async function refresh() {
  const mine = ++turn;
  clearTimeout(timer);
  try {
    const status = await api.get("status");
    if (status.buses) views.totals.add(status, status.now);
    const content = await view.refresh?.(status);
    if (mine !== turn) return;
    const uptime = duration(status.uptime_seconds);
    server.replaceChildren(badge(status.state), `${status.version}, up ${uptime}`);
    morph(main.lastChild, html("div", {}, content));
    report("refresh", "");
  } catch (error) {
    if (mine !== turn) return;
    report("refresh", error.message);
    if (!error.status) server.replaceChildren(badge("down"));
    if (error.status === 401) {
      api.logOut();
      showUser();
      if (!hasAsked) askToLogIn(refresh);
      hasAsked = true;
    }
  }
  timer = setTimeout(refresh, REFRESH_MS);
}

function navigate() {
  const [, wanted, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  const name = VIEWS.has(wanted) ? wanted : "overview";
  for (const tab of document.querySelectorAll("nav a"))
    tab.classList.toggle("current", tab.hash.startsWith(`#${name}`));
  report("action", "");
  view = VIEWS.get(name)(Object.fromEntries(new URLSearchParams(query)), refresh, act);
  main.replaceChildren(html("div", {}, view.head), html("div"));
  refresh();
}

function showUser() {
  account.textContent = api.user ? `Log out ${api.user}` : "Log in";
}

account.addEventListener("click", () => {
  if (!api.user) return askToLogIn(navigate);
  api.logOut();
  showUser();
  location.hash = "overview";
  navigate();
});

const form = login.querySelector("form");
form.elements.cancel.addEventListener("click", () => login.close());
login.addEventListener("close", () => form.reset());
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    await api.logIn(form.elements.user.value, form.elements.password.value);
  } catch (error) {
    login.querySelector(".error").textContent = error.message;
    return;
  }
  login.close();
  showUser();
  afterLogin();
});

addEventListener("hashchange", navigate);
navigate();
