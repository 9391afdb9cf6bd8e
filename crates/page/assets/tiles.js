// What the maps of clusters have in common. A map is a list, with tiles that are links.

/** With more tiles than this, they shrink to squares. */
export const NAMED_TILES = 60;

/**
 * Makes `map` one stop for Tab, within which arrows move. Returns what to call after each drawing.
 * @param {HTMLElement} map
 */
export function steerByArrows(map) {
  /** @type {Element | null} The tile that Tab lands on. */
  let cursor = null;

  map.addEventListener("focusin", ({ target }) => {
    if (target instanceof HTMLAnchorElement) cursor = target;
    placeCursor();
  });

  map.addEventListener("keydown", (event) => {
    const tiles = [...map.querySelectorAll("a")];
    const at = event.target instanceof HTMLAnchorElement ? tiles.indexOf(event.target) : -1;
    const row = tiles[at]?.closest("li");
    /** @type {Record<string, HTMLAnchorElement | null | undefined>} */
    const moves = {
      ArrowLeft: tiles[at - 1],
      ArrowRight: tiles[at + 1],
      ArrowUp: tiles
        .findLast((tile, index) => index < at && !row?.contains(tile))
        ?.closest("li")
        ?.querySelector("a"),
      ArrowDown: tiles.find((tile, index) => index > at && !row?.contains(tile)),
    };
    const next = moves[event.key];
    if (!next || event.altKey) return;
    event.preventDefault();
    next.focus();
  });

  function placeCursor() {
    if (!cursor?.isConnected) cursor = map.querySelector("a");
    for (const tile of map.querySelectorAll("[tabindex='0']")) tile.setAttribute("tabindex", "-1");
    cursor?.setAttribute("tabindex", "0");
  }

  return placeCursor;
}
