// The messages on a queue, subscription or link. The list holds still until it is reloaded.
import { action, ask, field, input, postConfirmed, reload } from "./actions.js";
import { forget, kept, may } from "./api.js";
import { html, redraw } from "./dom.js";
import { count, duration, href, size, text } from "./format.js";
import { orRefusal } from "./login.js";
import { openMessage } from "./message.js";
import { subscriptionTitle } from "./subscriptions.js";
import { card, heading, link, table } from "./widgets.js";

const PAGE = 50,
  PAGES_MAX = 10_000;

// `everything` goes beyond the rows on view, to all that match.
let selection = {};

export const PREVIEW = ["Body", (row) => html("code", {}, text(row.preview))];

function select(ids, everything = false) {
  selection = { ...selection, ids, everything };
  redraw();
}

function checkbox(label, checked, onchange) {
  return html("input", { type: "checkbox", "aria-label": label, checked, onchange });
}

function changes(scope, ticked, dead) {
  const which = selection.everything ? scope : { ...scope, id: ticked };
  const style = ticked.length > 0 ? "" : "off";
  async function change(verb, parameters) {
    const result = await postConfirmed(`message/${verb}`, parameters);
    if (result) selection = {};
    return result;
  }
  const move = () =>
    ask(
      "Move messages",
      "Next",
      field("To", input("to", { required: true }), "A queue's name, or any address"),
      ({ to }) => change("move", { ...which, to }),
    );
  return [
    dead && action("Replay ticked", () => change("replay", which), style),
    action("Move ticked", move, style),
    action("Delete ticked", () => change("delete", which), `danger ${style}`),
  ];
}

function toolbar(scope, rows, ticked, more) {
  const all = ticked.length === rows.length;
  return html(
    "div",
    { class: "heading toolbar", "data-key": "toolbar" },
    html(
      "label",
      {},
      checkbox(null, all, () => select(all ? [] : rows.map((row) => row.id))),
      " Select all",
    ),
    html(
      "span",
      { class: "muted" },
      selection.everything ? "All that match are ticked" : `${count(ticked.length)} ticked`,
      all &&
        more &&
        !selection.everything &&
        html(
          "button",
          { class: "plain", onclick: () => select(ticked, true) },
          "Tick those not shown too",
        ),
    ),
    changes(
      scope,
      ticked,
      rows.some((row) => row.reason != null),
    ),
  );
}

async function list(scope, parameters) {
  const limit = Number(parameters.limit ?? PAGE),
    rows = await kept("message/list", { ...scope, limit });
  if (selection.scope !== href("", scope)) selection = { scope: href("", scope), ids: [] };
  const ticks = new Set(selection.ids),
    administers = may("administer", scope.bus);
  const isTicked = (id) => Boolean(selection.everything) || ticks.has(id);
  const ticked = rows.map((row) => row.id).filter(isTicked),
    more = rows.length === limit;
  const toggle = (id) =>
    select(isTicked(id) ? ticked.filter((each) => each !== id) : [...ticked, id]);
  const has = (key) => rows.some((row) => row[key] != null);
  const columns = [
    [
      "Id",
      ({ id }) => [
        administers && checkbox(`Tick message ${id}`, isTicked(id), () => toggle(id)),
        link(id, "messages", { ...parameters, open: id, as: null }, { id: `open-${id}` }),
      ],
    ],
    ["State", "state"],
    ["Priority", "priority", count],
    ["Age", "age_seconds", duration],
    ["Size", "size", size],
    ["Failures", "failures", count],
    ["Message id", "message_id"],
    has("destination") && ["Goes to", "destination"],
    has("failed_address") && ["Failed at", "failed_address"],
    has("reason") && ["Reason", "reason"],
    PREVIEW,
  ].filter(Boolean);
  return card(
    null,
    administers && rows.length > 0 && toolbar(scope, rows, ticked, more),
    table(
      columns,
      rows,
      scope.match || scope.selector ? "No message matches." : "No messages.",
      (row) => row.id,
    ),
    more &&
      limit < PAGES_MAX &&
      html(
        "footer",
        {},
        link("Show more", "messages", { ...parameters, limit: Math.min(limit * 2, PAGES_MAX) }),
      ),
  );
}

function searchForm(target, { match = "", selector = "" }) {
  function onsubmit(event) {
    event.preventDefault();
    const { match, selector } = event.target.elements;
    forget();
    location.hash = href("messages", {
      ...target,
      match: match.value.trim(),
      selector: selector.value.trim(),
    });
    redraw();
  }
  return html(
    "form",
    { class: "card search", onsubmit },
    input("match", {
      type: "search",
      value: match,
      "aria-label": "Search these messages",
      placeholder: "Order number or any id",
    }),
    html("button", {}, "Search"),
    html(
      "details",
      { open: selector !== "" },
      html("summary", {}, "Advanced"),
      field(
        "JMS selector",
        input("selector", { value: selector }),
        "For example: region = 'eu' AND JMSPriority > 4",
      ),
    ),
  );
}

// `@ID` is any queue, which only its messages can name.
async function titleOf({ bus, queue, subscription, link }) {
  if (link) return `Link to ${link}`;
  if (subscription)
    return subscriptionTitle(await kept("subscription/show", { bus, subscription }));
  if (!/^@\d+$/.test(queue)) return queue;
  return (await kept("message/list", { bus, queue, limit: 1 }))[0]?.queue ?? "Queue";
}

export async function messages(parameters) {
  const { bus, queue, subscription, link, match, selector } = parameters;
  const target = { bus, queue, subscription, link };
  return [
    heading(
      await titleOf(target),
      `messages on ${bus}`,
      html("button", { onclick: reload }, "Reload"),
    ),
    searchForm(target, parameters),
    parameters.open && (await openMessage(target, parameters)),
    await orRefusal(() => list({ ...target, match, selector }, parameters)),
  ];
}
