// Who is connected, and who consumes from a destination.
import { action, postConfirmed } from "./actions.js";
import { administered, live, session } from "./api.js";
import { count, duration } from "./format.js";
import { orRefusal } from "./login.js";
import { card, empty, filterBox, heading, hiddenTitle, listing, table } from "./widgets.js";

const WHO = [
  ["User", "user"],
  ["Client id", "container"],
  ["From", "peer"],
];
const CLOSE = [
  hiddenTitle("Actions"),
  ({ id }) =>
    action("Close", () =>
      postConfirmed("connection/close", { id }, "Its unacknowledged messages return."),
    ),
];

export async function connections(parameters) {
  const rows = await live("connection/list");
  const columns = [
    ["Id", "id"],
    ["Bus", "bus"],
    ["Role", "role"],
    ...WHO,
    ["Age", "age_seconds", duration],
    ["Links", "links", count],
    ["Received", "received", count],
    ["Sent", "sent", count],
    CLOSE,
  ];
  const seesAll =
    !session.hides_buses && administered().length === Object.keys(session.buses).length;
  return [
    heading(
      "Connections",
      !seesAll && "on the buses that you administer",
      filterBox("connections", parameters),
    ),
    administered().length === 0
      ? card(null, empty("You may not see connections: that takes a bus's administrator."))
      : listing(columns, rows, parameters.filter, "No connections.", (row) => row.id),
  ];
}

export async function consumersOf(bus, name) {
  const columns = [
    ["Connection", "id"],
    ...WHO,
    ["Address", (row) => [row.address, row.browser && " (browsing)"]],
    ["Credit", "credit", count],
    ["In flight", "unsettled", count],
    CLOSE,
  ];
  return card(
    "Consumers",
    await orRefusal(async () =>
      table(
        columns,
        (await live("destination/consumers", { bus, name })).slice(0, 200),
        "No consumers.",
        (row) => `${row.id} ${row.name}`,
      ),
    ),
  );
}
