//! The chaos soak: random faults under constant edits, after which the fleet must be exactly right.
//!
//! ```sh
//! FLEETWARD_SOAK=30m FLEETWARD_SOAK_SEED=7 cargo test --release --test fleet soak:: -- --nocapture
//! ```
//!
//! `FLEETWARD_SOAK` is for how long faults go on. The seed fixes the order of the faults and of
//! the edits, but not how the processes race.

mod convergence;
mod edits;
mod fencing;
mod rig;
mod schedule;

use std::{collections::BTreeMap, env, fmt::Debug, time::Duration};

use fleetward_sandbox::AuditEntry;
use futures::future::join_all;
use jiff::Timestamp;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use self::{
    edits::Editor,
    rig::Rig,
    schedule::{Cue, Schedule},
};
use crate::support::{Member, audit};

const CLUSTERS: [&str; 2] = ["east", "west"];
const TENANTS: [&str; 2] = ["shop", "web"];
const WORKERS: [&str; 3] = ["w1", "w2", "w3"];

/// A later edit or restart would repair what a fault has broken, and so hide it. A long soak
/// therefore stops this often to be checked.
const LONGEST_BOUT: Duration = Duration::from_mins(1);

#[tokio::test]
async fn the_fleet_converges_and_fences_hold_under_random_faults() {
    let length = setting("FLEETWARD_SOAK", "30s", humantime::parse_duration);
    let seed = setting("FLEETWARD_SOAK_SEED", "1", str::parse::<u64>);
    println!("seed {seed}, {}", humantime::format_duration(length));

    let mut seeds = StdRng::seed_from_u64(seed);
    let mut schedule = Schedule::new(seeds.random());
    let mut rig = Rig::start().await;
    let mut editors = Vec::new();
    for space in &rig.spaces {
        let etcd = rig.etcd[&*space.cluster].clone();
        editors.push(Editor::populate(space.clone(), etcd, seeds.random()).await);
    }

    let mut faults = Tally::default();
    let bouts = length.as_millis().div_ceil(LONGEST_BOUT.as_millis());
    let bouts = u32::try_from(bouts).unwrap();
    for bout in 1..=bouts {
        let over = CancellationToken::new();
        let editing = join_all(editors.iter_mut().map(|editor| editor.edit_until(&over)));
        let breaking = async {
            inflict(&mut rig, &mut schedule, length / bouts, &mut faults).await;
            over.cancel();
        };
        tokio::join!(editing, breaking);

        join_all(editors.iter().map(Editor::redo_lost_edits)).await;

        let healed = Instant::now();
        rig.assert_nothing_crashed();
        convergence::check(&rig.fleet, &editors).await;
        println!(
            "bout {bout} of {bouts}: checked in {:.1?}",
            healed.elapsed()
        );
    }

    println!("faults: {:?}", faults.0);
    for Editor { space, edits, .. } in &editors {
        println!(
            "{}/{}: edits: {:?}",
            space.cluster, space.namespace, edits.0
        );
    }
    for member in &rig.fleet.members {
        let restores = rig.restores.get(&member.name);
        judge(member, restores.map_or(&[], Vec::as_slice));
    }
}

/// Plays rounds of faults for at least `length`. Each round ends with everything healed.
async fn inflict(
    rig: &mut Rig,
    schedule: &mut Schedule,
    length: Duration,
    faults: &mut Tally<schedule::Kind>,
) {
    let end = Instant::now() + length;
    // However slow the machine, a run sees every kind of fault.
    while Instant::now() < end || !schedule.has_dealt_every_kind() {
        for (pause, cue) in schedule.next_round() {
            sleep(pause).await;
            // In the form that the processes' logs and the audit logs have, to be read beside them.
            println!("{:.3} {cue}", Timestamp::now());
            match cue {
                Cue::Inject(fault) => {
                    if rig.inject(fault).await {
                        faults.count(fault.kind);
                    }
                }
                Cue::Heal(fault) => rig.heal(fault).await,
            }
        }
    }
}

/// A restore of etcd brings fenced accounts back and takes their successors' away, so the spans
/// between `restores` are judged one by one.
fn judge(member: &Member, restores: &[Timestamp]) {
    let mut log = member.writes();
    log.sort_by_key(|entry| entry.received);
    let span = |entry: &AuditEntry| restores.partition_point(|time| *time < entry.received);
    let (mut fences, mut writes, mut refused) = (0, 0, 0);
    for log in log.chunk_by(|a, b| span(a) == span(b)) {
        let judgement = fencing::judge(log);
        assert!(judgement.breaches.is_empty(), "{:#?}", judgement.breaches);
        // A fence that holds is not enough: the successor must also have waited for it.
        audit::assert_one_writer_at_a_time(log);
        fences += judgement.fences;
        writes += judgement.writes;
        refused += judgement.refused;
    }
    let name = &member.name;
    println!(
        "{name}: {fences} fences, {writes} worker writes judged, {refused} writes of fenced accounts refused"
    );
    assert!(
        fences > 0 && writes > 0,
        "nobody was fenced in {name}, or nobody wrote, so the run proves nothing"
    );
}

fn setting<T, E: Debug>(name: &str, default: &str, parse: impl Fn(&str) -> Result<T, E>) -> T {
    parse(&env::var(name).unwrap_or_else(|_| default.into())).expect(name)
}

/// How often each kind of thing has happened.
struct Tally<K>(BTreeMap<K, u32>);

impl<K> Default for Tally<K> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord> Tally<K> {
    fn count(&mut self, kind: K) {
        *self.0.entry(kind).or_default() += 1;
    }
}
