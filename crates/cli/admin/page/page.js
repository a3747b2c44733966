// Keeps the page current. The search and the question are in the address, so a link brings them along.

import { showTraffic } from "./charts.js";
import { byId, counted, element } from "./dom.js";
import { showTables } from "./tables.js";

const TRAFFIC_PERIOD = 1000;
const OVERVIEW_PERIOD = 3000;
const TYPING_PAUSE = 150;

const search = /** @type {HTMLInputElement} */ (byId("search"));
const question = /** @type {HTMLFormElement} */ (byId("question"));
const fields = [...question.querySelectorAll("input"), ...question.querySelectorAll("textarea")];
const address = new URLSearchParams(location.search);

/**
 * @param {string} name
 * @param {URLSearchParams} [parameters]
 */
async function ask(name, parameters) {
  const response = await fetch(`api/${name}?${parameters ?? ""}`);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

async function updateTraffic() {
  /** @type {import("./charts.js").Traffic} */
  const traffic = await ask("traffic");
  byId("version").textContent = traffic.version;
  showTraffic(traffic);
}

async function updateOverview() {
  const wanted = search.value;
  /** @type {import("./tables.js").Overview} */
  const overview = await ask("overview", new URLSearchParams({ search: wanted }));
  if (wanted !== search.value) return;
  const { ingresses, hosts } = overview;
  byId("totals").textContent = `${counted(ingresses, "Ingress", "Ingresses")}, ${counted(hosts, "host", "hosts")}`;
  showTables(overview);
}

async function explain() {
  /** @type {{lines: [string, string][]}} */
  const { lines } = await ask("explain", address).catch((error) => ({ lines: [["Error", error.message]] }));
  const terms = lines.flatMap(([label, text], index) => [
    element("dt", [label === lines[index - 1]?.[0] ? "" : label]),
    element("dd", [text]),
  ]);
  byId("explanation").replaceChildren(...terms);
}

/** @param {() => Promise<void>} update */
async function attempt(update) {
  const trouble = byId("trouble");
  try {
    await update();
    trouble.hidden = true;
  } catch (error) {
    trouble.textContent = `Not up to date: ${error instanceof Error ? error.message : error}`;
    trouble.hidden = false;
  }
}

/**
 * @param {() => Promise<void>} update
 * @param {number} period
 */
async function repeat(update, period) {
  if (!document.hidden) await attempt(update);
  setTimeout(repeat, period, update, period);
}

/** @param {{name: string, value: string}[]} entries */
function remember(entries) {
  for (const { name, value } of entries) {
    if (value) address.set(name, value);
    else address.delete(name);
  }
  history.replaceState(null, "", `?${address}`);
}

let typing = 0;
search.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(() => {
    remember([{ name: "search", value: search.value }]);
    void attempt(updateOverview);
  }, TYPING_PAUSE);
});
question.addEventListener("submit", (event) => {
  event.preventDefault();
  remember(fields);
  void explain();
});

search.value = address.get("search") ?? "";
for (const field of fields) field.value = address.get(field.name) ?? "";
if (address.has("url")) void explain();
void repeat(updateTraffic, TRAFFIC_PERIOD);
void repeat(updateOverview, OVERVIEW_PERIOD);
