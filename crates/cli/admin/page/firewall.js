// The latest requests on which the firewall's rules have matched.

import { clock, element, note, show } from "./dom.js";

/**
 * @typedef {object} MatchedRequest
 * @property {number} time In Unix seconds.
 * @property {string} id
 * @property {string} client
 * @property {string} route
 * @property {?string} ingress
 * @property {?number} denied_with
 * @property {{id: number, message: string, variable: string}[]} rules
 */

const COLUMNS = ["Request", "Route", "Outcome", "Rules"];

/** @param {MatchedRequest[]} requests */
export function showMatches(requests) {
  if (requests.length === 0) return show("firewall", []);
  const head = element("tr", COLUMNS.map((column) => element("th", [column], false, { scope: "col" })));
  const rows = requests.map((request) => {
    const own = cells(request).map((cell, index) => element("td", [element("div", cell)], false, { "data-label": COLUMNS[index] }));
    return element("tbody", [element("tr", own)]);
  });
  show("firewall", [
    element("h2", ["Firewall ", note("this pod's latest matches; the logs have the matched values")]),
    element("table", [element("thead", [head]), ...rows]),
  ]);
}

/**
 * @param {MatchedRequest} request
 * @returns {import("./dom.js").Content[][]}
 */
function cells({ time, id, client, route, ingress, denied_with, rules }) {
  return [
    [`${clock(time * 1000)} from ${client}`, note(id)],
    [element("strong", [route]), ingress && note(ingress)],
    [denied_with ? element("strong", [`refused with ${denied_with}`], "bad") : "passed"],
    rules.map((rule) => element("div", [element("strong", [`${rule.id}`]), ` ${rule.variable}`, note(rule.message)])),
  ];
}
