// The lists of Gateways, routes, canaries, TCP and UDP services, certificates and findings, and their summary.

import { byId, counted, element, figure, note, show } from "./dom.js";
import { gatewayCells, resourceRouteCells, resourceStreamCells } from "./resources.js";
import { canaryCells, certificateCells, findingCells, remarks, routeCells, streamCells, toggle } from "./rows.js";

/**
 * @template Row
 * @typedef {import("./rows.js").Excerpt<Row> & {failing: number}} List
 */

/**
 * @typedef {import("./dom.js").Content} Content
 *
 * @typedef {object} Table
 * @property {number} ingresses
 * @property {number} resources The custom resources that declare routes.
 * @property {number} hosts
 * @property {boolean} has_gateways
 * @property {List<import("./resources.js").Gateway>} gateways
 * @property {List<import("./rows.js").Route | import("./resources.js").Route>} routes
 * @property {List<import("./rows.js").Canary>} canaries
 * @property {List<import("./rows.js").Stream | import("./resources.js").Stream>} streams
 * @property {List<import("./rows.js").Certificate>} certificates
 * @property {List<import("./rows.js").Finding>} findings
 *
 * @typedef {"gateways" | "routes" | "canaries" | "streams" | "certificates" | "findings"} Name
 * @typedef {{title: string, failing: string, columns: string[], hint?: string}} Heading
 */

/** @type {Record<Name, Heading>} */
const HEADINGS = {
  gateways: { title: "Gateways", failing: "failing", columns: ["Gateway", "Addresses", "Listeners"] },
  routes: { title: "Routes", failing: "failing", columns: ["Route", "Ingress", "Service", "Endpoints"] },
  canaries: {
    title: "Canaries",
    failing: "failing",
    columns: ["Route", "Canary", "Weight", "Got by weight", "Forced"],
    hint: "requests of the last minute",
  },
  streams: { title: "TCP and UDP", failing: "failing", columns: ["Port", "State", "Service", "Endpoints"] },
  certificates: { title: "Certificates", failing: "expired", columns: ["Secret", "Expires", "Names", "Issuer"] },
  findings: { title: "Findings", failing: "closed or rejected", columns: ["Object", "Finding"] },
};
const NAMES = /** @type {Name[]} */ (Object.keys(HEADINGS));

/**
 * @param {?Table} table
 * @param {string} search What the table was searched for.
 * @param {string[]} expanded
 */
export function showTables(table, search, expanded) {
  byId("lists").hidden = !table;
  if (!table) return show("summary", []);
  const found = NAMES.filter((name) => table[name].count > 0);
  const resources = table.resources > 0 ? `${counted(table.resources, "route resource")}, ` : "";
  const totals = `${counted(table.ingresses, "Ingress", "Ingresses")}, ${resources}${counted(table.hosts, "host")}`;
  const scope = !search ? totals : found.length > 0 ? `Searched ${totals}` : `Nothing matches “${search}” among ${totals}`;
  show("summary", [...found.map((name) => link(name, table[name])), note(scope)]);
  HEADINGS.routes.columns[1] = table.resources > 0 ? "Declared in" : "Ingress";
  list("gateways", table.gateways, gatewayCells, expanded);
  list("routes", table.routes, (row) => ("resource" in row ? resourceRouteCells(row) : routeCells(row)), expanded);
  list("canaries", table.canaries, canaryCells, expanded);
  list("streams", table.streams, (row) => ("resource" in row ? resourceStreamCells(row) : streamCells(row)), expanded);
  list("findings", table.findings, findingCells, expanded);
  showCertificates(table, expanded);
}

/**
 * Their countdowns move even while nothing else does.
 * @param {Table} table
 * @param {string[]} expanded
 */
export function showCertificates(table, expanded) {
  list("certificates", table.certificates, certificateCells, expanded);
}

/**
 * @param {Name} name
 * @param {List<unknown>} list
 */
function link(name, { count, failing }) {
  const { title, failing: words } = HEADINGS[name];
  const trouble = failing > 0 && element("strong", [` · ${figure(failing)} ${words}`]);
  return element("a", [`${title} ${figure(count)}`, trouble], failing > 0 ? "badge bad" : "badge", { href: `#${name}` });
}

/**
 * @template {object} Row
 * @param {Name} name
 * @param {List<Row>} list
 * @param {(row: Row) => Content[][]} cells
 * @param {string[]} expanded
 */
function list(name, { count, rows }, cells, expanded) {
  if (count === 0) return show(name, []);
  const { title, columns, hint } = HEADINGS[name];
  const head = element("tr", columns.map((column) => element("th", [column], false, { scope: "col" })));
  const groups = rows.map((row) => {
    const { failing, findings } = /** @type {import("./rows.js").Row} */ (row);
    const own = cells(row).map((cell, index) => element("td", [element("div", cell)], false, { "data-label": columns[index] }));
    const beside = findings && findings.count > 0 && element("td", remarks(findings), false, { colspan: `${columns.length}` });
    return element("tbody", [element("tr", own), beside && element("tr", [beside], "beside")], failing && "failing");
  });
  const isCut = count > rows.length;
  const isExpanded = expanded.includes(name);
  const size = isCut ? `${figure(rows.length)} of ${figure(count)}` : figure(count);
  show(name, [
    element("h2", [title, " ", note(hint ? `${size} · ${hint}` : size)]),
    element("table", [element("thead", [head]), ...groups]),
    (isCut || isExpanded) && toggle(name, isExpanded ? "Show fewer" : "Show more"),
    isCut && note(" The search covers all of them."),
  ]);
}
