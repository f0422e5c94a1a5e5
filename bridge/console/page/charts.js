// Depth and rates over the last hour, from the server's samples and the latest poll.
import { html, svg } from "./dom.js";
import { compact, count, duration } from "./format.js";
import { card } from "./widgets.js";

const SPAN_MIN = 30_000; // Milliseconds.
const HEIGHT = 150,
  LEFT = 44,
  TOP = 10,
  BOTTOM = HEIGHT - 22;

const chartWidth = () => Math.min(600, Math.max(280, innerWidth - 60));

let last = {};

// Messages a second since the poll before, while the same `subject` is on view.
export function ratesOf(subject, { enqueued, dequeued, samples }, time) {
  if (last.subject === subject && time - last.time < 500) return last.rates;
  // A counter falls when the server restarts or a queue is deleted.
  const rate = (now, before) => (Math.max(0, now - before) * 1000) / (time - last.time);
  const rates =
    last.subject === subject && time - last.time < SPAN_MIN
      ? { in: rate(enqueued, last.enqueued), out: rate(dequeued, last.dequeued) }
      : { in: samples?.at(-1)?.in, out: samples?.at(-1)?.out };
  last = { subject, time, enqueued, dequeued, rates };
  return rates;
}

export const rateTiles = (rates) =>
  [
    ["Arriving", rates.in],
    ["Leaving", rates.out],
  ].map(([title, rate]) => [title, rate == null ? "–" : `${count(rate)}/s`]);

function roundUp(value) {
  const magnitude = 10 ** Math.floor(Math.log10(Math.max(value, 2)));
  return magnitude * [2, 4, 6, 8, 10].find((step) => step * magnitude >= value);
}

const frame = (label, ...content) =>
  svg(
    "svg",
    { class: "chart", viewBox: `0 0 ${chartWidth()} ${HEIGHT}`, role: "img" },
    svg("title", {}, label),
    content,
  );

function lineChart(samples, keys) {
  const width = chartWidth();
  const end = samples.at(-1).time,
    span = Math.max(SPAN_MIN, end - samples[0].time);
  const top = roundUp(Math.max(...samples.flatMap((each) => keys.map((key) => each[key] ?? 0))));
  const x = (time) => (width - ((end - time) / span) * (width - LEFT)).toFixed(1);
  const y = (value) => BOTTOM - (value / top) * (BOTTOM - TOP);

  const grid = [0, top / 2, top].map((value) => [
    svg("line", { class: "grid", x1: LEFT, x2: width, y1: y(value), y2: y(value) }),
    svg("text", { class: "end", x: LEFT - 8, y: y(value) + 4 }, compact(value)),
  ]);
  const lines = keys.map((key) => {
    const points = samples.map((sample) => `${x(sample.time)},${y(sample[key] ?? 0)}`).join(" ");
    const floor = `${width},${BOTTOM} ${x(samples[0].time)},${BOTTOM}`;
    return svg(
      "g",
      { class: `series ${key}` },
      svg("polygon", { points: `${points} ${floor}` }),
      svg("polyline", { points }),
    );
  });
  return frame(
    `${keys.join(" and ")} over time`,
    grid,
    lines,
    svg("text", { x: LEFT, y: HEIGHT - 4 }, `${duration(span / 1000)} ago`),
    svg("text", { class: "end", x: width, y: HEIGHT - 4 }, "now"),
  );
}

export function charts({ samples = [], depth }, rates, time) {
  const all = [...samples.filter((sample) => sample.time < time), { time, depth, ...rates }];
  const legend = (key) => html("span", { class: `legend ${key}` }, key);
  return html(
    "div",
    { class: "columns", "data-key": "charts" },
    card("Messages waiting", lineChart(all, ["depth"])),
    card(["Messages a second", legend("in"), legend("out")], lineChart(all, ["in", "out"])),
  );
}

export function priorityChart(depths) {
  const top = Math.max(1, ...depths),
    step = chartWidth() / depths.length;
  return frame(
    "depth by priority",
    depths.map((depth, priority) => {
      const middle = (depths.length - priority - 0.5) * step;
      const height = 1 + (depth / top) * (BOTTOM - 24),
        y = BOTTOM - height;
      return [
        svg("rect", { class: "bar", x: middle - step * 0.3, y, width: step * 0.6, height, rx: 2 }),
        depth > 0 && svg("text", { class: "middle", x: middle, y: y - 6 }, compact(depth)),
        svg("text", { class: "middle", x: middle, y: HEIGHT - 4 }, priority),
      ];
    }),
  );
}
