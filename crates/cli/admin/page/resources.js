// The cells of Gateways, and of the routes that custom resources declare.

import { counted, element, figure, note } from "./dom.js";
import { endpoints, explainButton, toggle } from "./rows.js";

/**
 * @typedef {import("./dom.js").Content} Content
 * @typedef {import("./rows.js").Row} Row
 *
 * @typedef {{name: string, set: ?string, protocol: string, port: number, private_port: ?number}} Port
 * @typedef {Port & {hostname: string, routes: number, fault: ?string}} Listener
 * @typedef {{key: string, name: string, class: string, placement: ?string, addresses: string[]}} Placed
 * @typedef {Row & Placed & {listeners: import("./rows.js").Excerpt<Listener>}} Gateway
 *
 * @typedef {{weight: number, requests: number, backend: ?import("./rows.js").Backend}} Share
 * @typedef {{gateway: ?string, port: ?number, split: Share[]}} Attached
 * @typedef {{kind: string, name: string, rule: ?string, conditions: string[]}} Declared
 * @typedef {{host: string, path: string, match: string, has_tls: boolean, listeners: string[], is_waiting: boolean}} Matching
 * @typedef {Row & Attached & Matching & {resource: Declared, closed: boolean, reply: ?string}} Route
 * @typedef {Row & Attached & {resource: {kind: string, name: string}, protocol: string, hosts: ?string, is_open: boolean}} Stream
 */

/** As many as the process gives of a Gateway that is not expanded. */
const FEW_LISTENERS = 8;

/** @param {Gateway} gateway */
export function gatewayCells({ key, name, class: className, placement, addresses, listeners: { count, rows } }) {
  return [
    [element("strong", [name]), note(`class ${className}`)],
    placement ? [addresses.join(", "), note(placement)] : [element("strong", ["not served"], "bad")],
    [...rows.map(listener), count > FEW_LISTENERS && toggle(key, count > rows.length ? `Show all ${figure(count)}` : "Show fewer")],
  ];
}

/** @param {Listener} listener */
function listener({ name, set, protocol, port, private_port, hostname, routes, fault }) {
  const about = [set ? `${name} of ${set}` : name, private_port && `private port ${private_port}`, counted(routes, "route")];
  const title = `${protocol} ${port} ${hostname}`;
  return element("div", [title, note(about.filter(Boolean).join(" · ")), fault && note(`not served: ${fault}`, "bad")]);
}

/** @param {Route} route */
export function resourceRouteCells(route) {
  const { resource, gateway, listeners, closed, reply, split } = route;
  const waiting = route.is_waiting && note("waiting: Ingresses or F5's resources still serve the host", "warning");
  const rule = resource.rule ? `, rule ${resource.rule}` : "";
  const refused = [element("strong", ["closed"], "bad"), note("every request is refused")];
  return [
    [explainButton(route, route.port, gateway), note([route.match, ...resource.conditions].join(" · ")), waiting],
    [resource.name, note(resource.kind + rule), gateway && note(`Gateway ${gateway}: ${listeners.join(", ")}`)],
    reply ? [] : services(split),
    closed ? refused : reply ? [reply] : allEndpoints(split),
  ];
}

/** @param {Stream} stream */
export function resourceStreamCells({ protocol, port, hosts, resource, gateway, is_open, split }) {
  return [
    [element("strong", [`${protocol} ${port}`]), hosts && note(hosts), note(`${resource.kind} ${resource.name} · Gateway ${gateway}`)],
    is_open ? ["listening"] : [element("strong", ["not served"], "bad"), note("its Gateway's row says why")],
    services(split),
    allEndpoints(split),
  ];
}

/**
 * Each Service, and if there are several, its share by weight and of the last minute's requests.
 * @param {Share[]} split
 */
function services(split) {
  const total = split.reduce((sum, it) => sum + it.weight, 0);
  const drawn = split.reduce((sum, it) => sum + it.requests, 0);
  return split.map(({ weight, requests, backend }) => {
    const got = drawn > 0 ? ` · got ${figure((100 * requests) / drawn)}% of ${counted(drawn, "request")}` : "";
    return element("div", [backend?.service ?? "(unusable)", split.length > 1 && note(`${figure((100 * weight) / total)}%${got}`)]);
  });
}

/** @param {Share[]} split */
function allEndpoints(split) {
  const unusable = () => [element("strong", ["no usable backend"], "bad")];
  return split.map(({ backend }) =>
    element("div", backend ? [split.length > 1 && note(backend.service), ...endpoints(backend)] : unusable()),
  );
}
