//! One leading hub: what it has heard of the clusters, and the steps of its task.

use fleetward_model::Summary;
use jiff::Timestamp;

use super::{
    rules::Witness,
    world::{Authored, Condition, Home, Member, Quality},
};
use crate::{
    member::Cluster,
    plan::{Input, Memory, Plan, plan},
    state::{Revision, State},
    steer::Pending,
};

pub struct Hub {
    /// The home as this hub has last read or written it.
    pub home: Home,
    pub authored: Authored,
    memory: Memory,
    /// For each member: what its watch has shown, what a worker has sent, and whether it has answered.
    heard: Vec<(Member, Summary, bool)>,
    pub pending: Pending,
    /// For each member: when an inquiry last found it healthy.
    confirmed: Vec<Option<Timestamp>>,
    pub witness: Witness,
}

impl Hub {
    pub fn start(home: &Home, authored: &Authored, members: &[Member], now: Timestamp) -> Self {
        let heard = |it: &Member| {
            (
                it.clone(),
                Summary::queued(now),
                it.condition != Condition::Unreachable,
            )
        };
        Self {
            home: home.clone(),
            authored: authored.clone(),
            memory: Memory::default(),
            heard: members.iter().map(heard).collect(),
            pending: Pending::default(),
            confirmed: vec![None; members.len()],
            witness: Witness::default(),
        }
    }

    pub fn watch(&mut self, index: usize, member: &Member) {
        self.heard[index].0 = member.clone();
        self.heard[index].2 |= member.condition != Condition::Unreachable;
    }

    pub fn hear(&mut self, index: usize, member: &Member) {
        self.heard[index].1 = member.summary.clone();
    }

    /// A forced reconcile sees how things really are.
    pub fn inquire(
        &mut self,
        index: usize,
        member: &Member,
        qualities: &[Quality],
        now: Timestamp,
    ) {
        if member.condition == Condition::Well && member.is_healthy(qualities, now) {
            self.confirmed[index] = Some(now);
        }
    }

    pub fn clusters(&self) -> Vec<Cluster> {
        let seen =
            self.heard
                .iter()
                .enumerate()
                .filter_map(|(index, (it, summary, is_identified))| {
                    Some(Cluster {
                        confirmed_at: self.confirmed[index],
                        ..it.seen(index, summary, *is_identified)?
                    })
                });
        let mut clusters: Vec<_> = seen.collect();
        clusters.sort_by(|a, b| a.name.cmp(&b.name));
        clusters
    }

    /// Reads the state, and then the spec. Returns the home as it is to be with that spec.
    pub fn read(&mut self, home: &Home, authored: &Authored, now: Timestamp) -> Home {
        if self.home.version != home.version {
            (self.home, self.memory, self.witness) =
                (home.clone(), Memory::default(), Witness::default());
        }
        self.authored = authored.clone();
        let (mut next, (policy, template)) = (self.home.clone(), authored.resolve());
        let revision = Revision {
            digest: template.digest.clone(),
            // It names no Secret and no tag, so only an edit makes a revision.
            written: template.digest.clone(),
            created_at: now,
            ..Revision::default()
        };
        match &mut next.state {
            Some(state) if authored.is_deleted => state.policy = policy,
            Some(state) => state.accept(policy, revision),
            state => *state = Some(State::new("lineage".into(), policy, revision)),
        }
        next.templates.insert(template.digest.clone(), template);
        next
    }

    /// Returns the state that the plan comes to, which has yet to be stored.
    pub fn plan(&mut self, clusters: &[Cluster], now: Timestamp) -> Option<(State, Plan)> {
        let mut state = self.home.state.clone()?;
        let input = Input {
            clusters,
            templates: &self.home.templates,
            hold: None,
            is_deleted: self.authored.is_deleted,
            now,
        };
        let plan = plan(&input, &mut state, &mut self.memory);
        Some((state, plan))
    }
}
