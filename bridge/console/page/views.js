// The pages that refresh by themselves. A view takes the address's parameters, and returns its
// fixed `head` and a `refresh` that makes the rest from the latest status.
import { get, post } from "./api.js";
import { History, charts, priorityChart } from "./charts.js";
import { badge, card, count, duration, html, link, pairs, size, table, tiles } from "./dom.js";
import { busMap } from "./map.js";

const ROWS_SHOWN = 200;
const DEAD_LETTERS = "_SYSTEM.Exception.Destination";
const QUEUE_COLUMNS = [
  ["Waiting", "depth", count],
  ["In flight", "in_flight", count],
  ["Consumers", "consumers", count],
  ["Oldest", "oldest_seconds", duration],
];
const DUTY_COLUMNS = [
  ["State", (row) => row.state && badge(row.state)],
  ["Retry in", "retry_in_seconds", duration],
  ["Last error", "last_error"],
];

export const totals = new History();

export const heading = (title, note, ...actions) =>
  html("div", { class: "heading" },
    html("h1", {}, title), html("span", { class: "muted" }, note), actions);

function rateTiles(history) {
  const rate = (key) => (history.latest(key) == null ? "–" : `${count(history.latest(key))}/s`);
  return [["Arriving", rate("in")], ["Leaving", rate("out")]];
}

export const overview = () => ({
  refresh(status) {
    if (!status.buses) return card("Standby", "Another process owns the store; this one waits.");
    const dead = status.buses.filter((bus) => bus.dead_letters > 0);
    const deadCount = dead.reduce((sum, bus) => sum + bus.dead_letters, 0);
    const review = (bus) => link(`${bus.name} (${count(bus.dead_letters)})`, "messages",
      { bus: bus.name, queue: DEAD_LETTERS });
    return [
      tiles(["Waiting", count(status.depth)], ...rateTiles(totals),
        ["Dead letters", count(deadCount), deadCount ? "bad" : ""],
        ["Connections", count(status.connections)],
        ["Store", size(status.store.size), status.store.short_of_space ? "bad" : ""]),
      status.problems.length + dead.length > 0 && html("ul", { class: "notice warn" },
        status.problems.map((problem) => html("li", {}, problem)),
        dead.length > 0 && html("li", { class: "review" }, "Review dead letters:",
          dead.map(review))),
      card("Buses and links", busMap(status.buses, status.links)),
      charts(totals),
    ];
  },
});

// A table with a search box, deepest rows first.
function listing(title, path, columns) {
  return ({ bus }, redraw) => {
    const search = html("input", { type: "search", placeholder: "Filter", oninput: redraw });
    return {
      head: heading(title, bus, search),
      async refresh() {
        const wanted = search.value.toLowerCase();
        const rows = (await get(path, { bus }))
          .filter((row) => Object.values(row).some((value) =>
            typeof value === "string" && value.toLowerCase().includes(wanted)))
          .sort((a, b) => (b.depth ?? 0) - (a.depth ?? 0));
        return card(null, table(columns, rows.slice(0, ROWS_SHOWN)),
          rows.length > ROWS_SHOWN && html("p", { class: "empty" },
            `The first ${ROWS_SHOWN} of ${count(rows.length)}. Filter to see the others.`));
      },
    };
  };
}

const browse = (row, target) =>
  row.depth > 0 && link("Browse", "messages", { bus: row.bus, ...target });

export const destinations = listing("Destinations", "destination/list", [
  ["Name", ({ bus, name, kind }) =>
    kind === "foreign" ? name : link(name, "destination", { bus, name })],
  ["Bus", "bus"],
  ["Kind", (row) =>
    [row.kind, row.target && ` → ${row.target}`, row.orphaned && badge("orphaned")]],
  ...QUEUE_COLUMNS,
  ["Expired", "expired", count],
  ["Dead-lettered", "dead_lettered", count],
  ["", (row) => row.kind === "queue" && browse(row, { queue: row.name })],
]);

export const subscriptions = listing("Subscriptions", "subscription/list", [
  ["Name", "name"], ["Bus", "bus"], ["Topic space", "topic_space"], ["Pattern", "pattern"],
  ["Kind", "kind"], ["Client", "client"], ...QUEUE_COLUMNS,
  ["", (row) => browse(row, { subscription: row.id })],
]);

export const links = listing("Links", "link/list", [
  ["Foreign bus", ({ bus, name }) => link(name, "link", { bus, name })],
  ["From", "bus"], ["Kind", "kind"],
  ["Through", (row) => row.url ?? row.next_hop],
  ["Waiting", "depth", count], ["Oldest", "oldest_seconds", duration], ...DUTY_COLUMNS,
]);

export const connections = listing("Connections", "connection/list", [
  ["Id", "id"], ["Bus", "bus"], ["Role", "role"], ["User", "user"], ["Container", "container"],
  ["From", "peer"], ["Age", "age_seconds", duration], ["Links", "links", count],
  ["Received", "received", count], ["Sent", "sent", count],
]);

export function destination({ bus, name }) {
  const history = new History();
  return {
    async refresh(status) {
      const row = await get("destination/show", { bus, name });
      const head = heading(name, `${row.kind} on ${bus}`,
        row.kind === "queue" && link("Browse messages", "messages", { bus, queue: name }));
      const attributes = card("Attributes in force", pairs({ ...row.attributes, ...row.in_force }));
      if (row.depth == null) return [head, attributes];
      history.add(row, status.now);
      return [
        head,
        tiles(...QUEUE_COLUMNS.map(([title, key, format]) => [title, format(row[key])]),
          ...rateTiles(history)),
        charts(history),
        html("div", { class: "columns" }, attributes,
          row.depth_by_priority &&
            card("Waiting, by priority", priorityChart(row.depth_by_priority))),
      ];
    },
  };
}

export function linkDetail({ bus, name }, redraw, act) {
  const button = (label, path) =>
    html("button", { onclick: () => act(() => post(path, { bus, name })) }, label);
  const duties = (title, rows) => {
    const shared = DUTY_COLUMNS.map(([, key]) => key).concat("state");
    const keys = Object.keys(rows[0] ?? {}).filter((key) => !shared.includes(key));
    const columns = keys.map((key) => [key.replaceAll("_", " "), key]);
    return rows.length > 0 && card(title, table([...columns, ...DUTY_COLUMNS], rows));
  };
  return {
    head: heading(name, `link from ${bus}`,
      link("Browse messages", "messages", { bus, link: name }),
      button("Stop", "link/stop"), button("Start", "link/start")),
    async refresh() {
      const row = await get("link/show", { bus, name });
      return [
        tiles(["State", badge(row.state)], ["Kind", row.kind], ["Waiting", count(row.depth)],
          ["Oldest", duration(row.oldest_seconds)], ["Retry in", duration(row.retry_in_seconds)]),
        card("Connection", pairs({
          url: row.url, "next hop": row.next_hop,
          "last error": row.last_error, warning: row.warning,
        })),
        card("Transmission queues", table([["Address", "address"], ["Waiting", "depth", count],
          ["Oldest", "oldest_seconds", duration], ...DUTY_COLUMNS],
          row.lanes.slice(0, ROWS_SHOWN))),
        duties("Pulls", row.pulls),
        duties("Topic space mappings", row.mappings),
      ];
    },
  };
}
