// The list of rollouts, each with how far its waves have come, and what deleted ones have left.

/** @import { View } from "./address.js" */

import { linkTo, rolloutKeyOf } from "./address.js";
import { element, find, show } from "./dom.js";
import { groupBy } from "./fleet.js";
import { PHASES, phaseBadge, phaseOf, standing, waveState } from "./phases.js";
import { badge, counted, label, number, some, timeLeft } from "./words.js";

const card = find("#rollouts", HTMLElement);

/** @param {Listing | undefined} listing @param {View} view */
export function showRollouts(listing, view) {
  card.hidden = !listing;
  const { rollouts = [], leftBehind = [], error } = listing ?? {};
  const order = [...PHASES.keys()];
  const sorted = rollouts.toSorted((a, b) => order.indexOf(phaseOf(a)) - order.indexOf(phaseOf(b)));
  const counts = [...groupBy(sorted, phaseOf)].map(
    ([phase, group]) => `${number(group.length)} ${label(phase).toLowerCase()}`,
  );
  if (leftBehind.length > 0) counts.push(`${number(leftBehind.length)} left behind`);
  show(
    find("#rollout-counts", HTMLElement),
    error === undefined ? counts.join(" · ") || "None" : `Not known: ${error}`,
  );
  show(
    find("#rollout-list", HTMLElement),
    sorted.map((rollout) => row(rollout, view)),
    leftBehind.map(remains),
  );
}

/** @param {Rollout} rollout @param {View} view */
function row(rollout, view) {
  const [key, why] = [rolloutKeyOf(rollout), standing(rollout)];
  return element(
    "li",
    { "data-key": key },
    phaseBadge(rollout),
    title(rollout, linkTo({ ...view, rollout: key })),
    element("p.why", { title: why }, why),
    rollout.error && element("p.error", {}, `May be out of date: ${rollout.error}`),
    element("div.strip", {}, rollout.waves.filter((wave) => wave.size > 0).map(stage)),
  );
}

/** @param {RolloutName} rollout @param {string} href */
function title({ namespace, name }, href) {
  const place = element("span.reason", {}, ` ${namespace}`);
  return element("a.title", { href }, element("strong", {}, name), place);
}

/** @param {Wave} wave */
function stage(wave) {
  const { name, healthy, size } = wave;
  const { state, look } = waveState(wave);
  const facts = `Wave ${name}: ${label(state).toLowerCase()}, ${number(healthy)} of ${number(size)} healthy`;
  const share = (100 * healthy) / size;
  return element(
    `div.stage.${look}`,
    { role: "img", title: facts, "aria-label": facts, style: `--share: ${share}%` },
    element("span.badge", {}, name),
    element("small", {}, timeLeft(wave.soakEndsAt) ?? `${number(healthy)}/${number(size)}`),
  );
}

/** @param {LeftBehind} left */
function remains(left) {
  const href = linkTo({ kind: "ManifestSet", q: `/${rolloutKeyOf(left)}` });
  const where = `${counted(left.clusters.length, "cluster")}: ${some(left.clusters, 5)}`;
  return element(
    "li.left",
    { "data-key": href },
    badge("paused", "left behind"),
    title(left, href),
    element("p.why", {}, `The rollout is deleted. Its set is still repaired in ${where}`),
  );
}
