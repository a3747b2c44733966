// The lists of findings, canaries, routes and certificates.

import { byId, counted, element, figure } from "./dom.js";

/**
 * @template Row
 * @typedef {{count: number, rows: Row[]}} List The first rows of `count`.
 */

/**
 * @typedef {import("./dom.js").Content} Content
 * @typedef {{severity: string, field: string, value: string, message: string, instead: string}} Remark
 * @typedef {{object: string, finding: Remark}} Finding
 * @typedef {{host: string, path: string, endpoints: List<string>}} Place
 * @typedef {Place & {match: string, ingress: string, service: string, closed: boolean}} Route
 * @typedef {{weight: number, total: number, to_primary: number, to_canary: number}} Split
 * @typedef {Place & Split & {backend: string, header: ?string, cookie: ?string}} Canary
 * @typedef {{secret: ?string, names: string[], issuer: string, is_default: boolean}} Subject
 * @typedef {Subject & {not_after: number, last_day: string}} Certificate
 *
 * @typedef {object} Overview
 * @property {number} ingresses
 * @property {number} hosts
 * @property {List<Finding>} findings
 * @property {List<Canary>} canaries
 * @property {List<Route>} routes
 * @property {List<Certificate>} certificates
 */

const DAY = 24 * 60 * 60;
const EXPIRES_SOON = 7;

/** What each section shows, so that one is left alone, with its selection, until that changes. */
const shown = new Map();

/** @param {Overview} overview */
export function showTables({ findings, canaries, routes, certificates }) {
  table("Findings", ["Severity", "Object", "Finding"], findings, findingRow);
  table("Canaries", ["Route", "Backend", "Configured", "Observed"], canaries, canaryRow);
  table("Routes", ["Host", "Path", "Ingress", "Service", "Endpoints"], routes, routeRow);
  table("Certificates", ["Expires", "Secret", "Names", "Issuer"], certificates, certificateRow);
}

/**
 * @template Row
 * @param {string} title
 * @param {string[]} columns
 * @param {List<Row>} list
 * @param {(row: Row) => Content[][]} cells
 */
function table(title, columns, list, cells) {
  const content = JSON.stringify(list);
  if (shown.get(title) === content) return;
  shown.set(title, content);

  const isCut = list.count > list.rows.length;
  const count = isCut ? `${list.rows.length} of ${figure(list.count)}; search for the others` : `${list.count || "none"}`;
  const head = element("tr", columns.map((name) => element("th", [name])));
  const rows = list.rows.map((row) => element("tr", cells(row).map((cell) => element("td", cell))));
  byId(title.toLowerCase()).replaceChildren(
    element("h2", [title, " ", element("span", [count])]),
    rows.length > 0 ? element("table", [element("thead", [head]), element("tbody", rows)]) : "",
  );
}

/** @param {Finding} row */
function findingRow({ object, finding: { severity, field, value, message, instead } }) {
  const what = `${field} ${JSON.stringify(value)} ${message}`;
  return [[element("span", [severity], severity)], [object], [what, element("small", [instead])]];
}

/** @param {Canary} canary */
function canaryRow(canary) {
  const rules = [canary.header && `header ${canary.header}`, canary.cookie && `cookie ${canary.cookie}`];
  const requests = canary.to_primary + canary.to_canary;
  const basis = element("small", [`of ${counted(requests, "request", "requests")}`]);
  return [
    [hostName(canary.host), canary.path],
    [canary.backend, element("small", [endpoints(canary.endpoints)])],
    [...share(canary.weight / canary.total), element("small", [rules.filter(Boolean).join(", ")])],
    requests > 0 ? [...share(canary.to_canary / requests), basis] : ["no request yet"],
  ];
}

/** @param {number} part */
function share(part) {
  const bar = document.createElement("progress");
  bar.value = part;
  return [bar, `${figure(part * 100)}%`];
}

/** @param {Route} route */
function routeRow(route) {
  return [
    [hostName(route.host)],
    [route.path, element("small", [route.match])],
    [route.ingress, route.closed ? element("small", ["closed"], "bad") : ""],
    [route.service],
    [endpoints(route.endpoints)],
  ];
}

/** @param {string} host */
function hostName(host) {
  return host === "_" ? "(any host)" : host;
}

/** @param {List<string>} list */
function endpoints({ count, rows }) {
  if (count === 0) return element("span", ["no endpoints"], "bad");
  return rows.join(", ") + (count > rows.length ? ` and ${count - rows.length} more` : "");
}

/** @param {Certificate} certificate */
function certificateRow({ secret, names, issuer, is_default, not_after, last_day }) {
  const days = Math.floor((not_after - Date.now() / 1000) / DAY);
  const tone = days < 0 ? "bad" : days < EXPIRES_SOON ? "warning" : "";
  const left = element("small", [days < 0 ? "expired" : `in ${counted(days, "day", "days")}`], tone);
  return [
    secret ? [last_day, left] : ["never"],
    [secret ?? "self-signed", element("small", [is_default ? "the default" : ""])],
    [names.join(", ")],
    [issuer],
  ];
}
