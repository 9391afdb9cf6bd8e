// What can be done to a rollout as it stands, and what each action would bring about.

import { clusterState } from "./phases.js";
import { counted } from "./words.js";

/**
 * @typedef {object} Action
 * @property {"approve" | "pause" | "resume" | "retry" | "undo"} verb
 * @property {Record<string, string | number | boolean>} [query] What the verb takes.
 * @property {string} label On its button.
 * @property {string} effect
 * @property {string[]} [objects] Those that it deletes.
 * @property {{ question: string, answer: string }} [confirmation] What it needs first.
 */

/** @type {Action} */
const PAUSE = { verb: "pause", label: "Pause", effect: "No further cluster is changed." };
/** @type {Action} */
const RESUME = { verb: "resume", label: "Resume", effect: "It goes on from where it is." };
/** @type {Action} */
const RETRY = { verb: "retry", label: "Retry", effect: "The latest revision is tried again." };

/**
 * The actions on the whole rollout that would do something.
 * @param {RolloutDetails} details
 * @returns {Action[]}
 */
export function controls({ rollout, revisions }) {
  if (rollout.revision === 0) return [];
  const hasFailed =
    revisions.at(-1)?.withdrawal ||
    rollout.waves.some((wave) => wave.clusters.some((it) => clusterState(it).state === "FAILED"));
  const lastGood = revisions.findLast((it) => canReturnTo(it, rollout) && !it.withdrawal);
  return [
    rollout.paused ? RESUME : PAUSE,
    ...(hasFailed ? [RETRY] : []),
    ...(lastGood ? [{ ...undo(lastGood, rollout), label: "Undo…" }] : []),
  ];
}

/** @param {Revision} revision @param {Rollout} rollout */
export function canReturnTo(revision, rollout) {
  return revision.completedAt !== undefined && revision.number < rollout.revision;
}

/** @param {Revision} target @param {Rollout} rollout @returns {Action} */
export function undo({ number }, { name, revision, clusters, paused }) {
  return {
    verb: "undo",
    query: { revision: number },
    label: `Return to revision ${number}…`,
    confirmation: { question: `Return ${name} to revision ${number}?`, answer: "Undo" },
    effect:
      `Revision ${revision} is withdrawn. Revision ${number} goes back to ` +
      `${counted(clusters, "cluster")}, the last wave first, with no soak or approval.` +
      (paused ? " That ends the pause." : ""),
  };
}

/** @param {Gate} gate @param {Rollout} rollout @returns {Action} */
export function approval({ wave, drops, removals }, { name, revision, waves }) {
  if (wave) {
    const size = waves.find((it) => it.name === wave)?.size ?? 0;
    return {
      verb: "approve",
      query: { revision, wave },
      label: `Approve wave ${wave}`,
      effect: `Revision ${revision} goes to wave ${wave}, which has ${counted(size, "cluster")}.`,
    };
  }
  if (removals > 0) {
    const clusters = counted(removals, "cluster");
    return {
      verb: "approve",
      query: { revision, removals },
      label: "Approve the removal…",
      confirmation: { question: `Remove ${name} from ${clusters}?`, answer: "Approve and delete" },
      effect: `The rollout’s objects are deleted from ${clusters}.`,
    };
  }
  const objects = counted(drops.length, "object");
  return {
    verb: "approve",
    query: { revision, drops: true },
    label: "Approve the deletion…",
    confirmation: { question: `Delete ${objects} of ${name}?`, answer: "Approve and delete" },
    effect: `Revision ${revision} drops ${objects}, to be deleted from each cluster that it reaches.`,
    objects: drops,
  };
}

/** @param {Visitor} visitor @param {Action} action */
export function mayTake(visitor, { verb }) {
  return verb === "pause" || verb === "resume" ? visitor.mayPause : visitor.mayApprove;
}
