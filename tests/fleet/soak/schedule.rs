//! Which faults strike, and when. It depends on the seed alone.

use std::{collections::BTreeSet, fmt, ops::Range, time::Duration};

use rand::{
    RngExt, SeedableRng,
    rngs::StdRng,
    seq::{IndexedRandom, SliceRandom},
};

use super::{CLUSTERS, WORKERS};

pub const HUB: &str = "hub";

/// The milliseconds before a round. Often too few to recover from the last one.
const CALM: Range<u64> = 300..1500;
/// The milliseconds between a round's faults, so that the second can hit the first one's failover.
const STAGGER: Range<u64> = 0..3500;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    WorkerKilled,
    WorkerFrozen,
    WorkerTerminated,
    WorkerDrained,
    WorkerCutOff,
    HubKilled,
    HubFrozen,
    ClusterCutOff,
    ApiServerKilled,
    LedgerDeleted,
    /// etcd goes back to what it held when the fault began.
    EtcdRestored,
    /// An admission policy refuses the Deployments of one tenant.
    AdmissionRefused,
    /// The tenants exchange their namespaces.
    TenantsChanged,
}

/// Each kind of fault, what it can strike, and for how many milliseconds. Workers time out at 3000.
static REPERTOIRE: [(Kind, &[&str], Range<u64>); 13] = [
    (Kind::WorkerKilled, &WORKERS, 0..3000),
    (Kind::WorkerFrozen, &WORKERS, 3500..6000),
    (Kind::WorkerTerminated, &WORKERS, 0..2000),
    (Kind::WorkerDrained, &WORKERS, 0..2000),
    (Kind::WorkerCutOff, &WORKERS, 2000..6000),
    (Kind::HubKilled, &[HUB], 0..4000),
    (Kind::HubFrozen, &[HUB], 1000..6000),
    (Kind::ClusterCutOff, &CLUSTERS, 1000..6000),
    (Kind::ApiServerKilled, &CLUSTERS, 0..2000),
    (Kind::LedgerDeleted, &CLUSTERS, 0..1),
    (Kind::EtcdRestored, &CLUSTERS, 1000..4000),
    (Kind::AdmissionRefused, &CLUSTERS, 2000..5000),
    (Kind::TenantsChanged, &["tenants"], 1000..5000),
];

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub kind: Kind,
    /// The name of a process, a cluster or a file.
    pub target: &'static str,
    /// A link that is cut off goes silent, instead of resetting its connections.
    pub silent: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Cue {
    Inject(Fault),
    Heal(Fault),
}

impl fmt::Display for Cue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inject(fault) => write!(f, "{}: {:?}", fault.target, fault.kind),
            Self::Heal(fault) => write!(f, "{}: healing", fault.target),
        }
    }
}

/// An endless series of rounds, of two faults each.
pub struct Schedule {
    rng: StdRng,
    /// Kinds are dealt like cards and not rolled like dice, so that a short run sees most of them.
    deck: Vec<&'static (Kind, &'static [&'static str], Range<u64>)>,
    dealt: BTreeSet<Kind>,
}

impl Schedule {
    pub fn new(seed: u64) -> Self {
        Self {
            rng: StdRng::seed_from_u64(seed),
            deck: Vec::new(),
            dealt: BTreeSet::new(),
        }
    }

    pub fn has_dealt_every_kind(&self) -> bool {
        self.dealt.len() == REPERTOIRE.len()
    }

    /// The next round's cues, each with the pause before it.
    pub fn next_round(&mut self) -> Vec<(Duration, Cue)> {
        let (mut timeline, mut start, mut struck) = (Vec::new(), 0, None);
        for delay in [CALM, STAGGER] {
            let (fault, length) = self.deal(struck);
            start += self.rng.random_range(delay);
            timeline.push((start, Cue::Inject(fault)));
            timeline.push((start + length, Cue::Heal(fault)));
            struck = Some(fault.target);
        }
        timeline.sort_by_key(|(time, _)| *time);

        let mut previous = 0;
        let pause_before = |(time, cue)| {
            let pause = time - std::mem::replace(&mut previous, time);
            (Duration::from_millis(pause), cue)
        };
        timeline.into_iter().map(pause_before).collect()
    }

    /// The next fault that can strike something other than `spared`, and its milliseconds.
    fn deal(&mut self, spared: Option<&str>) -> (Fault, u64) {
        let is_free = |target: &&str| Some(*target) != spared;
        let mut cards = self.deck.iter();
        let Some(position) = cards.position(|(_, targets, _)| targets.iter().any(is_free)) else {
            self.deck.extend(&REPERTOIRE);
            self.deck.shuffle(&mut self.rng);
            return self.deal(spared);
        };
        let (kind, targets, length) = self.deck.remove(position);
        self.dealt.insert(*kind);
        let targets: Vec<&str> = targets.iter().copied().filter(is_free).collect();
        let fault = Fault {
            kind: *kind,
            target: targets.choose(&mut self.rng).unwrap(),
            silent: self.rng.random(),
        };
        (fault, self.rng.random_range(length.clone()))
    }
}
