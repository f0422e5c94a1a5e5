// The parts that views are made of.
import { html, redraw } from "./dom.js";
import { count, duration, href, size, text } from "./format.js";

const ROWS_SHOWN = 200;
const NUMBERS = [count, duration, size];
const TONES = {
  up: "good",
  active: "good",
  here: "good",
  indirect: "plain",
  down: "bad",
  blocked: "bad",
  stalled: "bad",
  "disk full": "bad",
  "no answer": "bad",
};

export const toneOf = (state) => TONES[state] ?? "warn";

export const badge = (state) => html("span", { class: `badge ${toneOf(state)}` }, text(state));

export const link = (label, view, parameters, attributes = {}) =>
  html("a", { href: href(view, parameters), ...attributes }, label);

export const heading = (title, note, ...actions) =>
  html(
    "div",
    { class: "heading", "data-key": "heading" },
    html("h1", { tabindex: -1 }, title),
    html("span", { class: "muted" }, note),
    actions,
  );

export const card = (title, ...content) =>
  html(
    "section",
    { class: "card", "data-key": typeof title === "string" && title },
    title && html("h2", {}, title),
    content,
  );

export const notice = (tone, ...content) => html("p", { class: `notice ${tone}` }, content);

export const empty = (...content) => html("p", { class: "empty" }, content);

export const tiles = (...rows) =>
  html(
    "div",
    { class: "tiles", "data-key": "tiles" },
    rows.map(([label, value, tone = ""]) =>
      html("div", { class: `card tile ${tone}` }, html("span", {}, label), html("b", {}, value)),
    ),
  );

// Leaves out what is null.
export const pairs = (object) =>
  html(
    "dl",
    {},
    Object.entries(object ?? {})
      .filter(([, value]) => value != null)
      .map(([name, value]) => [
        html("dt", {}, name),
        html("dd", {}, Array.isArray(value) ? value.map(text).join(", ") || "none" : text(value)),
      ]),
  );

// A column is [title, key or function of the row, format]. `keyOf` tells the rows apart.
export function table(columns, rows, whenEmpty, keyOf = () => null) {
  if (rows.length === 0) return empty(whenEmpty);
  const classOf = (format) => (NUMBERS.includes(format) ? "number" : null);
  const cell = (row, [title, source, format = text]) => {
    const content = typeof source === "function" ? source(row) : format(row[source]);
    const label = typeof title === "string" && title;
    return html(
      "td",
      { class: content === "–" ? `${classOf(format)} none` : classOf(format), "data-label": label },
      content,
    );
  };
  return html(
    "div",
    { class: "scroll" },
    html(
      "table",
      {},
      html(
        "thead",
        {},
        html(
          "tr",
          {},
          columns.map(([title, , format]) => html("th", { class: classOf(format) }, title)),
        ),
      ),
      html(
        "tbody",
        {},
        rows.map((row) =>
          html(
            "tr",
            { "data-key": keyOf(row) },
            columns.map((column) => cell(row, column)),
          ),
        ),
      ),
    ),
  );
}

export const hiddenTitle = (title) => html("span", { class: "unseen" }, title);

export const QUEUE_COLUMNS = [
  ["Waiting", "depth", count],
  ["In flight", "in_flight", count],
  ["Consumers", "consumers", count],
  ["Oldest", "oldest_seconds", duration],
];

// Keeps its text in the address, as the parameter `filter`.
export const filterBox = (view, parameters) =>
  html("input", {
    type: "search",
    placeholder: "Filter",
    "aria-label": "Filter",
    value: parameters.filter ?? "",
    oninput({ target }) {
      history.replaceState(null, "", href(view, { ...parameters, filter: target.value }));
      redraw();
    },
  });

// The rows that `filter` allows, deepest first.
export function listing(columns, all, filter = "", whenEmpty, keyOf) {
  const matches = (value) =>
    typeof value === "string" && value.toLowerCase().includes(filter.toLowerCase());
  const rows = all
    .filter((row) => Object.values(row).some(matches))
    .sort((a, b) => (b.depth ?? 0) - (a.depth ?? 0));
  return card(
    null,
    table(
      columns,
      rows.slice(0, ROWS_SHOWN),
      all.length > 0 ? "Nothing matches the filter." : whenEmpty,
      keyOf,
    ),
    rows.length > ROWS_SHOWN && empty(`The first ${ROWS_SHOWN} of ${count(rows.length)}.`),
  );
}
