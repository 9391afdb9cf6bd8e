// Builds and updates elements. A string only ever becomes a text node or an attribute's value.

/** @typedef {Node | string | false | undefined} Content */

/**
 * @param {string} tag The element's name, and then its classes, each after a dot.
 * @param {Record<string, string | number | boolean>} attributes
 * @param {...(Content | Content[])} content What is empty or false is left out.
 */
export function element(tag, attributes, ...content) {
  const [name = "", ...classes] = tag.split(".");
  const made = document.createElement(name);
  if (classes.length > 0) made.className = classes.join(" ");
  for (const [key, value] of Object.entries(attributes)) setAttribute(made, key, String(value));
  for (const child of content.flat()) if (child) made.append(child);
  return made;
}

/**
 * @template {HTMLElement} T
 * @param {string} selector
 * @param {new () => T} type
 */
export function find(selector, type) {
  const found = document.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`the page lacks ${selector}`);
  return found;
}

/**
 * Gives `parent` this content, changing only what differs, so that focus, selected text and a click
 * under way outlast an update. An element with a `data-key` is only ever reused for the same key.
 * @param {Element} parent
 * @param {...(Content | Content[])} content
 */
export function show(parent, ...content) {
  patchChildren(parent, element("div", {}, ...content));
}

/** @param {Element} shown @param {Element} wanted */
function patchChildren(shown, wanted) {
  const spare = Map.groupBy(shown.childNodes, identity);
  const children = [...wanted.childNodes].map((child) => {
    const old = spare.get(identity(child))?.shift();
    if (!old) return child;
    if (old instanceof HTMLElement && child instanceof HTMLElement) patch(old, child);
    else if (old.nodeValue !== child.nodeValue) old.nodeValue = child.nodeValue;
    return old;
  });
  for (const old of [...spare.values()].flat()) old.remove();
  let next = shown.firstChild;
  for (const child of children) {
    // Moving an element takes its focus away, so the others move around it.
    if (child === next || child.contains(document.activeElement)) next = child.nextSibling;
    else shown.insertBefore(child, next);
  }
}

/** @param {Node} node */
function identity(node) {
  return `${node.nodeName} ${node instanceof HTMLElement ? node.dataset.key : ""}`;
}

/** @param {HTMLElement} shown @param {HTMLElement} wanted */
function patch(shown, wanted) {
  if (shown.isEqualNode(wanted)) return;
  for (const name of shown.getAttributeNames()) {
    if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) setAttribute(shown, name, value);
  }
  patchChildren(shown, wanted);
}

/** @param {HTMLElement} target @param {string} name @param {string} value */
function setAttribute(target, name, value) {
  // The content security policy allows styles only through the object model.
  if (name === "style") target.style.cssText = value;
  else target.setAttribute(name, value);
}
