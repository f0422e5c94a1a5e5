// Where a message is, by an order number or any id.
import { kept } from "./api.js";
import { duration } from "./format.js";
import { PREVIEW } from "./messages.js";
import { card, empty, heading, link, table } from "./widgets.js";

const FOUND_MAX = 50;

export async function search({ q }) {
  if (!q)
    return [heading("Find a message"), card(null, empty("Type an order number or an id above."))];
  const rows = await kept("message/find", { match: q });
  const columns = [
    [
      "Waits on",
      ({ bus, queue, queue_id, id }) =>
        link(queue, "messages", { bus, queue: `@${queue_id}`, match: q, open: id }),
    ],
    ["State", "state"],
    ["Bus", "bus"],
    ["Age", "age_seconds", duration],
    ["Message id", "message_id"],
    ["Reason", "reason"],
    PREVIEW,
  ];
  return [
    heading(q, "search"),
    card(
      "Where it is now",
      table(
        columns,
        rows,
        "It waits on no queue that you may browse.",
        (row) => `${row.queue_id} ${row.id}`,
      ),
      rows.length === FOUND_MAX && empty(`Only the first ${FOUND_MAX} are shown.`),
    ),
  ];
}
