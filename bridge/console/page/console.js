// Polls the server, and draws the view that the address names. A view is a function from the
// address's parameters and the latest status to nodes; it keeps no state that Back would miss.
import { announce, markBusy } from "./actions.js";
import * as api from "./api.js";
import { connections } from "./connections.js";
import { deadLetters } from "./dead_letters.js";
import { destination, destinations } from "./destinations.js";
import { html, show } from "./dom.js";
import { duration, href } from "./format.js";
import { linkDetail, links } from "./links.js";
import { askToLogIn, followLoginLink, logOut, refusal } from "./login.js";
import { messages } from "./messages.js";
import { hasOldBus, migration } from "./migration.js";
import { overview } from "./overview.js";
import { search } from "./search.js";
import { subscription, subscriptions } from "./subscriptions.js";
import { transaction, transactions } from "./transactions.js";
import { badge, empty, heading, notice } from "./widgets.js";

const POLL_MS = 1500,
  STALE_MS = 4000,
  GIVE_UP_MS = 10_000;

// `tab` is its title in the navigation, which `when` may hide; `under` names the tab of a detail.
const VIEWS = new Map(
  Object.entries({
    overview: { draw: overview, tab: "Overview" },
    destinations: { draw: destinations, tab: "Destinations" },
    destination: { draw: destination, under: "destinations" },
    subscriptions: { draw: subscriptions, tab: "Subscriptions" },
    subscription: { draw: subscription, under: "subscriptions" },
    links: { draw: links, tab: "Links" },
    link: { draw: linkDetail, under: "links" },
    "dead-letters": { draw: deadLetters, tab: "Dead letters" },
    connections: { draw: connections, tab: "Connections", when: mayAdminister },
    transactions: { draw: transactions, tab: "Transactions", when: mayAdminister },
    transaction: { draw: transaction, under: "transactions" },
    migration: { draw: migration, tab: "Migration", when: hasOldBus },
    messages: { draw: messages },
    search: { draw: search },
  }),
);

function mayAdminister() {
  return !api.session.name || api.administered().length > 0;
}

const [account, server, trouble, searchForm, nav, main] = [
  "#account",
  "#server",
  "#trouble",
  "#search",
  "nav",
  "main",
].map((s) => document.querySelector(s));

let status = null,
  answeredAt = performance.now(),
  pollFailure = null,
  viewFailure = null;
let polls = 0,
  pollTimer,
  drawings = 0,
  wantsFocus = null;

function place(hash = location.hash) {
  const [, name, parameters] = hash.match(/^#?([^?]*)\??(.*)$/s);
  return { name, parameters: Object.fromEntries(new URLSearchParams(parameters)) };
}

function stateOf(silent) {
  if (pollFailure?.status === 503) return "standby";
  if (silent) return "no answer";
  if (status?.store.stalled) return "stalled";
  return status?.store.short_of_space ? "disk full" : status?.state;
}

// Runs by the clock too, so that a server which never answers still shows.
function drawHealth() {
  const age = performance.now() - answeredAt;
  const silent = age > STALE_MS || (pollFailure !== null && !pollFailure.status);
  const state = stateOf(silent),
    failure = pollFailure ?? viewFailure;
  const problem = silent
    ? "busbridge does not answer"
    : failure?.status !== 401 && failure?.message;
  document.body.classList.toggle("stale", Boolean(problem));
  show(
    server,
    state && badge(state),
    status &&
      (problem
        ? `as of ${duration(age / 1000)} ago`
        : `${status.version}, up ${duration(status.uptime_seconds)}`),
  );
  show(trouble, problem && notice("bad", problem, status && ". What you see may be out of date."));
}

function drawFrame(current) {
  const tab = VIEWS.get(current).under ?? current;
  show(
    nav,
    [...VIEWS]
      .filter(([, view]) => view.tab && (view.when?.(status) ?? true))
      .map(([name, view]) =>
        html(
          "a",
          { href: href(name), "data-key": name, "aria-current": name === tab && "page" },
          view.tab,
        ),
      ),
  );
  account.textContent = api.session.name ? `Log out ${api.session.name}` : "Log in";
}

async function contentOf(view, parameters) {
  try {
    if (pollFailure?.status === 401) throw pollFailure;
    if (status === null) return empty("Loading…");
    if (status.buses) return await view.draw(parameters, status);
    return [
      heading("Standby"),
      notice(
        "warn",
        "Another process owns the store. ",
        "This one serves nothing until it takes over.",
      ),
    ];
  } catch (error) {
    if (error.status < 500) return [heading(view.tab ?? "busbridge"), refusal(error)];
    throw error;
  }
}

function moveFocus() {
  const target = wantsFocus?.map((selector) => main.querySelector(selector)).find(Boolean);
  if (!target) return;
  wantsFocus = null;
  if (document.activeElement.form !== searchForm) target.focus();
}

async function draw() {
  const mine = ++drawings,
    { name: wanted, parameters } = place();
  const name = VIEWS.has(wanted) ? wanted : "overview";
  drawFrame(name);
  try {
    const content = await contentOf(VIEWS.get(name), parameters);
    if (mine !== drawings) return;
    const hadFocus = main.contains(document.activeElement);
    show(main, content);
    if (hadFocus && !main.contains(document.activeElement)) wantsFocus ??= ["h1"];
    viewFailure = null;
  } catch (error) {
    if (mine !== drawings) return;
    viewFailure = error;
  }
  main.ariaBusy = null;
  document.title = `${main.querySelector("h1")?.textContent ?? "Console"} – busbridge`;
  markBusy();
  moveFocus();
  drawHealth();
}

async function poll() {
  const mine = ++polls,
    options = { signal: AbortSignal.timeout(GIVE_UP_MS) };
  clearTimeout(pollTimer);
  let fresh = null,
    failure = null;
  try {
    await api.readSession(options);
    fresh = await api.get("status", { samples: true }, options);
  } catch (error) {
    failure = error;
  }
  if (failure?.loggedOut) announce("warn", "Your login has ended.");
  if (mine !== polls) return;
  // After an outage or a restart, nothing that was kept can be trusted.
  if (fresh && (pollFailure || fresh.pid !== status?.pid)) api.forget();
  else api.forgetLive();
  if (fresh || failure.status) answeredAt = performance.now();
  status = fresh ?? status;
  pollFailure = failure;
  pollTimer = setTimeout(poll, failure?.loggedOut ? 0 : POLL_MS);
  drawHealth();
  if (fresh || failure.status === 401) draw();
}

function navigate(from) {
  const { name, parameters } = place();
  if (name === "login") {
    history.replaceState(null, "", href("overview"));
    return followLoginLink(parameters.link);
  }
  searchForm.elements.q.value = (name === "search" && parameters.q) || "";
  if (name !== from?.name) {
    api.forget();
    show(main, empty("Loading…"));
    wantsFocus = ["#message h2", ...(from ? ["h1"] : [])];
  } else if (parameters.open !== from.parameters.open) {
    wantsFocus = ["#message h2", `#open-${CSS.escape(from.parameters.open)}`, "h1"];
  }
  main.ariaBusy = "true";
  draw();
}

searchForm.onsubmit = (event) => {
  event.preventDefault();
  api.forget();
  location.hash = href("search", { q: searchForm.elements.q.value.trim() });
  draw();
};
account.onclick = () => (api.session.name ? logOut() : askToLogIn());
addEventListener("hashchange", ({ oldURL }) => navigate(place(new URL(oldURL).hash)));
addEventListener("redraw", draw);
addEventListener("poll", poll);
// A hidden tab's timers run late, which is no fault of the server.
addEventListener("visibilitychange", poll);
matchMedia("(max-width: 700px)").onchange = draw;
setInterval(drawHealth, 500);

if (JSON.rawJSON) {
  navigate(null);
  poll();
} else {
  announce("bad", "This browser is too old: it would round long numbers.");
}
