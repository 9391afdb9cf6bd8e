// The parts of a drawer, which is the dialog at the side that shows one instance or rollout.

/** @import { Content } from "./dom.js" */

import { currentView, go, linkTo } from "./address.js";
import { element } from "./dom.js";

/** How long a drawer waits before it asks again for what it shows. */
export const REFRESH_MILLISECONDS = 1500;

/**
 * Has the address follow when the visitor closes `drawer`.
 * @param {HTMLDialogElement} drawer
 * @param {string[]} parameters Those of the address that belong to it.
 * @param {() => boolean} isShowing False once the page itself has closed it.
 */
export function followClosing(drawer, parameters, isShowing) {
  const unset = Object.fromEntries(parameters.map((name) => [name, ""]));
  const close = () => go(linkTo({ ...currentView(), ...unset }));
  drawer.querySelector(".close")?.addEventListener("click", close);
  // Escape closes the dialog without asking.
  drawer.addEventListener("close", () => {
    if (isShowing() && !drawer.open) close();
  });
  // Only the backdrop is the dialog itself: its content covers the rest.
  drawer.addEventListener("mousedown", (event) => {
    if (event.target === drawer && event.offsetX < 0) close();
  });
}

/**
 * What came of a button, with the time.
 * @param {string} text
 */
export function stamped(text) {
  const now = new Date();
  return [element("time", { datetime: now.toISOString() }, now.toLocaleTimeString()), ` ${text}`];
}

/** @param {string} text */
export function warning(text) {
  return element("p.note", { role: "alert" }, text);
}

/** @param {Record<string, string>} pairs */
export function facts(pairs) {
  return element(
    "dl.facts",
    {},
    Object.entries(pairs).map(([name, value]) =>
      element("div", {}, element("dt", {}, name), element("dd", {}, value)),
    ),
  );
}

/**
 * @template T
 * @param {string} name
 * @param {string} heading
 * @param {T[]} items
 * @param {(item: T) => Content[]} draw
 */
export function section(name, heading, items, draw) {
  const list = element(
    "ul",
    {},
    items.map((item) => {
      const row = element("li", {}, draw(item));
      // A link that has the focus must never come to lead elsewhere.
      row.dataset.key = row.querySelector("a")?.href ?? "";
      return row;
    }),
  );
  const header = element("h3", {}, heading);
  return items.length > 0 && element(`section.${name}`, { "data-key": name }, header, list);
}

/**
 * @param {Content} mark
 * @param {Content | Content[]} what
 * @param {Content} aside
 * @param {...Content} notes
 */
export function entry(mark, what, aside, ...notes) {
  return element(
    "div.entry",
    {},
    mark,
    element("span.what", {}, what),
    element("small", {}, aside),
    notes.map((note) => note && element("p", {}, note)),
  );
}
