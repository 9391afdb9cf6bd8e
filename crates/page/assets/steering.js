// The open rollout's buttons: asks for confirmation, makes the call, and tells what came of it.
//
// A button stands for one action on one revision. When either changes it is another button, so a
// press or a confirmation that is under way never lands on something that the visitor has not seen.

/** @import { Action } from "./actions.js" */

import { element, find, show } from "./dom.js";
import { stamped } from "./drawer.js";
import { steer } from "./hub.js";
import { explain, sentence } from "./words.js";

const drawer = find("#rollout", HTMLDialogElement);
const outcome = find("#steered", HTMLElement);
const confirmation = find("#confirmation", HTMLDialogElement);
const confirm = find("#confirm", HTMLButtonElement);

/** @typedef {{ key: string, action: Action, rollout: RolloutName, revision: number }} Offer */

/** @type {Map<string, Offer>} Those whose buttons are on show, by key. */
const offers = new Map();
/** @type {Offer | undefined} The one that was last put to the visitor. */
let asked;
/** @type {Offer | undefined} The one that the hub has yet to answer. */
let taken;
/** The revision that the visitor found on opening the rollout. */
let openedAt = 0;

drawer.addEventListener("click", ({ target, detail: clicks }) => {
  const offer = target instanceof HTMLButtonElement && offers.get(target.dataset.key ?? "");
  // The second half of a double click would land on the button that has replaced the first.
  if (!offer || taken || clicks > 1) return;
  const wording = offer.action.confirmation ?? secondLook(offer);
  if (wording) ask(offer, wording);
  else take(offer);
});
find("#cancel", HTMLButtonElement).addEventListener("click", () => confirmation.close());
confirm.addEventListener("click", ({ detail: clicks }) => {
  if (clicks > 1) return;
  confirmation.close();
  if (asked) take(asked);
});

/** @param {Action} action @param {Rollout} rollout */
export function button(action, { namespace, name, revision }) {
  const key = JSON.stringify([revision, action]);
  offers.set(key, { key, action, rollout: { namespace, name }, revision });
  openedAt ||= revision;
  return element(
    action.verb === "approve" ? "button.primary" : "button",
    // Unlike `disabled`, this keeps the focus.
    {
      type: "button",
      "data-key": key,
      title: action.effect,
      ...(taken && { "aria-disabled": true }),
    },
    action.label,
  );
}

/**
 * Leaves on offer only the actions whose buttons `draw` makes.
 * @param {() => void} draw
 */
export function renewOffers(draw) {
  offers.clear();
  draw();
  if (confirmation.open && asked && !offers.has(asked.key)) {
    confirmation.close();
    show(outcome, stamped("Nothing was done, since the rollout is no longer as you were shown."));
  }
  // The focus of a button that has gone must not fall to another.
  if (drawer.open && document.activeElement === document.body) drawer.querySelector("h2")?.focus();
}

/** Forgets all about the rollout that was open. */
export function resetSteering() {
  confirmation.close();
  [taken, openedAt] = [undefined, 0];
  show(outcome);
}

/** @param {Action} action */
export function consequence({ effect, objects = [] }) {
  const items = objects.map((object) => element("li", {}, object));
  return [element("p", {}, effect), items.length > 0 && element("ul.objects", {}, items)];
}

/**
 * A new revision may have come an instant before the press, and its button looks the same.
 * @param {Offer} offer
 */
function secondLook({ action, revision }) {
  if (action.verb !== "approve" || revision === openedAt) return undefined;
  return { question: `Revision ${revision} is new. Approve it?`, answer: "Approve" };
}

/** @param {Offer} offer @param {{ question: string, answer: string }} wording */
function ask(offer, { question, answer }) {
  asked = offer;
  show(find("#question", HTMLElement), question);
  show(find("#consequence", HTMLElement), consequence(offer.action));
  show(confirm, answer);
  confirm.classList.toggle("grave", offer.action.confirmation !== undefined);
  confirmation.showModal();
}

/** @param {Offer} offer */
async function take(offer) {
  const { action, rollout } = offer;
  taken = offer;
  for (const it of drawer.querySelectorAll("button[data-key]")) it.ariaDisabled = "true";
  show(outcome, "Asking the hub…");
  const said = await steer(action.verb, { ...rollout, ...action.query }).then(
    ({ message }) => `${sentence(message)}.`,
    (error) => `The call to ${action.verb} failed: ${explain(error)}`,
  );
  if (taken !== offer) return;
  taken = undefined;
  show(outcome, stamped(said));
  drawer.dispatchEvent(new Event("steered"));
}
