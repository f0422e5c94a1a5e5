// Dead letters on every exception destination, grouped by reason and origin.
import { action, postConfirmed, reload } from "./actions.js";
import { kept, may, nothing } from "./api.js";
import { html } from "./dom.js";
import { count, text } from "./format.js";
import { orRefusal } from "./login.js";
import { card, empty, heading, hiddenTitle, link, table } from "./widgets.js";

const reasonOf = ({ reason, selector }) =>
  reason != null ? text(reason) : selector ? "None: these are ordinary messages" : "Other reasons";

async function groupsOn(target) {
  const columns = [
    ["Reason", reasonOf],
    [
      "Origin",
      ({ origin, subscription }) => [text(origin), subscription && `, ${text(subscription)}`],
    ],
    ["Messages", "messages", count],
    [
      hiddenTitle("Actions"),
      ({ selector, origin }) =>
        selector &&
        html(
          "div",
          { class: "buttons" },
          link("Browse", "messages", { ...target, selector }),
          origin != null &&
            may("administer", target.bus) &&
            action("Replay", () => postConfirmed("message/replay", { ...target, selector })),
        ),
    ],
  ];
  const groups = (await kept("message/reasons", target)).toSorted(
    (a, b) => b.messages - a.messages,
  );
  return [
    table(columns, groups, "No messages.", (group) => group.selector),
    html(
      "footer",
      {},
      link("Browse all", "messages", target),
      may("administer", target.bus) &&
        action("Replay all", () => postConfirmed("message/replay", target)),
    ),
  ];
}

export async function deadLetters(parameters, status) {
  const cards = await Promise.all(
    status.buses.flatMap(({ name: bus, dead_letters_by_queue }) =>
      Object.keys(dead_letters_by_queue).map(async (queue) =>
        card(`${queue} on ${bus}`, await orRefusal(() => groupsOn({ bus, queue }))),
      ),
    ),
  );
  return [
    heading("Dead letters", null, html("button", { onclick: reload }, "Reload")),
    cards.length > 0 ? cards : card(null, empty(nothing("dead letters"))),
  ];
}
