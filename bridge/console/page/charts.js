// Depth and rate over the last minutes. The history lives in the page.
import { card, compact, duration, html, svg } from "./dom.js";

const SPAN_MAX = 600_000, SPAN_MIN = 30_000; // Milliseconds.
const WIDTH = 600, HEIGHT = 150, LEFT = 44, TOP = 10, BOTTOM = HEIGHT - 22;

export class History {
  samples = [];

  add({ depth, enqueued, dequeued }, time) {
    const last = this.samples.at(-1);
    if (last && time - last.time < 500) return;
    // A counter falls when the server restarts or a queue is deleted.
    const rate = (now, before) => last && (Math.max(0, now - before) * 1000) / (time - last.time);
    this.samples.push({
      time, depth, enqueued, dequeued,
      in: rate(enqueued, last?.enqueued),
      out: rate(dequeued, last?.dequeued),
    });
    this.samples = this.samples.filter((sample) => time - sample.time <= SPAN_MAX);
  }

  latest(key) {
    return this.samples.at(-1)?.[key];
  }
}

function roundUp(value) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(value, 2)));
  return magnitude * [2, 4, 6, 8, 10].find((step) => step * magnitude >= value);
}

function lineChart({ samples }, keys) {
  const end = samples.at(-1).time, span = Math.max(SPAN_MIN, end - samples[0].time);
  const top = roundUp(Math.max(...samples.flatMap((each) => keys.map((key) => each[key] ?? 0))));
  const x = (time) => (WIDTH - ((end - time) / span) * (WIDTH - LEFT)).toFixed(1);
  const y = (value) => BOTTOM - (value / top) * (BOTTOM - TOP);

  const grid = [0, top / 2, top].map((value) => [
    svg("line", { class: "grid", x1: LEFT, x2: WIDTH, y1: y(value), y2: y(value) }),
    svg("text", { class: "end", x: LEFT - 8, y: y(value) + 4 }, compact(value)),
  ]);
  const lines = keys.map((key) => {
    const known = samples.filter((sample) => sample[key] != null);
    if (known.length === 0) return null;
    const points = known.map((sample) => `${x(sample.time)},${y(sample[key])}`).join(" ");
    const floor = `${WIDTH},${BOTTOM} ${x(known[0].time)},${BOTTOM}`;
    return svg("g", { class: `series ${key}` },
      svg("polygon", { points: `${points} ${floor}` }), svg("polyline", { points }));
  });
  return svg("svg", { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img" },
    svg("title", {}, `${keys.join(" and ")} over time`), grid, lines,
    svg("text", { x: LEFT, y: HEIGHT - 4 }, `${duration(span / 1000)} ago`),
    svg("text", { class: "end", x: WIDTH, y: HEIGHT - 4 }, "now"));
}

export function charts(history) {
  const legend = (key) => html("span", { class: `legend ${key}` }, key);
  return html("div", { class: "columns" },
    card("Messages waiting", lineChart(history, ["depth"])),
    card(["Messages a second", legend("in"), legend("out")], lineChart(history, ["in", "out"])));
}

export function priorityChart(depths) {
  const top = Math.max(1, ...depths), step = WIDTH / depths.length;
  return svg("svg", { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img" },
    svg("title", {}, "depth by priority"),
    depths.map((depth, priority) => {
      const middle = WIDTH - (priority + 0.5) * step, height = 1 + (depth / top) * (BOTTOM - 24);
      const y = BOTTOM - height;
      return [
        svg("rect", { class: "bar", x: middle - 18, y, width: 36, height, rx: 2 }),
        depth > 0 && svg("text", { class: "middle", x: middle, y: y - 6 }, compact(depth)),
        svg("text", { class: "middle", x: middle, y: HEIGHT - 4 }, priority),
      ];
    }));
}
