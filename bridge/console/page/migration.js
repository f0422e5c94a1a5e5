// Where each destination lives, and whether the old bus can stop. The connectors are asked once for
// each visit or reload.
import { reload } from "./actions.js";
import { kept, nothing } from "./api.js";
import { html } from "./dom.js";
import { count } from "./format.js";
import { badge, card, empty, filterBox, heading, listing, notice } from "./widgets.js";

export const hasOldBus = (status) => Boolean(status?.links?.some((link) => link.kind === "jms"));

const COLUMNS = [
  ["Name", "name"],
  ["Phase", (row) => badge(row.phase)],
  ["Kind", "kind"],
  ["Bus", "bus"],
  ["Old bus", "old_bus"],
  ["Waiting here", "depth", count],
  ["In transit", "in_transit", count],
  ["Waiting there", "old_depth", count],
  ["Delayed there", "delayed", count],
  ["Consumers there", "old_consumers", count],
  ["Waits for", "waits_for"],
];

const bullets = (title, texts) =>
  texts.length > 0 &&
  card(
    title,
    html(
      "ul",
      {},
      texts.map((text) => html("li", {}, text)),
    ),
  );

export async function migration(parameters, status) {
  if (!hasOldBus(status))
    return [heading("Migration"), card(null, empty(nothing("links to a JMS provider")))];
  const { safe, reasons, unseen, destinations } = await kept("migration/status");
  return [
    heading(
      "Migration",
      "as of the last reload",
      filterBox("migration", parameters),
      html("button", { onclick: reload }, "Reload"),
    ),
    safe
      ? notice("good", "The old bus is safe to stop.")
      : notice("warn", "The old bus is not safe to stop."),
    bullets("Why not", reasons),
    bullets("What could not be seen", unseen),
    listing(
      COLUMNS,
      destinations,
      parameters.filter,
      "No destination involves the old bus.",
      (row) => `${row.bus}\n${row.kind}\n${row.name}`,
    ),
  ];
}
