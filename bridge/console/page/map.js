// The map of buses and links. Messages flow from left to right where the topology allows.
import { compact, count, href, html, svg, toneOf } from "./dom.js";

const BOX = { width: 200, height: 62 }, COLUMN = 460, ROW = 80, MARGIN = 8;

const shorten = (name, most) =>
  [...name].length > most ? `${[...name].slice(0, most - 1).join("")}…` : name;

function graphOf(buses, links) {
  const nodes = new Map(buses.map((bus) => [`here:${bus.name}`, { name: bus.name, bus }]));
  const linkOf = (bus, name) => links.find((link) => link.bus === bus && link.name === name);
  const nodeOf = (link) => {
    const here = !link.url && !link.next_hop && nodes.get(`here:${link.name}`);
    const key = `far:${link.name}`;
    if (!here && !nodes.has(key)) nodes.set(key, { name: link.name, link });
    return here || nodes.get(key);
  };
  const edges = links.map((link) => {
    const hop = link.next_hop && linkOf(link.bus, link.next_hop);
    return { link, from: hop ? nodeOf(hop) : nodes.get(`here:${link.bus}`), to: nodeOf(link) };
  });
  return { nodes: [...nodes.values()], edges: edges.filter(({ from, to }) => from && from !== to) };
}

// Lays out a breadth-first tree from each local bus, with a parent level with its children.
function place(nodes, edges) {
  const seen = new Set();
  let rows = 0;
  const settle = (node, column) => {
    const first = rows;
    node.children.forEach((child) => settle(child, column + 1));
    rows = Math.max(rows, first + 1);
    node.x = MARGIN + column * COLUMN + BOX.width / 2;
    node.y = MARGIN + ((first + rows - 1) / 2) * ROW + BOX.height / 2;
  };
  const isFed = (node) => edges.some(({ to }) => to === node);
  for (const root of [...nodes.filter((node) => !isFed(node)), ...nodes]) {
    if (seen.has(root)) continue;
    const queue = [root];
    seen.add(root);
    for (const node of queue) {
      const next = new Set(edges.filter(({ from }) => from === node).map(({ to }) => to));
      node.children = [...next].filter((child) => !seen.has(child));
      node.children.forEach((child) => seen.add(child));
      queue.push(...node.children);
    }
    settle(root, 0);
  }
}

// A route is an SVG path, the place for its label, and the tip and direction of its arrow.
function routeWithinColumn(from, to) {
  const x = from.x + BOX.width / 2, reach = to.y > from.y ? 200 : 80;
  return {
    path: `M${x},${from.y}C${x + reach},${from.y} ${x + reach},${to.y} ${x},${to.y}`,
    label: [x + reach * 0.75, (from.y + to.y) / 2],
    tip: [x, to.y, -1],
  };
}

// Fans out from the left box, then runs level into the right one, where there is room for a label.
function routeAcross(from, to, twoWay) {
  const direction = Math.sign(to.x - from.x);
  const [left, right] = direction > 0 ? [from, to] : [to, from];
  const x1 = left.x + BOX.width / 2, x2 = right.x - BOX.width / 2;
  const y2 = right.y - (twoWay ? direction * 14 : 0);
  const y1 = left.y + 26 * Math.tanh((y2 - left.y) / (left.y === right.y ? 24 : 110));
  return {
    path: `M${x1},${y1}C${x1 + 55},${y1} ${x1 + 40},${y2} ${x1 + 100},${y2}H${x2}`,
    label: [x2 - 85, y2],
    tip: direction > 0 ? [x2, y2, 1] : [x1, y1, -1],
  };
}

function drawEdge({ link, from, to }, edges) {
  const twoWay = edges.some((edge) => edge.from === to && edge.to === from);
  const { path, label: [x, y], tip: [tipX, tipY, direction] } =
    from.x === to.x ? routeWithinColumn(from, to) : routeAcross(from, to, twoWay);
  const label = link.depth ? `${link.state} · ${compact(link.depth)}` : link.state;
  const width = 22 + label.length * 6.8, back = tipX - direction * 10;
  const target = href("link", { bus: link.bus, name: link.name });
  return svg("a", { class: `edge ${toneOf(link.state)}`, href: target },
    svg("title", {}, `${link.bus} → ${link.name}: ${link.state}, ${count(link.depth)} waiting`,
      link.last_error && `\n${link.last_error}`),
    svg("path", { d: path }),
    svg("polygon", { points: [tipX, tipY, back, tipY - 5, back, tipY + 5] }),
    svg("rect", { x: x - width / 2, y: y - 11, width, height: 22, rx: 11 }),
    svg("text", { class: "middle", x, y: y + 4 }, label));
}

function drawNode({ name, bus, link, x, y }) {
  const target = bus
    ? href("destinations", { bus: name })
    : href("link", { bus: link.bus, name });
  const detail = bus
    ? `${count(bus.depth)} waiting · ${count(bus.connections)} connected`
    : [link.kind, link.url?.replace(/^\w+:\/\//, "")].filter(Boolean).join(" · ");
  const left = x - BOX.width / 2;
  return svg("a", { class: `node ${bus ? "here" : "far"}`, href: target },
    svg("title", {}, `${name}\n${detail}`),
    svg("rect", { x: left, y: y - BOX.height / 2, ...BOX, rx: 10 }),
    svg("text", { class: "name", x: left + 14, y: y - 4 }, shorten(name, 19)),
    svg("text", { x: left + 14, y: y + 15 }, shorten(detail, 30)));
}

export function busMap(buses, links) {
  if (buses.length === 0) return html("p", { class: "empty" }, "No buses.");
  const { nodes, edges } = graphOf(buses, links);
  place(nodes, edges);
  const right = Math.max(...nodes.map(({ x }) => x)) + BOX.width / 2 + MARGIN;
  const loops = edges.some(({ from, to }) => from.x === to.x);
  const width = right + (loops ? 220 : 0);
  const height = Math.max(...nodes.map(({ y }) => y)) + BOX.height / 2 + MARGIN;
  return html("div", { class: "scroll" }, svg("svg", { class: "map", width, height },
    edges.map((edge) => drawEdge(edge, edges)), nodes.map(drawNode)));
}
