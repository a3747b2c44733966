// The charts of requests, errors and latency, from the differences between counts.

import { byId, element, figure } from "./dom.js";

/**
 * @typedef {object} Traffic Counts since the process started.
 * @property {string} version
 * @property {number} time In seconds.
 * @property {number} connections
 * @property {number} requests
 * @property {number} client_errors
 * @property {number} server_errors
 * @property {[number, number][]} durations Upper bounds in microseconds, with their counts.
 *
 * @typedef {{time: number, values: Record<string, number | undefined>}} Point
 * @typedef {{key: string, label: string, tone: string}} Series
 */

const SECONDS = 120;
const SVG = "http://www.w3.org/2000/svg";
const CHARTS = [
  { title: "Requests a second", series: [{ key: "all", label: "", tone: "calm" }] },
  {
    title: "Errors a second",
    series: [
      { key: "4xx", label: "4xx", tone: "warning" },
      { key: "5xx", label: "5xx", tone: "bad" },
    ],
  },
  {
    title: "Latency in ms",
    series: [
      { key: "p50", label: "median", tone: "calm" },
      { key: "p99", label: "p99", tone: "warning" },
    ],
  },
];

/** @type {Point[]} */
let points = [];
/** @type {Traffic | undefined} */
let last;

/** @param {Traffic} now */
export function showTraffic(now) {
  // Counts that fall belong to a new process.
  if (last && now.time > last.time && now.requests >= last.requests) {
    points = points.filter((point) => point.time > now.time - SECONDS);
    points.push(between(last, now));
  }
  last = now;
  byId("charts").replaceChildren(...CHARTS.map(({ title, series }) => chart(title, series, now.time)));
}

/**
 * @param {Traffic} then
 * @param {Traffic} now
 * @returns {Point}
 */
function between(then, now) {
  const seconds = now.time - then.time;
  const earlier = new Map(then.durations);
  const steps = now.durations.map(([bound, count]) => ({ bound, count: count - (earlier.get(bound) ?? 0) }));
  const ended = steps.reduce((sum, step) => sum + step.count, 0);
  /** @param {number} share */
  const percentile = (share) => {
    let seen = 0;
    const step = steps.find(({ count }) => (seen += count) >= share * ended);
    return step && ended > 0 ? step.bound / 1000 : undefined;
  };
  const values = {
    all: (now.requests - then.requests) / seconds,
    "4xx": (now.client_errors - then.client_errors) / seconds,
    "5xx": (now.server_errors - then.server_errors) / seconds,
    p50: percentile(0.5),
    p99: percentile(0.99),
  };
  return { time: now.time, values };
}

/**
 * @param {string} title
 * @param {Series[]} series
 * @param {number} now
 */
function chart(title, series, now) {
  const peak = Math.max(0, ...points.flatMap((point) => series.map(({ key }) => point.values[key] ?? 0)));
  const span = Math.max(10, now - (points[0]?.time ?? now));
  const drawing = document.createElementNS(SVG, "svg");
  drawing.setAttribute("viewBox", `${-span} -1 ${span} 1`);
  drawing.setAttribute("preserveAspectRatio", "none");
  drawing.setAttribute("aria-hidden", "true");
  for (const { key, tone } of series) {
    const moves = points.map(({ time, values }, index) => {
      const value = values[key];
      const goesOn = points[index - 1]?.values[key] !== undefined;
      return value === undefined ? "" : `${goesOn ? "L" : "M"}${time - now} ${-value / (peak || 1)}h0`;
    });
    const line = document.createElementNS(SVG, "path");
    line.setAttribute("d", moves.join(""));
    line.classList.add(tone);
    drawing.append(line);
  }
  const latest = series.map(({ key, label, tone }) => {
    const value = points.at(-1)?.values[key];
    return element("span", [value === undefined ? "–" : figure(value), " ", element("small", [label])], tone);
  });
  const scale = element("small", [`last ${Math.round(span)} s, peak ${figure(peak)}`]);
  return element("figure", [element("h2", [title]), element("p", latest), drawing, scale]);
}
