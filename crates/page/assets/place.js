// Keeps the visitor's place, which is the focus and what is scrolled, while the page reconnects.
//
// A hub that has restarted fills the page in over some seconds. So the place is sought again after
// each drawing, until the visitor acts or those seconds have passed.

import { markList } from "./list.js";

const SEEKING_MILLISECONDS = 30_000;

/** @type {(() => void)[]} Each goes back to a part of the place, if that is on the page. */
let marks = [];
let giveUpTimer = 0;

/**
 * Notes the place, unless an earlier one is still sought.
 * @param {() => void} closeDialog
 */
export function leavePlace(closeDialog) {
  clearTimeout(giveUpTimer);
  giveUpTimer = 0;
  if (marks.length > 0) return closeDialog();
  const scrolls = [...document.querySelectorAll("html, #causes, #map, #rollout-list, dialog")].map(
    markScroll,
  );
  const innermost = markFocus();
  // That hands the focus back to what opened it, which must have it when the dialog opens again.
  closeDialog();
  marks = [markFocus(), innermost, markList(), ...scrolls];
}

export function seekPlace() {
  if (marks.length === 0) return;
  giveUpTimer ||= setTimeout(forgetPlace, SEEKING_MILLISECONDS);
  for (const mark of marks) mark();
}

function forgetPlace() {
  marks = [];
}

for (const type of ["keydown", "pointerdown", "wheel", "popstate"]) {
  // What the visitor does while the fleet is hidden moves nothing.
  addEventListener(type, () => giveUpTimer && forgetPlace(), { capture: true, passive: true });
}

/** @param {Element} scrolled */
function markScroll(scrolled) {
  const top = scrolled.scrollTop;
  return () => scrolled.scrollTo({ top });
}

/** A link may be drawn anew, and is then known by where it leads. */
function markFocus() {
  const focused = document.activeElement;
  const [part, href] = [focused?.closest("[id]"), focused?.getAttribute("href")];
  return () => {
    const links = [...(part?.querySelectorAll("a") ?? [])];
    const found = focused?.isConnected
      ? focused
      : links.find((link) => link.getAttribute("href") === href);
    if (found instanceof HTMLElement) found.focus({ preventScroll: true });
  };
}
