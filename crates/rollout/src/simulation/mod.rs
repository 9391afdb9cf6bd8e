//! Runs the real planner, with the real templates and commands, against a simulated fleet under
//! seeded faults.
//!
//! Hubs are killed, frozen and doubled. Their watches and their workers' reports lag, each by
//! itself, and their writes land late, or never. Clusters flap, leave, return and are renamed and
//! relabelled, while an author edits the rollout and others steer it and meddle with its sets.

mod hub;
mod rules;
mod run;
mod world;

use std::collections::BTreeSet;

use self::run::{Run, Safeguards};

const SEEDS: u64 = 100;
const STEPS: usize = 1500;

#[test]
fn every_rule_holds_at_every_step_and_the_fleet_settles() {
    let mut met = BTreeSet::new();
    let seeds = std::env::var("FLEETWARD_SIMULATION_SEEDS").map_or(SEEDS, |it| it.parse().unwrap());
    let mut broken = Vec::new();
    for seed in 0..seeds {
        let mut run = Run::new(seed, Safeguards::ALL);
        let outcome = run
            .suffer(STEPS)
            .and_then(|()| run.settle())
            .and_then(|()| run.try_a_bad_revision());
        if let Err((rule, detail)) = outcome {
            let story = if broken.contains(&rule) {
                String::new()
            } else {
                run.story()
            };
            eprintln!("seed {seed} breaks the rule \"{rule}\": {detail}\n{story}");
            broken.push(rule);
        }
        met.append(&mut run.history.met);
    }
    assert!(broken.is_empty(), "{broken:?}");
    let expected = [
        "a catch-up",
        "a drop",
        "a failure in the soak",
        "a finished deletion",
        "a halt",
        "a refused write",
        "a relabel",
        "a removal",
        "a rollback",
        "a skipped cluster",
        "a timeout",
        "a tolerated failure",
        "a wave",
        "an undo",
    ];
    assert_eq!(met, expected.into());
}

/// The rules that are broken with only these `safeguards`.
fn broken_with(safeguards: Safeguards) -> BTreeSet<&'static str> {
    (0..40)
        .filter_map(|seed| Some(Run::new(seed, safeguards).suffer(STEPS).err()?.0))
        .collect()
}

#[test]
fn without_preconditions_a_past_leader_undoes_its_successor() {
    assert!(
        broken_with(Safeguards {
            preconditions: false,
            ..Safeguards::ALL
        })
        .contains("past leader")
    );
}

#[test]
fn without_compare_and_swap_a_past_leader_forgets_a_decision() {
    assert!(
        broken_with(Safeguards {
            compare_and_swap: false,
            ..Safeguards::ALL
        })
        .contains("past leader")
    );
}
