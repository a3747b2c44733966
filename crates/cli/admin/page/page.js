// Keeps the page current, and says when it is not. The search and the question are in the address,
// so a link brings them along.

import { alert, showAlerts } from "./alerts.js";
import { showTraffic } from "./charts.js";
import { byId, clock, counted, duration, element, show } from "./dom.js";
import { explain, explanation, offerGateways, startExplaining } from "./explain.js";
import { Feed, ask } from "./feed.js";
import { showMatches } from "./firewall.js";
import { showCertificates, showTables } from "./tables.js";

/**
 * @typedef {object} Traffic
 * @property {string} version
 * @property {?string} pod
 * @property {number} started In Unix seconds. It tells one process from the next.
 * @property {boolean} is_stopping
 * @property {number} connections
 * @property {import("./charts.js").History} history
 * @property {import("./firewall.js").MatchedRequest[]} firewall
 *
 * @typedef {object} Overview
 * @property {import("./alerts.js").Source} source
 * @property {?import("./tables.js").Table} table
 * @property {string} search What was asked for.
 * @property {string[]} expanded
 */

const TRAFFIC_PERIOD = 1000;
const OVERVIEW_PERIOD = 2000;
const TICK = 1000;
const TYPING_PAUSE = 100;

const search = /** @type {HTMLInputElement} */ (byId("search"));
const link = new URLSearchParams(location.search);
/** @type {Set<string>} */
const expanded = new Set();

/** @type {Feed<Traffic>} */
const traffic = new Feed(TRAFFIC_PERIOD, () => ask("traffic"), () => {
  if (traffic.latest) showProcess(traffic.latest);
  showState();
});

/** @type {Feed<Overview>} */
const overview = new Feed(OVERVIEW_PERIOD, loadOverview, () => {
  if (overview.latest) showTables(overview.latest.table, overview.latest.search, overview.latest.expanded);
  if (overview.latest?.table?.has_gateways) offerGateways();
  showState();
});

const feeds = [traffic, overview, explanation];

/** @returns {Promise<Overview>} */
async function loadOverview() {
  const wanted = { search: withoutPasswords(search.value.trim()), expanded: [...expanded] };
  const query = new URLSearchParams([["search", wanted.search], ...wanted.expanded.map((key) => ["expand", key])]);
  return { ...(await ask(`overview?${query}`)), ...wanted };
}

/** @param {Traffic} traffic */
function showProcess({ version, pod, started, connections, history, firewall }) {
  const facts = [version, pod, `up ${duration(Date.now() / 1000 - started)}`, counted(connections, "connection")];
  show("process", facts.map((fact) => fact && element("span", [fact])));
  showTraffic(history);
  showMatches(firewall);
}

/** Greys out each part whose figures are old, and says why. */
function showState() {
  byId("traffic").classList.toggle("stale", traffic.isStale);
  byId("firewall").classList.toggle("stale", traffic.isStale);
  byId("process").classList.toggle("stale", traffic.isStale);
  byId("lists").classList.toggle("stale", overview.isStale);
  byId("summary").classList.toggle("stale", overview.isStale);
  byId("alerts").classList.toggle("stale", traffic.isStale && overview.isStale);
  byId("explanation").classList.toggle("stale", explanation.latest !== undefined && explanation.isStale);

  const silent = [traffic, overview].find((feed) => feed.trouble);
  const since = silent?.latest ? ` What is grey dates from ${clock(silent.heardAt)}.` : "";
  show("stale", [silent && alert("bad", "Not up to date:", `${silent.trouble}.${since}`)]);
  const isLive = [traffic, overview].every((feed) => feed.latest && !feed.isStale);
  const [state, tone] = silent ? ["Not up to date", "bad"] : isLive ? ["Live", "good"] : ["Connecting", ""];
  show("state", [state]);
  byId("state").className = `badge ${tone}`;
  document.title = [silent && state, traffic.latest?.pod, "hawsepipe"].filter(Boolean).join(" · ");
  showAlerts(traffic.latest, overview.latest);
}

function tick() {
  showState();
  if (!document.hidden && overview.latest?.table) showCertificates(overview.latest.table, overview.latest.expanded);
}

/**
 * Drops the `user:password@` of each URL in a text.
 * @param {string} text
 */
function withoutPasswords(text) {
  return text.replace(/(^|\s|:\/\/)[^\s/?#]*@/g, "$1");
}

/**
 * @param {string} name
 * @param {string} value
 */
function remember(name, value) {
  if (value) link.set(name, withoutPasswords(value));
  else link.delete(name);
  history.replaceState(null, "", link.size > 0 ? `?${link}` : location.pathname);
}

let typing = 0;
search.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => {
    remember("search", search.value);
    void overview.refresh();
  }, TYPING_PAUSE);
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || document.activeElement?.matches("input, textarea")) return;
  event.preventDefault();
  search.focus();
  search.select();
});
byId("lists").addEventListener("click", ({ target }) => {
  const data = target instanceof Element ? target.closest("button")?.dataset : undefined;
  // A drag that selects a host's name ends in a click too.
  if (data?.explain && getSelection()?.isCollapsed) explain(data.explain, data.gateway ?? (overview.latest?.table?.has_gateways ? "none" : ""));
  if (data?.expand) {
    if (!expanded.delete(data.expand)) expanded.add(data.expand);
    void overview.refresh();
  }
});
document.addEventListener("visibilitychange", () => {
  for (const feed of feeds) void feed.refresh();
  tick();
});

search.value = link.get("search") ?? "";
startExplaining(link, remember);
void traffic.refresh();
void overview.refresh();
setInterval(tick, TICK);
