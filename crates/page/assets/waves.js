// The open rollout's waves, with a tile for each cluster.
//
// A tile's shape and colour are its cluster's health. It is framed if it has the latest revision.

/** @import { View } from "./address.js" */

import { currentView, go, keyOf, linkTo } from "./address.js";
import { element, find, show } from "./dom.js";
import { entry } from "./drawer.js";
import { groupBy } from "./fleet.js";
import { CLUSTER_STATES, clusterState, waveState } from "./phases.js";
import { NAMED_TILES, steerByArrows } from "./tiles.js";
import { badge, counted, label, number, some, timeLeft } from "./words.js";

/** A wave spells out this many of its clusters' messages. The search finds the rest. */
const MESSAGES = 5;
const URGENCY = [...CLUSTER_STATES.keys()];

const map = find("#waves", HTMLElement);
const search = find("#find", HTMLInputElement);
const placeCursor = steerByArrows(map);

search.addEventListener("input", () => {
  go(linkTo({ ...currentView(), find: search.value }), "replaceState");
});

/** @param {Rollout | undefined} rollout */
export function showWaves(rollout) {
  find("#clusters", HTMLElement).hidden = !rollout?.waves.length;
  if (!rollout) return show(map);
  const view = currentView();
  if (search.value !== (view.find ?? "")) search.value = view.find ?? "";
  const words = search.value.toLowerCase().split(/\s+/);
  const groups = [
    ...rollout.waves.map((wave) => ({ head: heading(wave), all: wave.clusters })),
    ...(rollout.otherClusters.length > 0
      ? [{ head: [element("strong", {}, "In no wave")], all: rollout.otherClusters }]
      : []),
  ];
  const items = groups.map(({ head, all }) => {
    const found = all.filter((cluster) => matches(cluster, words));
    const isDense = found.length > NAMED_TILES;
    const tiles = found.map((cluster) => tile(cluster, rollout, view, isDense));
    const none = element("small", {}, all.length > 0 ? "No cluster matches" : "No clusters");
    return element(
      "li",
      {},
      element("div.heading", {}, head),
      messages(found),
      (isDense || all === rollout.otherClusters) && tally(found),
      // With a key, the tiles keep the focus while messages come and go above them.
      element(
        isDense ? "div.tiles.dense" : "div.tiles",
        { "data-key": "tiles" },
        found.length > 0 ? tiles : none,
      ),
    );
  });
  show(map, items);
  show(
    find("#legend", HTMLElement),
    `Framed clusters have revision ${rollout.revision}, plain ones an earlier one, and dashed ones none.`,
  );
  placeCursor();
}

/** @param {Wave} wave */
function heading(wave) {
  const [{ state, look }, name] = [waveState(wave), element("strong", {}, wave.name)];
  // The hub has an empty wave pass, which would read as progress.
  if (wave.size === 0) return [name];
  return [
    name,
    badge(look, state),
    timeLeft(wave.soakEndsAt),
    element("small", {}, `${number(wave.healthy)} of ${number(wave.size)} updated and healthy`),
  ];
}

/** @param {RolloutCluster} cluster @param {string[]} words */
function matches(cluster, words) {
  const { name, revision, message } = cluster;
  const text = `${name} r${revision} ${label(clusterState(cluster).state)} ${message}`;
  return words.every((word) => text.toLowerCase().includes(word));
}

/** @param {RolloutCluster} cluster */
function held({ revision }) {
  return revision > 0 ? `revision ${revision}` : "no revision";
}

/**
 * Groups by state and then by `key`, the most urgent first.
 * @param {RolloutCluster[]} clusters
 * @param {(cluster: RolloutCluster) => string} key
 */
function alike(clusters, key) {
  const urgency = (/** @type {RolloutCluster} */ it) => URGENCY.indexOf(clusterState(it).state);
  const groups = groupBy(clusters, (cluster) => `${cluster.state} ${key(cluster)}`);
  return [...groups.values()].sort(([a], [b]) => urgency(a) - urgency(b));
}

/**
 * Says in words what squares, or clusters under no wave's heading, do not.
 * @param {RolloutCluster[]} clusters
 */
function tally(clusters) {
  const counts = alike(clusters, held).map((group) => {
    const { state, look } = clusterState(group[0]);
    const mark = badge(look, `${number(group.length)} ${state}`);
    return element("span", {}, mark, element("small", {}, ` with ${held(group[0])}`));
  });
  return element("p.tally", {}, counts);
}

/**
 * @param {RolloutCluster} cluster
 * @param {Rollout} rollout
 * @param {View} view
 * @param {boolean} isDense
 */
function tile(cluster, { namespace, name, revision }, view, isDense) {
  const { state, look } = clusterState(cluster);
  const set = keyOf({ cluster: cluster.name, kind: "ManifestSet", namespace, name });
  const facts =
    `${cluster.name}\n${label(state)}, with ${held(cluster)}\n${cluster.message}`.trim();
  let frame = cluster.revision === revision ? "latest" : "earlier";
  if (cluster.revision === 0) frame = "bare";
  return element(
    `a.tile.${look}.${frame}`,
    {
      href: linkTo({ ...view, open: set }),
      "data-key": cluster.name,
      title: facts,
      "aria-label": facts,
      tabindex: -1,
    },
    element("span.badge", {}, !isDense && cluster.name),
    !isDense && cluster.revision > 0 && element("small", {}, `r${cluster.revision}`),
  );
}

/**
 * What clusters wait for, or what is wrong with them. Those that say the same share a line.
 * @param {RolloutCluster[]} clusters
 */
function messages(clusters) {
  const groups = alike(
    clusters.filter((cluster) => cluster.message),
    (cluster) => cluster.message,
  );
  const lines = groups.slice(0, MESSAGES).map((group) => {
    const { state, look } = clusterState(group[0]);
    const names = group.map((cluster) => cluster.name);
    return entry(badge(look, state), some(names, 3), undefined, group[0].message);
  });
  const untold = groups.slice(MESSAGES).flat().length;
  const more = `The messages of ${counted(untold, "more cluster")} show when you search for them.`;
  return untold > 0 ? [...lines, element("p.note", {}, more)] : lines;
}
