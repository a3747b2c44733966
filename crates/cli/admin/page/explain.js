// The form that explains a request. Its question is asked again and again, so the answer follows the table.

import { byId, clock, element, note, show } from "./dom.js";
import { Feed, Refusal, ask } from "./feed.js";

/** @typedef {[string, string][]} Lines Pairs of label and text. */

const PERIOD = 2000;
/** The fields that a link brings along. Headers and the body may hold credentials, so they are not among them. */
const IN_LINKS = ["method", "url", "client", "gateway"];

const form = /** @type {HTMLFormElement} */ (byId("question"));

/** @type {URLSearchParams | undefined} */
let question;
/** The answer that is shown, as JSON, and when it replaced another answer to the same question. */
let shown = "";
/** @type {number | undefined} */
let changedAt;

export const explanation = new Feed(PERIOD, load, showAnswer);

/** @returns {Promise<Lines>} */
async function load() {
  if (!question) return [];
  try {
    return (await ask("explain", question)).lines;
  } catch (error) {
    if (error instanceof Refusal && error.status < 500) return [["Error", error.message]];
    throw error;
  }
}

function showAnswer() {
  const lines = explanation.latest ?? [];
  const json = lines.length > 0 ? JSON.stringify(lines) : "";
  if (shown && shown !== json) changedAt = Date.now();
  shown = json;
  const terms = lines.flatMap(([label, text], index) => [
    element("dt", [label !== lines[index - 1]?.[0] && label]),
    element("dd", [text], { Error: "bad", Outcome: "outcome" }[label]),
  ]);
  const change = changedAt === undefined ? "" : ` It last changed at ${clock(changedAt)}.`;
  const remark = explanation.trouble
    ? note(`Not up to date: ${explanation.trouble}.`, "bad")
    : terms.length > 2 && note(`No request was sent. This answer is kept up to date.${change}`);
  show("explanation", [terms.length > 0 && element("dl", terms), remark]);
}

/** @param {string} name */
function field(name) {
  return /** @type {HTMLInputElement} */ (form.elements.namedItem(name));
}

/** Shows the field for a Gateway, which only a controller with Gateways needs. */
export function offerGateways() {
  field("gateway").hidden = false;
}

/**
 * Fills in the form, and asks.
 * @param {string} url
 * @param {string} gateway
 */
export function explain(url, gateway) {
  field("url").value = url;
  field("gateway").value = gateway;
  form.requestSubmit();
  byId("explain").scrollIntoView();
}

/**
 * @param {URLSearchParams} link The fields of the page's address.
 * @param {(name: string, value: string) => void} remember Puts a field into that address.
 */
export function startExplaining(link, remember) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    question = new URLSearchParams([...IN_LINKS, "header", "body"].map((name) => [name, field(name).value]));
    [explanation.latest, shown, changedAt] = [undefined, "", undefined];
    show("explanation", []);
    for (const name of IN_LINKS) remember(name, field(name).value);
    void explanation.refresh();
  });
  for (const name of IN_LINKS) field(name).value = link.get(name) ?? "";
  if (link.has("gateway")) offerGateways();
  if (link.has("url")) form.requestSubmit();
}
