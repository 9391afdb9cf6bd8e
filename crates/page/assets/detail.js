// The open instance: all that its owner knows of it, and the button that resyncs it.
//
// Its state comes from the feed, like the rest of the page. Only the details are asked for.

/** @import { Content } from "./dom.js" */
/** @import { Fleet, Row } from "./fleet.js" */

import { currentView, keyOf, linkTo, parseKey } from "./address.js";
import { element, find, show } from "./dom.js";
import {
  entry,
  facts,
  followClosing,
  REFRESH_MILLISECONDS,
  section,
  stamped,
  warning,
} from "./drawer.js";
import { describe, resync } from "./hub.js";
import { seekPlace } from "./place.js";
import { age, badge, counted, explain, word } from "./words.js";

/** The state whose look each health of a child has, the most urgent first. */
const HEALTHS = new Map([
  ["failed", "failed"],
  ["missing", "pending"],
  ["waiting", "progressing"],
  ["unknown", "unknown"],
  ["healthy", "ready"],
]);

const dialog = find("#detail", HTMLDialogElement);
const title = find("#detail-title", HTMLElement);
const content = find("#description", HTMLElement);
const button = find("#resync", HTMLButtonElement);
const outcome = find("#outcome", HTMLElement);

/**
 * @typedef {object} Open
 * @property {string} key Empty for no instance.
 * @property {AbortController} closing Ends all that is done for it.
 * @property {Row | undefined} [row] As the feed has it.
 * @property {boolean} [isCounted] Whether its cluster is.
 * @property {Description | Error} [details] The latest answer.
 * @property {string | undefined} [resyncedIn] The state that the outcome on show belongs to.
 */

/** @type {Open} */
let current = { key: "", closing: new AbortController() };

followClosing(dialog, ["open"], () => current.key !== "");
button.addEventListener("click", async () => {
  const open = current;
  // Unlike `disabled`, this keeps the focus.
  if (button.ariaDisabled) return;
  button.ariaDisabled = "true";
  open.resyncedIn = undefined;
  show(outcome, "Resyncing…");
  const [said, state] = await resync(parseKey(open.key)).then(
    (reply) => [sumUp(reply), reply.results[0]?.instance.state],
    (error) => [`Not resynced: ${explain(error)}`],
  );
  if (open.closing.signal.aborted) return;
  button.ariaDisabled = null;
  open.resyncedIn = word(state ?? open.row?.state ?? "gone");
  show(outcome, stamped(String(said)));
});

/** @param {ResyncResponse} reply */
function sumUp({ results: [result] }) {
  if (result?.outcome !== "RESYNC_OUTCOME_COMPLETED") {
    return `Not resynced: ${result?.message || "the instance has gone"}`;
  }
  if (result.writes > 0) {
    return `Resynced, with ${counted(result.writes, "write")}.`;
  }
  // In any other state, some children may not have been compared.
  return result.instance.state === "STATE_READY"
    ? "Resynced. Nothing had drifted."
    : `Resynced. Nothing was written, and it is ${word(result.instance.state)}.`;
}

export function closeDetail() {
  turnTo("");
}

/**
 * @param {string} key The instance to show. Empty for none.
 * @param {Fleet} fleet
 * @param {boolean} mayResync
 */
export function showDetail(key, fleet, mayResync) {
  button.hidden = !mayResync;
  const isNew = key !== current.key;
  if (isNew) turnTo(key);
  if (!key) return;
  const row = fleet.row(key);
  const hasChanged = row?.state !== current.row?.state;
  // The feed may tell of the state that a resync found only after its reply.
  if (hasChanged && current.resyncedIn && current.resyncedIn !== row?.state) {
    current.resyncedIn = undefined;
    show(outcome);
  }
  current.row = row;
  current.isCounted = !fleet.uncounted.includes(parseKey(key).cluster);
  drawContent();
  if (isNew) keepFresh(current);
}

/** @param {string} key */
function turnTo(key) {
  current.closing.abort();
  current = { key, closing: new AbortController() };
  button.ariaDisabled = null;
  show(outcome);
  show(content);
  show(title, parseKey(key).name);
  if (!key) return dialog.close();
  if (!dialog.open) dialog.showModal();
  title.focus();
}

/**
 * A child can change while the instance's summary does not, so the feed would not tell.
 * @param {Open} open
 */
async function keepFresh(open) {
  const closed = open.closing.signal;
  while (!closed.aborted) {
    if (open.row) {
      open.details = await describe(parseKey(open.key), closed).catch(
        (error) => new Error(explain(error)),
      );
      if (closed.aborted) return;
      drawContent();
      // A place in the details can be found again only once they have come.
      seekPlace();
    }
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MILLISECONDS));
  }
}

function drawContent() {
  const { key, row, isCounted, details } = current;
  if (!row) {
    const { cluster } = parseKey(key);
    const why = isCounted
      ? `There is no instance ${key}.`
      : `The cluster ${cluster} is not counted, so whether this instance exists is not known.`;
    return show(content, warning(why));
  }
  const summary = entry(badge(row.state), row.reason, age(row.since, "for "), row.message);
  /** @type {Content[]} */
  let sections = [element("p.note", {}, "Loading…")];
  let isStale = false;
  if (details instanceof Error) {
    sections = [warning(`No more is known: ${details.message}`)];
  } else if (details) {
    sections = sectionsOf(details);
    isStale = word(details.instance.state) !== row.state;
  }
  content.classList.toggle("stale", isStale);
  show(content, element("div.summary", {}, summary), factsOf(row), sections);
}

/** @param {Description} description */
function sectionsOf({ instance, unavailable, obstacles, plans, children, conditions, reconciles }) {
  const order = [...HEALTHS.keys()];
  children.sort((a, b) => order.indexOf(word(a.health)) - order.indexOf(word(b.health)));
  return [
    unavailable && element("p.note", {}, `No more is known: ${unavailable}`),
    section("obstacles", "Held up by", obstacles, ({ child, stage, reason, message }) => [
      entry(
        undefined,
        child ? `${child.kind} ${child.name}` : reason,
        stage && `stage ${stage}`,
        message,
      ),
    ]),
    section("plans", "Plans", plans, progress),
    section("children", "Children", children, ({ object, health, message, isInstance }) => {
      const href = linkTo({
        ...currentView(),
        open: keyOf({ ...object, cluster: instance.cluster }),
      });
      const isElsewhere = object.namespace && object.namespace !== instance.namespace;
      const name = isElsewhere ? `${object.namespace}/${object.name}` : object.name;
      const mark = badge(HEALTHS.get(word(health)) ?? "unknown", word(health));
      return [entry(mark, isInstance ? element("a", { href }, name) : name, object.kind, message)];
    }),
    section("conditions", "Conditions", conditions, ({ type, status, reason, message, since }) => [
      entry(
        undefined,
        [`${type}: ${status}`, element("span.reason", {}, ` ${reason}`)],
        age(since, "for "),
        message,
      ),
    ]),
    section("reconciles", "Recent reconciles", reconciles, reconcile),
  ];
}

/** @param {Instance} instance */
function factsOf({ cluster, namespace, kind, version, tenant, worker, slot }) {
  return facts({
    Cluster: cluster,
    Namespace: namespace || "cluster-scoped",
    Kind: kind,
    Version: version || "unknown",
    Tenant: tenant,
    Worker: worker || "none",
    Slot: String(slot),
  });
}

/** @param {Progress} part @returns {Content[]} */
function progress({ name, status, state, message, parts }) {
  const done = parts.filter((part) => word(part.state) === "ready").length;
  const inner = parts.map((part) => element("li", {}, progress(part)));
  return [
    entry(
      badge(word(state), status),
      name,
      parts.length > 1 && `${done} of ${parts.length}`,
      message,
    ),
    inner.length > 0 && element("ul", {}, inner),
  ];
}

/** @param {Reconcile} reconcile */
function reconcile({ startedAt, duration = "0s", trigger, outcome, writes, error, traceId }) {
  const milliseconds = Math.round(Number.parseFloat(duration) * 1000);
  const cost = ` woken by ${trigger} · ${counted(writes, "write")} · ${milliseconds} ms`;
  const what = [outcome, element("span.reason", {}, cost)];
  return [entry(undefined, what, age(startedAt, "", " ago"), error, traceId && `trace ${traceId}`)];
}
