// The cells of each list's rows.

import { counted, duration, element, figure, note } from "./dom.js";

/**
 * @template Row
 * @typedef {{count: number, rows: Row[]}} Excerpt The first rows of `count`.
 */

/**
 * @typedef {import("./dom.js").Content} Content
 * @typedef {{severity: string, field: string, value: string, message: string, instead: string}} Remark
 * @typedef {{kind: string, object: string, finding: Remark}} Finding
 * @typedef {{address: string, ejected: boolean}} Endpoint
 * @typedef {{key: string, service: string, count: number, ejected: number, endpoints: Endpoint[], cause: ?string}} Backend
 * @typedef {{failing?: boolean, findings?: Excerpt<Finding>}} Row
 *
 * @typedef {{host: string, path: string, ingress: string}} Place
 * @typedef {{aliases: string[], match: string, has_tls: boolean, passthrough: boolean}} Matching
 * @typedef {{closed: boolean, reply: ?string, backend: ?Backend, has_stand_in: boolean}} Target
 * @typedef {Row & Place & Matching & Target} Route
 *
 * @typedef {{primary: number, canary: number}} Counts
 * @typedef {{weighted: Counts, forced: Counts, sticky: Counts, diverted: number}} Observed
 * @typedef {{header: ?string, cookie: ?string, weight: number, total: number}} Rules
 * @typedef {Row & Place & Rules & Observed & {backend: Backend}} Canary
 *
 * @typedef {{expects_proxy_header: boolean, sends_proxy_header: boolean}} ProxyProtocol
 * @typedef {Row & ProxyProtocol & {protocol: string, port: number, is_open: boolean, backend: Backend}} Stream
 *
 * @typedef {{secret: ?string, names: string[], issuer: string, is_default: boolean}} Subject
 * @typedef {Row & {certificate: Subject & {not_after: number, last_day: string}}} Certificate
 */

const EXPIRES_SOON = 7 * 24 * 60 * 60;
/** As many as the process gives of a backend that is not expanded. */
const FEW_ENDPOINTS = 4;

/** @param {Route} route */
export function routeCells(route) {
  const { aliases, backend } = route;
  const about = [route.match, route.passthrough && "TLS passthrough", aliases.length > 0 && `also ${aliases.join(", ")}`];
  return [
    [explainButton(route), note(about.filter(Boolean).join(" · "))],
    [route.ingress],
    [!route.reply && backend?.service],
    target(route),
  ];
}

/**
 * A route's host and path, as the button that explains it.
 * @param {{host: string, path: string, has_tls: boolean}} route
 * @param {?number} [port]
 * @param {?string} [gateway]
 */
export function explainButton(route, port, gateway) {
  const { host, path, has_tls } = route;
  const name = host === "_" ? "unknown.invalid" : host.replace("*", "any");
  const authority = port && port !== (has_tls ? 443 : 80) ? `${name}:${port}` : name;
  const url = `${has_tls ? "https" : "http"}://${authority}${path}`;
  return element("button", place(route), "link", { "data-explain": url, title: "Explain", ...(gateway ? { "data-gateway": gateway } : {}) });
}

/**
 * @param {Route} route
 * @returns {Content[]}
 */
function target({ closed, reply, backend, has_stand_in }) {
  if (closed) return [element("strong", ["closed"], "bad"), note("every request is refused")];
  if (reply || !backend) return [reply];
  return [...endpoints(backend), backend.count === 0 && has_stand_in && note("its default-backend answers instead")];
}

/** @param {{host: string, path: string}} row */
function place({ host, path }) {
  return [element("strong", [host === "_" ? "(any host)" : host]), path];
}

/**
 * @param {Backend} backend
 * @returns {Content[]}
 */
export function endpoints({ key, count, ejected, endpoints: listed, cause }) {
  if (count === 0) return [element("strong", ["no endpoints"], "bad"), note(cause ?? "")];
  const items = listed.map((it) => element("li", [it.address, it.ejected && " (ejected)"], it.ejected && "bad"));
  return [
    element("ul", items, "endpoints"),
    ejected > 0 && note(`${figure(ejected)} of ${figure(count)} ejected after failures`, "bad"),
    count > FEW_ENDPOINTS && toggle(key, count > listed.length ? `Show all ${figure(count)}` : "Show fewer"),
  ];
}

/**
 * The button that expands the list `key`, or shortens it again.
 * @param {string} key
 * @param {string} label
 */
export function toggle(key, label) {
  return element("button", [label], "link more", { "data-expand": key });
}

/** @param {Canary} canary */
export function canaryCells(canary) {
  const { weighted, forced, sticky, diverted, header, cookie } = canary;
  const drawn = weighted.primary + weighted.canary;
  const rules = [header && `header ${header}`, cookie && `cookie ${cookie}`].filter(Boolean).join(", ");
  return [
    [...place(canary), note(canary.ingress)],
    [canary.backend.service, element("div", endpoints(canary.backend))],
    share(canary.weight / canary.total),
    [
      ...(drawn > 0 ? [...share(weighted.canary / drawn), note(`of ${counted(drawn, "request")}`)] : [note("no requests")]),
      diverted > 0 && note(`${figure(diverted)} more went to the primary, as the canary had no endpoints`, "bad"),
    ],
    [
      rules && sides(forced, `by ${rules}`),
      sticky.primary + sticky.canary > 0 && sides(sticky, "by sticky session"),
    ],
  ];
}

/** @param {number} part */
function share(part) {
  return [element("progress", [], false, { value: `${part}` }), `${figure(part * 100)}%`];
}

/**
 * @param {Counts} counts
 * @param {string} why
 */
function sides({ primary, canary }, why) {
  return element("div", [`${figure(canary)} to canary, ${figure(primary)} to primary`, note(why)]);
}

/** @param {Stream} stream */
export function streamCells({ protocol, port, is_open, expects_proxy_header, sends_proxy_header, backend }) {
  const proxyProtocol = [expects_proxy_header && "from clients", sends_proxy_header && "to the backend"].filter(Boolean);
  const why = backend.count === 0 ? "until there is an endpoint" : "it cannot be bound; the pod's log says why";
  return [
    [element("strong", [`${protocol.toUpperCase()} ${port}`]), proxyProtocol.length > 0 && note(`PROXY protocol ${proxyProtocol.join(" and ")}`)],
    is_open ? ["listening"] : [element("strong", ["port closed"], "bad"), note(why)],
    [backend.service],
    endpoints(backend),
  ];
}

/** @param {Certificate} row */
export function certificateCells({ certificate: { secret, names, issuer, is_default, not_after, last_day } }) {
  const left = not_after - Date.now() / 1000;
  const countdown = left < 0
    ? element("strong", [`expired ${duration(-left)} ago`], "bad")
    : element("span", [`in ${duration(left)}`], left < EXPIRES_SOON && "warning");
  return [
    [element("strong", [secret ?? "self-signed"]), is_default && note("the default")],
    secret ? [countdown, note(last_day)] : ["never"],
    [names.join(", ")],
    [issuer],
  ];
}

/** @param {Finding} row */
export function findingCells({ kind, object, finding }) {
  return [[element("strong", [object]), note(kind)], [remark(finding, true)]];
}

/**
 * The findings that stand beside a row.
 * @param {Excerpt<Finding>} findings
 * @returns {Content[]}
 */
export function remarks({ count, rows }) {
  const more = count > rows.length && note(`and ${count - rows.length} more under Findings`);
  return [...rows.map(({ finding }) => remark(finding, false)), more];
}

/**
 * @param {Remark} remark
 * @param {boolean} withAdvice
 */
function remark({ severity, field, value, message, instead }, withAdvice) {
  const what = [field, value && JSON.stringify(value), message].filter(Boolean).join(" ");
  const text = element("div", [what, withAdvice && note(instead)]);
  return element("div", [element("span", [severity], `badge ${severity}`), text], "remark");
}
