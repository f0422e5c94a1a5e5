// Links to foreign buses.
import { action, confirm } from "./actions.js";
import { live, may, mayBrowse, nothing, post } from "./api.js";
import { count, duration } from "./format.js";
import { badge, card, filterBox, heading, link, listing, pairs, table, tiles } from "./widgets.js";

// A link that is connected may still move nothing.
export const linkState = ({ state, lanes, pulls, mappings }) =>
  state === "up" && [...lanes, ...pulls, ...mappings].some((part) => part.state === "blocked")
    ? "blocked"
    : state;

const lastError = ({ last_error, last_error_seconds }) =>
  last_error && last_error_seconds != null
    ? `${last_error} (${duration(last_error_seconds)} ago)`
    : last_error;

const BACKLOG = [
  ["Waiting", "depth", count],
  ["Oldest", "oldest_seconds", duration],
];
const FAILURE = [
  ["Retry in", "retry_in_seconds", duration],
  ["Last error", (row) => lastError(row) ?? "–"],
];
const PART_STATE = ["State", (row) => (row.state ? badge(row.state) : "–")];

export async function links(parameters) {
  const columns = [
    ["Foreign bus", ({ bus, name }) => link(name, "link", { bus, name })],
    ["State", (row) => badge(linkState(row))],
    ["From", "bus"],
    ["Kind", "kind"],
    ["Through", (row) => row.url ?? row.next_hop ?? "–"],
    ...BACKLOG,
    ...FAILURE,
  ];
  return [
    heading("Links", parameters.bus, filterBox("links", parameters)),
    listing(
      columns,
      await live("link/list", { bus: parameters.bus }),
      parameters.filter,
      nothing("links"),
      (row) => `${row.bus}\n${row.name}`,
    ),
  ];
}

function switchOf({ bus, name, state }) {
  const stop = async () =>
    (await confirm(
      `Stop the link from '${bus}' to '${name}'?`,
      "Its messages wait until it is started again, also across restarts.",
    )) && post("link/stop", { bus, name });
  const button =
    state === "stopped"
      ? action("Start", () => post("link/start", { bus, name }))
      : action("Stop", stop);
  button.dataset.key = "switch";
  return button;
}

export async function linkDetail({ bus, name }) {
  const row = await live("link/show", { bus, name }),
    direct = row.state !== "indirect";
  const parts = (title, rows, first, ...columns) =>
    rows.length > 0 && card(title, table([first, PART_STATE, ...columns, ...FAILURE], rows));
  return [
    heading(
      name,
      `link from ${bus}`,
      mayBrowse(bus) && direct && link("Browse messages", "messages", { bus, link: name }),
      may("administer", bus) && direct && switchOf(row),
    ),
    tiles(
      ["State", badge(linkState(row))],
      ["Kind", row.kind],
      ["Waiting", count(row.depth)],
      ["Oldest", duration(row.oldest_seconds)],
      ["Retry in", duration(row.retry_in_seconds)],
    ),
    card(
      "Connection",
      pairs({
        url: row.url ?? (direct ? "none: it connects here, or is in this process" : null),
        "next hop": row.next_hop,
        "last error": lastError(row),
        warning: row.warning,
      }),
    ),
    card(
      "Transmission queues",
      table(
        [["Address", "address"], PART_STATE, ...BACKLOG, ...FAILURE],
        row.lanes.slice(0, 200),
        "No messages wait for this link.",
      ),
    ),
    parts("Messaging engines", row.engines ?? [], ["Engine", "id"], ["From", "peer"], BACKLOG[0]),
    parts("Pulls", row.pulls, ["From", "from"], ["To", "to"]),
    parts("Topic space mappings", row.mappings, ["Remote", "remote"], ["Local", "local"]),
  ];
}
