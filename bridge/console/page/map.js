// The map of buses and links. Messages flow from left to right where the topology allows.
import { compact, count, href, html, svg, toneOf } from "./dom.js";

const BOX = { width: 200, height: 62 }, COLUMN = 430, ROW = 84, MARGIN = 12, BEND = 30;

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

// The four points of a cubic curve from box to box.
function curveOf({ from, to }, edges) {
  const side = Math.sign(to.x - from.x), half = BOX.width / 2;
  const shift = edges.some((edge) => edge.from === to && edge.to === from) ? BEND / 2 : 0;
  if (side === 0) {
    const x = from.x + half, reach = x + 90 + (to.y > from.y ? 6 * shift : 0);
    return [[x, from.y], [reach, from.y], [reach, to.y], [x + 4, to.y]];
  }
  const [x1, x2] = [from.x + side * half, to.x - side * (half + 4)];
  const [y1, y2] = [from.y - side * shift, to.y - side * shift];
  return [[x1, y1], [x1 + side * 90, y1], [x2 - side * 150, y2], [x2, y2]];
}

function drawEdge(edge, edges) {
  const { link } = edge, points = curveOf(edge, edges), tone = toneOf(link.state);
  const alone = Math.abs(edge.from.y - edge.to.y) < 1 || edge.from.x === edge.to.x;
  const t = alone ? 0.5 : 0.75, u = 1 - t;
  const weights = [u ** 3, 3 * u * u * t, 3 * u * t * t, t ** 3];
  const [x, y] = [0, 1].map((axis) =>
    points.reduce((sum, point, index) => sum + point[axis] * weights[index], 0));
  const label = link.depth ? `${link.state} · ${compact(link.depth)}` : link.state;
  const width = 20 + label.length * 6.4;
  const [tipX, tipY] = points[3], back = Math.sign(points[2][0] - tipX) * 9;
  const arrow = [tipX - back / 3, tipY, tipX + back, tipY - 5, tipX + back, tipY + 5];
  return svg("a", { class: `edge ${tone}`, href: href("link", { bus: link.bus, name: link.name }) },
    svg("title", {}, `${link.bus} → ${link.name}: ${link.state}, ${count(link.depth)} waiting`,
      link.last_error && `\n${link.last_error}`),
    svg("path", { d: `M${points[0]}C${points.slice(1).join(" ")}` }),
    svg("polygon", { points: arrow }),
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
  const width = right + (loops ? 200 : 0);
  const height = Math.max(...nodes.map(({ y }) => y)) + BOX.height / 2 + MARGIN;
  return html("div", { class: "scroll" }, svg("svg", { class: "map", width, height },
    edges.map((edge) => drawEdge(edge, edges)), nodes.map(drawNode)));
}
