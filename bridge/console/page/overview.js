// The first page: totals, what needs attention, the map and the last hour.
import { session } from "./api.js";
import { charts, rateTiles, ratesOf } from "./charts.js";
import { html } from "./dom.js";
import { count, size } from "./format.js";
import { busMap } from "./map.js";
import { card, empty, link, notice, tiles } from "./widgets.js";

const NO_BUS = "You may not see any bus. Ask to be added to a bus's connectors or administrators.";

const PROBLEMS_UNFOLDED = 5;

function attention({ problems, in_doubt }, deadLetters) {
  const list = (texts) =>
    html(
      "ul",
      {},
      texts.map((text) => html("li", {}, text)),
    );
  const rest = problems.slice(PROBLEMS_UNFOLDED);
  return html(
    "section",
    { class: "notice warn", "data-key": "attention" },
    html("h2", {}, "Needs attention"),
    list(problems.slice(0, PROBLEMS_UNFOLDED)),
    rest.length > 0 && html("details", {}, html("summary", {}, `${rest.length} more`), list(rest)),
    html(
      "div",
      { class: "next" },
      deadLetters > 0 && link("Review the dead letters", "dead-letters"),
      in_doubt > 0 && link("Resolve the transactions", "transactions"),
    ),
  );
}

export function overview(parameters, status) {
  const title = html("h1", { class: "unseen", tabindex: -1 }, "Overview");
  if (status.buses.length === 0)
    return [title, card(null, empty(session.hides_buses ? NO_BUS : "No buses."))];
  const dead = status.buses.reduce((sum, bus) => sum + bus.dead_letters, 0);
  const rates = ratesOf("overview", status, status.now);
  return [
    title,
    tiles(
      ["Waiting", count(status.depth)],
      ...rateTiles(rates),
      ["Dead letters", count(dead), dead ? "bad" : ""],
      ["Connections", count(status.connections)],
      ["Store", size(status.store.size), status.store.short_of_space ? "bad" : ""],
    ),
    status.problems.length > 0 && attention(status, dead),
    session.hides_buses && notice("plain", "This leaves out the buses that you may not see."),
    card("Buses and links", busMap(status.buses, status.links)),
    charts(status, rates, status.now),
  ];
}
