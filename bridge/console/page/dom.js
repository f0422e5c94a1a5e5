// Builds the page from nodes and text. Nothing is ever parsed as HTML.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Makes `old` look like `fresh`, keeping unchanged nodes so that focus and selection survive.
// A kept node keeps its listeners too, so what is refreshed should navigate by links.
export function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  const alike = old.cloneNode().isEqualNode(fresh.cloneNode());
  if (!alike || old.childNodes.length !== fresh.childNodes.length) old.replaceWith(fresh);
  else [...fresh.childNodes].forEach((child, index) => morph(old.childNodes[index], child));
}

export const count = (value) => (value == null ? "–" : Math.round(value).toLocaleString("en"));

export const compact = (value) =>
  value.toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 });

export function duration(seconds) {
  if (seconds == null) return "–";
  const whole = Math.floor(seconds);
  if (whole < 60) return `${whole}s`;
  if (whole < 3600) return `${Math.floor(whole / 60)}m ${whole % 60}s`;
  if (whole < 86400) return `${Math.floor(whole / 3600)}h ${Math.floor(whole / 60) % 60}m`;
  return `${Math.floor(whole / 86400)}d ${Math.floor(whole / 3600) % 24}h`;
}

export function size(bytes) {
  if (bytes == null) return "–";
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${+(bytes / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export const text = (value) =>
  value == null ? "–" : typeof value === "object" ? JSON.stringify(value) : String(value);

export const href = (view, parameters) => `#${view}?${new URLSearchParams(parameters)}`;

export const link = (label, view, parameters) => html("a", { href: href(view, parameters) }, label);

const TONES = { up: "good", active: "good", down: "bad", blocked: "bad", indirect: "plain" };
export const toneOf = (state) => TONES[state] ?? "warn";

export const badge = (state) => html("span", { class: `badge ${toneOf(state)}` }, text(state));

export const card = (title, ...content) =>
  html("section", { class: "card" }, title && html("h2", {}, title), content);

export const tiles = (...rows) =>
  html("div", { class: "tiles" }, rows.map(([label, value, tone = ""]) =>
    html("div", { class: `card tile ${tone}` }, html("span", {}, label), html("b", {}, value))));

const FIGURES = [count, duration, size];

// A column is [title, key or function of the row, format].
export function table(columns, rows, empty = "None.") {
  if (rows.length === 0) return html("p", { class: "empty" }, empty);
  const classOf = (format) => (FIGURES.includes(format) ? "figure" : null);
  const cell = (row, [, source, format = text]) =>
    html("td", { class: classOf(format) },
      typeof source === "function" ? source(row) : format(row[source]));
  return html("div", { class: "scroll" }, html("table", {},
    html("thead", {}, html("tr", {},
      columns.map(([title, , format]) => html("th", { class: classOf(format) }, title)))),
    html("tbody", {}, rows.map((row) => html("tr", {}, columns.map((each) => cell(row, each)))))));
}

export const pairs = (object) =>
  html("dl", {}, Object.entries(object ?? {})
    .filter(([, value]) => value != null)
    .map(([name, value]) => [html("dt", {}, name), html("dd", {}, text(value))]));
