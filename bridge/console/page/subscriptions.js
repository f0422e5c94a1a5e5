// Subscriptions.
import { action, postConfirmed } from "./actions.js";
import { live, may, mayBrowse, nothing } from "./api.js";
import { href } from "./format.js";
import {
  QUEUE_COLUMNS,
  card,
  filterBox,
  heading,
  hiddenTitle,
  link,
  listing,
  pairs,
  tiles,
} from "./widgets.js";

export const subscriptionTitle = (row) => row.name || row.pattern;

export async function subscriptions(parameters) {
  const columns = [
    ["Name", (row) => link(subscriptionTitle(row), "subscription", { bus: row.bus, id: row.id })],
    ["Bus", "bus"],
    ["Topic space", "topic_space"],
    ["Pattern", "pattern"],
    ["Kind", "kind"],
    ["Client", "client"],
    ...QUEUE_COLUMNS,
    [
      hiddenTitle("Actions"),
      ({ bus, id, depth }) =>
        depth > 0 && mayBrowse(bus) && link("Browse", "messages", { bus, subscription: id }),
    ],
  ];
  return [
    heading("Subscriptions", parameters.bus, filterBox("subscriptions", parameters)),
    listing(
      columns,
      await live("subscription/list", { bus: parameters.bus }),
      parameters.filter,
      nothing("subscriptions"),
      (row) => row.id,
    ),
  ];
}

export async function subscription({ bus, id }) {
  const target = { bus, subscription: id },
    row = await live("subscription/show", target);
  async function remove() {
    const result = await postConfirmed(
      "subscription/delete",
      target,
      "Its subscribers are detached.",
    );
    if (result) location.replace(href("subscriptions"));
    return result;
  }
  return [
    heading(
      subscriptionTitle(row),
      `subscription on ${bus}`,
      mayBrowse(bus) && link("Browse messages", "messages", target),
      may("administer", bus) && action("Delete", remove, "danger"),
    ),
    tiles(...QUEUE_COLUMNS.map(([title, key, format]) => [title, format(row[key])])),
    card(
      "Definition",
      pairs({
        kind: row.kind,
        "topic space": row.topic_space,
        pattern: row.pattern,
        selector: row.selector,
        "client id": row.client || null,
        owner: row.owner,
        "no local": row.no_local,
      }),
    ),
  ];
}
