// The open rollout: how it stands, what it waits for, its waves and its revisions.
//
// All of it comes from one answer, so a button always belongs to the revision that is on show.

/** @import { Action } from "./actions.js" */

import { approval, canReturnTo, controls, mayTake, undo } from "./actions.js";
import { parseRolloutKey } from "./address.js";
import { element, find, show } from "./dom.js";
import { entry, facts, followClosing, REFRESH_MILLISECONDS, section, warning } from "./drawer.js";
import { getRollout } from "./hub.js";
import { phaseBadge, phaseOf, standing } from "./phases.js";
import { seekPlace } from "./place.js";
import { button, consequence, renewOffers, resetSteering } from "./steering.js";
import { showWaves } from "./waves.js";
import { age, badge, counted, explain, number } from "./words.js";

const drawer = find("#rollout", HTMLDialogElement);
const title = find("#rollout-title", HTMLElement);

/** Empty for no rollout. */
let key = "";
/** @type {RolloutDetails | Error | undefined} The latest answer. */
let details;
/** @type {Visitor | undefined} */
let visitor;
let asking = new AbortController();

followClosing(drawer, ["rollout", "find"], () => key !== "");
drawer.addEventListener("steered", keepFresh);
// Of all that the address holds, only the search for clusters changes what is drawn here.
addEventListener("popstate", () => details && draw());

export function closeRollout() {
  turnTo("");
}

/**
 * @param {string} wanted The rollout to show. Empty for none.
 * @param {Visitor} who
 */
export function showRollout(wanted, who) {
  visitor = who;
  if (wanted !== key) turnTo(wanted);
}

/** @param {string} wanted */
function turnTo(wanted) {
  [key, details] = [wanted, undefined];
  asking.abort();
  resetSteering();
  show(title, parseRolloutKey(key).name);
  draw();
  if (!key) return drawer.close();
  if (!drawer.open) drawer.showModal();
  title.focus();
  keepFresh();
}

/** Asks at once, and drops any answer that is on its way. */
async function keepFresh() {
  asking.abort();
  asking = new AbortController();
  const { signal } = asking;
  while (!signal.aborted) {
    const answer = await getRollout(parseRolloutKey(key), signal).catch(
      (error) => new Error(explain(error)),
    );
    if (signal.aborted) return;
    details = answer;
    draw();
    seekPlace();
    await new Promise((resolve) => setTimeout(resolve, REFRESH_MILLISECONDS));
  }
}

function draw() {
  const known = details instanceof Error ? undefined : details;
  const excuse =
    details instanceof Error
      ? warning(`It cannot be shown: ${details.message}`)
      : element("p.note", {}, "Loading…");
  renewOffers(() => {
    show(
      find("#actions", HTMLElement),
      known && controls(known).map((action) => offer(action, known.rollout)),
    );
    show(find("#standing", HTMLElement), known ? summary(known.rollout) : excuse);
    showWaves(known?.rollout);
    show(find("#history", HTMLElement), known && history(known));
  });
}

/** @param {Action} action @param {Rollout} rollout */
function offer(action, rollout) {
  return visitor && mayTake(visitor, action) && button(action, rollout);
}

/** @param {Rollout} rollout */
function summary(rollout) {
  const { namespace, tenant, reason, revision, healthy, clusters, paused, error } = rollout;
  const aside = paused && phaseOf(rollout) !== "PAUSED" && "also paused";
  const isTelling = reason.toUpperCase() !== phaseOf(rollout).replace("_", "");
  return [
    error && element("p.error", { role: "alert" }, `This may be out of date: ${error}`),
    element(
      "div.summary",
      {},
      entry(phaseBadge(rollout), isTelling && reason, aside, standing(rollout)),
    ),
    ...rollout.gates.map((it) => gate(approval(it, rollout), rollout)),
    facts({
      Namespace: namespace,
      Tenant: tenant,
      Revision: revision > 0 ? String(revision) : "none",
      "Updated and healthy": `${number(healthy)} of ${counted(clusters, "cluster")}`,
    }),
  ];
}

/** @param {Action} action @param {Rollout} rollout */
function gate(action, rollout) {
  const who = visitor?.name ? "An admin can approve this." : "Use “fleetward rollout approve”.";
  return element(
    action.confirmation ? "div.gate.failed" : "div.gate.pending",
    { "data-key": action.label },
    element("div", {}, element("strong", {}, "If approved"), consequence(action)),
    offer(action, rollout) || element("small", {}, who),
  );
}

/** @param {RolloutDetails} details */
function history({ rollout, revisions }) {
  return section("revisions", "Revisions", revisions.toReversed(), (revision) => {
    const { withdrawal, approvals, clusters, createdAt } = revision;
    const by = (/** @type {RevisionEvent} */ event) => (event.by ? ` by ${event.by}` : "");
    const spread =
      clusters > 0 && element("span.reason", {}, ` in ${counted(clusters, "cluster")}`);
    return [
      entry(
        fate(revision, rollout),
        [`Revision ${revision.number}`, spread],
        age(createdAt, "", " ago"),
        ...approvals.map((it) => `Approved${by(it)}: ${it.description}`),
        withdrawal && `Withdrawn${by(withdrawal)}: ${withdrawal.description}`,
      ),
      canReturnTo(revision, rollout) && offer(undo(revision, rollout), rollout),
    ];
  });
}

/** @param {Revision} revision @param {Rollout} rollout */
function fate({ number, withdrawal, completedAt }, rollout) {
  if (withdrawal) return badge("failed", "withdrawn");
  if (completedAt) return badge("ready", "completed");
  return number === rollout.revision ? badge("progressing", "latest") : badge("paused", "replaced");
}
