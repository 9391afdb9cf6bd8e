// Which worker holds which cluster's slots: a row for each worker, and in it a tile for each
// cluster. Most clusters lie whole on one worker, so there are few more tiles than clusters.

/** @import { View } from "./address.js" */
/** @import { Row } from "./fleet.js" */

import { linkTo } from "./address.js";
import { element, find, show } from "./dom.js";
import { groupBy } from "./fleet.js";
import { NAMED_TILES, steerByArrows } from "./tiles.js";
import { counted, label, number, word } from "./words.js";

const SLOTS = 64;
/** Stands for the slots that have no owner. */
const NOBODY = "";

const map = find("#map", HTMLElement);
const placeCursor = steerByArrows(map);

/** @param {Row[]} rows @param {Overview} overview @param {View} view */
export function showPlacement(rows, { clusters, workers }, view) {
  const shares = clusters.flatMap((cluster) =>
    Object.entries({ ...cluster.slotsByWorker, [NOBODY]: cluster.unassignedSlots })
      .filter(([, slots]) => slots > 0)
      .map(([worker, slots]) => ({ cluster, worker, slots })),
  );
  const sharesOf = groupBy(shares, (share) => share.worker);
  const rowsOf = groupBy(rows, (row) => row.worker);
  const states = new Map(workers.map((worker) => [worker.name, word(worker.state)]));
  // A ledger may name an owner that has not come back to this hub.
  const names = [...new Set([...states.keys(), ...sharesOf.keys()])];

  // Then only those that are in trouble or are looked for keep their names.
  map.classList.toggle("dense", shares.length > NAMED_TILES);
  show(
    map,
    names.sort(new Intl.Collator("en", { numeric: true }).compare).map((name) => {
      const own = rowsOf.get(name) ?? [];
      const rowsIn = groupBy(own, (row) => row.cluster);
      const state = states.get(name) ?? (name === NOBODY ? "ready" : "absent");
      const tiles = sharesOf
        .get(name)
        ?.map((it) => tile(it, rowsIn.get(it.cluster.name) ?? [], view));
      return element(
        "li",
        { "data-key": name },
        element(
          "div",
          {},
          element("strong.worker", { title: name }, name || "No owner"),
          state === "ready"
            ? element("small", {}, counted(own.length, "instance"))
            : element("small.trouble", {}, label(state)),
        ),
        element("div.tiles", {}, tiles ?? element("small", {}, "No slots")),
      );
    }),
  );
  placeCursor();
}

/**
 * @param {{ cluster: ClusterInfo, worker: string, slots: number }} share
 * @param {Row[]} rows The instances in those slots, the most urgent first.
 * @param {View} view
 */
function tile({ cluster, worker, slots }, rows, view) {
  const unready = rows.filter((row) => row.state !== "ready").length;
  const clusterState = word(cluster.state);
  let state = rows[0]?.state ?? (worker === NOBODY ? "unknown" : "ready");
  if (cluster.uncounted) state = "unknown";
  if (clusterState !== "ready") state = clusterState === "connecting" ? "pending" : "failed";
  const sought = view.q?.trim().toLowerCase();
  const isSought = Boolean(sought && cluster.name.toLowerCase().includes(sought));
  const facts = [
    cluster.name,
    `${slots} of ${SLOTS} slots`,
    cluster.uncounted
      ? "Instances not counted"
      : `${counted(rows.length, "instance")}, ${number(unready)} not ready`,
    `Cluster: ${clusterState}`,
  ].join("\n");
  return element(
    `a.tile.${state}`,
    {
      href: linkTo({ cluster: cluster.name, worker }),
      "data-key": cluster.name,
      title: facts,
      "aria-label": `${facts}\nWorker: ${worker || "none"}`,
      "aria-current": view.cluster === cluster.name || isSought,
      style: `--share: ${(100 * slots) / SLOTS}%`,
      tabindex: -1,
    },
    element(state === "ready" ? "span" : "span.badge", {}, cluster.name),
    slots < SLOTS && element("small", {}, `${slots}/${SLOTS}`),
  );
}
