// XA transactions that are prepared and wait for a decision.
import { action, postConfirmed } from "./actions.js";
import { administered, live } from "./api.js";
import { count, duration, href } from "./format.js";
import { badge, card, empty, heading, link, pairs, table } from "./widgets.js";

const WORK = [
  ["Sends", "sends", count],
  ["Acknowledgements", "acknowledgements", count],
];
const OVERRULES = "If the two decisions differ, a database will disagree with the queues.";

export async function transactions() {
  const rows = await live("transaction/list", { all: true });
  const columns = [
    ["Id", ({ bus, id }) => link(id, "transaction", { bus, id })],
    ["State", (row) => badge(row.state)],
    ["Bus", "bus"],
    ["User", "user"],
    ["Client id", "client"],
    ["Age", "age_seconds", duration],
    ...WORK,
  ];
  return [
    heading("Transactions", "in doubt on the buses that you administer, oldest first"),
    card(
      null,
      administered().length > 0
        ? table(columns, rows.slice(0, 200), "No transaction is in doubt.", (row) => row.id)
        : empty("You may not see transactions: that takes a bus's administrator."),
    ),
  ];
}

export async function transaction({ bus, id }) {
  const row = await live("transaction/show", { bus, id });
  const decide = (label, verb, warning) =>
    action(label, async () => {
      const result = await postConfirmed(`transaction/${verb}`, { bus, id }, warning);
      if (result) location.replace(href("transactions"));
      return result;
    });
  return [
    heading(
      `Transaction ${id}`,
      [`on ${bus}`, badge(row.state)],
      row.state === "prepared"
        ? [decide("Commit", "commit", OVERRULES), decide("Roll back", "rollback", OVERRULES)]
        : decide("Forget", "forget"),
    ),
    card(
      "Branch",
      pairs({
        XID: row.xid,
        user: row.user,
        "client id": row.client,
        prepared: `${duration(row.age_seconds)} ago`,
      }),
    ),
    card("What it holds", table([["Queue", "queue"], ...WORK], row.queues, "Nothing.")),
  ];
}
