// Where a message is and what has happened to it, by an order number or any id.
import { kept, session } from "./api.js";
import { redraw } from "./dom.js";
import { duration, text } from "./format.js";
import { loginNeeded, orRefusal } from "./login.js";
import { PREVIEW } from "./messages.js";
import { card, empty, heading, link, notice, table } from "./widgets.js";

const FOUND_MAX = 50,
  EVENTS_SHOWN = 500;

const joined = (...parts) => parts.filter(Boolean).join(", ") || "–";

const EVENT_COLUMNS = [
  ["Time", "time"],
  ["Event", "event"],
  [
    "Where",
    (row) => joined(row.destination, row.subscription && `subscription ${row.subscription}`),
  ],
  ["Bus", (row) => [text(row.bus), row.target_bus && ` → ${row.target_bus}`]],
  ["Message id", "message_id"],
  ["By", (row) => joined(row.user, row.by)],
  [
    "Detail",
    (row) =>
      joined(
        row.detail,
        row.to && `to ${row.to}`,
        row.next_bus && `to bus ${row.next_bus}`,
        row.next_id && `there ${row.next_id}`,
      ),
  ],
];

// Reading every queue can take long, so this gives null until then, and history need not wait.
async function waitingMessages(match) {
  const answer = kept("message/find", { match }),
    rows = await Promise.race([answer, null]);
  if (rows === null) answer.then(redraw, redraw);
  return rows;
}

function whereabouts(rows, match) {
  if (rows === null) return empty("Reading the queues…");
  const columns = [
    [
      "Waits on",
      ({ bus, queue, queue_id, id }) =>
        link(queue, "messages", { bus, queue: `@${queue_id}`, match, open: id }),
    ],
    ["State", "state"],
    ["Bus", "bus"],
    ["Age", "age_seconds", duration],
    ["Message id", "message_id"],
    ["Reason", "reason"],
    PREVIEW,
  ];
  return [
    table(
      columns,
      rows,
      "It waits on no queue that you may browse.",
      (row) => `${row.queue_id} ${row.id}`,
    ),
    rows.length === FOUND_MAX && empty(`Only the first ${FOUND_MAX} are shown.`),
  ];
}

// History knows only whole ids. Where a word found one message, that message's id serves.
async function historyOf(word, found) {
  let history = await kept("history", { id: word, full: true });
  const ids = [...new Set(found?.map((row) => row.message_id && text(row.message_id)))];
  if (history.events.length === 0 && ids.length === 1 && ids[0])
    history = await kept("history", { id: ids[0], full: true });
  const { events, note, reaches_back_to } = history;
  return [
    table(
      EVENT_COLUMNS,
      events.slice(-EVENTS_SHOWN),
      "No event that you may see has this as a whole id or recorded property.",
    ),
    events.length > EVENTS_SHOWN && empty(`Only the last ${EVENTS_SHOWN} are shown.`),
    note && notice("warn", `Note: ${note}`),
    reaches_back_to && empty(`History covers durable messages, back to ${reaches_back_to}.`),
  ];
}

export async function search({ q }) {
  if (!q)
    return [heading("Find a message"), card(null, empty("Type an order number or an id above."))];
  if (!session.name) return [heading(q, "search"), loginNeeded("find a message")];
  const found = await waitingMessages(q);
  return [
    heading(q, "search"),
    card("Where it is now", whereabouts(found, q)),
    card("History", await orRefusal(() => historyOf(q, found))),
  ];
}
