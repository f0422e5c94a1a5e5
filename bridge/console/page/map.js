// The map of buses and links. Each link is a row in its bus's box, so that no labels can overlap,
// and a line runs from that row to the foreign bus. A narrow screen gets the boxes alone.
import { html, svg } from "./dom.js";
import { compact, count, href } from "./format.js";
import { linkState } from "./links.js";
import { toneOf } from "./widgets.js";

const WIDTH = 270,
  HEAD = 58,
  ROW = 30,
  GAP_X = 110,
  GAP_Y = 16,
  MARGIN = 2;

const shorten = (name, most) =>
  [...name].length > most ? `${[...name].slice(0, most - 1).join("")}…` : name;

// Bus names are unique among linked bridges, so a name is one box.
function graphOf(buses, links) {
  const nodes = new Map(buses.map((bus) => [bus.name, { name: bus.name, bus, links: [] }]));
  for (const link of links) {
    if (!nodes.has(link.name)) nodes.set(link.name, { name: link.name, link, links: [] });
    nodes.get(link.bus).links.push(link);
  }
  const edges = links.map((link) => ({
    link,
    from: nodes.get(link.next_hop ?? link.bus),
    to: nodes.get(link.name),
  }));
  return { nodes: [...nodes.values()], edges: edges.filter(({ from, to }) => from && from !== to) };
}

// A bus's column is its distance from one that nothing sends to, or else from the busiest.
function assignColumns(nodes, edges) {
  const isFed = (node) => edges.some(({ to }) => to === node),
    columns = [];
  const busiest = nodes.toSorted((a, b) => b.links.length - a.links.length);
  for (const root of [...busiest.filter((node) => !isFed(node)), ...busiest]) {
    if (root.column != null) continue;
    root.column = 0;
    const queue = [root];
    for (const node of queue) {
      (columns[node.column] ??= []).push(node);
      for (const { from, to } of edges) {
        if (from !== node || to.column != null) continue;
        to.column = node.column + 1;
        queue.push(to);
      }
    }
  }
  return columns;
}

// Stacks each column, centred on the tallest. Returns that one's height.
function place(columns) {
  const heightOf = (column) => column.reduce((sum, node) => sum + node.height + GAP_Y, -GAP_Y);
  for (const node of columns.flat()) node.height = HEAD + node.links.length * ROW;
  const tallest = Math.max(...columns.map(heightOf));
  columns.forEach((column, index) => {
    let y = MARGIN + (tallest - heightOf(column)) / 2;
    for (const node of column) {
      Object.assign(node, { x: MARGIN + index * (WIDTH + GAP_X), y });
      y += node.height + GAP_Y;
    }
  });
  return tallest;
}

const rowY = (node, link) =>
  node.y + (link.next_hop ? HEAD / 2 : HEAD + (node.links.indexOf(link) + 0.5) * ROW - 4);

function drawEdge({ link, from, to }) {
  const leaves = to.x < from.x ? -1 : 1,
    arrives = to.x > from.x ? 1 : -1;
  const x1 = from.x + (leaves > 0 ? WIDTH : 0),
    y1 = rowY(from, link);
  const x2 = to.x + (arrives > 0 ? 0 : WIDTH),
    y2 = to.y + HEAD / 2 + (arrives > 0 ? 0 : -12);
  const back = x2 - arrives * 9,
    bend = GAP_X / 2;
  return svg(
    "g",
    { class: `edge ${toneOf(linkState(link))}` },
    svg("path", {
      d: `M${x1},${y1}C${x1 + leaves * bend},${y1} ${x2 - arrives * bend},${y2} ${back},${y2}`,
    }),
    svg("polygon", { points: [x2, y2, back, y2 - 5, back, y2 + 5] }),
  );
}

function drawLink(node, link, index) {
  const state = linkState(link),
    y = node.y + HEAD + index * ROW - 3;
  const label = link.depth ? `${state} · ${compact(link.depth)}` : state;
  return svg(
    "a",
    {
      class: `route ${toneOf(state)}`,
      "data-key": link.name,
      href: href("link", { bus: link.bus, name: link.name }),
    },
    svg("title", {}, `${link.bus} → ${link.name}: ${state}, ${count(link.depth)} waiting`),
    svg("rect", { x: node.x + 8, y, width: WIDTH - 16, height: ROW - 5, rx: 6 }),
    svg("text", { x: node.x + 14, y: y + 17 }, `→ ${shorten(link.name, 12)}`),
    svg("text", { class: "end state", x: node.x + WIDTH - 14, y: y + 17 }, label),
  );
}

function drawNode(node) {
  const { name, bus, link, x, y, height } = node;
  const target = bus ? href("destinations", { bus: name }) : href("link", { bus: link.bus, name });
  const detail = bus
    ? `${count(bus.depth)} waiting · ${count(bus.connections)} connected`
    : [link.kind, link.url?.replace(/^\w+:\/\//, "")].filter(Boolean).join(" · ");
  return svg(
    "g",
    { class: `node ${bus ? "here" : "foreign"}`, "data-key": name },
    svg("rect", { x, y, width: WIDTH, height, rx: 10 }),
    svg(
      "a",
      { href: target },
      svg("title", {}, `${name}\n${detail}`),
      svg("text", { class: "name", x: x + 14, y: y + 25 }, shorten(name, 22)),
      svg("text", { x: x + 14, y: y + 43 }, shorten(detail, 36)),
    ),
    node.links.map((each, index) => drawLink(node, each, index)),
  );
}

export function busMap(buses, links) {
  const narrow = matchMedia("(max-width: 700px)").matches;
  const { nodes, edges } = graphOf(buses, links);
  const columns = narrow ? [nodes] : assignColumns(nodes, edges);
  const height = place(columns) + 2 * MARGIN,
    lines = narrow ? [] : edges;
  const loops = lines.some(({ from, to }) => from.x === to.x && from.column === columns.length - 1);
  const width = columns.length * (WIDTH + GAP_X) - (loops ? GAP_X / 2 : GAP_X) + 2 * MARGIN;
  return html(
    "div",
    { class: "scroll" },
    svg(
      "svg",
      { class: "map", width, height },
      svg("g", {}, lines.map(drawEdge)),
      nodes.map(drawNode),
    ),
  );
}
