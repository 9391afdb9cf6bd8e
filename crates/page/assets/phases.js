// Gives the states of a rollout, its waves and its clusters the page's looks and words.

import { badge, sentence } from "./words.js";

/** The look of each phase, the most urgent first. */
export const PHASES = new Map([
  ["HALTED", "failed"],
  ["AWAITING_APPROVAL", "pending"],
  ["PROGRESSING", "progressing"],
  ["PAUSED", "paused"],
  ["COMPLETE", "ready"],
]);

const WAVE_STATES = new Map([
  ["STOPPED", "failed"],
  ["AWAITING_APPROVAL", "pending"],
  ["ACTIVE", "progressing"],
  ["SOAKING", "progressing"],
  ["WAITING", "waiting"],
  ["PASSED", "ready"],
]);

/** The most urgent first. */
export const CLUSTER_STATES = new Map([
  ["FAILED", "failed"],
  ["UNHEALTHY", "failed"],
  ["ROLLED_BACK", "returned"],
  ["UNAVAILABLE", "unknown"],
  ["IGNORED", "unknown"],
  ["UPDATING", "progressing"],
  ["REMOVING", "progressing"],
  ["HEALTHY", "ready"],
  ["WAITING", "waiting"],
  ["LEFT_BEHIND", "paused"],
]);

/** @param {Rollout} rollout */
export function phaseOf({ phase }) {
  return phase.replace("ROLLOUT_PHASE_", "");
}

/** @param {Rollout} rollout */
export function phaseBadge(rollout) {
  const phase = phaseOf(rollout);
  // The whole name is too long for a column of states.
  return badge(
    PHASES.get(phase) ?? "unknown",
    phase === "AWAITING_APPROVAL" ? "unapproved" : phase,
  );
}

/** @param {Wave} wave */
export function waveState(wave) {
  const state = wave.state.replace("WAVE_STATE_", "");
  return { state, look: WAVE_STATES.get(state) ?? "unknown" };
}

/** @param {RolloutCluster} cluster */
export function clusterState(cluster) {
  const state = cluster.state.replace("ROLLOUT_CLUSTER_STATE_", "");
  return { state, look: CLUSTER_STATES.get(state) ?? "unknown" };
}

/**
 * The cause of the phase. For an approval, the hub's own words are about its command line.
 * @param {Rollout} rollout
 */
export function standing(rollout) {
  if (phaseOf(rollout) !== "AWAITING_APPROVAL") return sentence(rollout.message);
  const gates = rollout.gates.map((gate) => gate.description).join(", and of ");
  return `Revision ${rollout.revision} waits for the approval of ${gates}`;
}
