//! One seed's schedule.

use fleetward_model::Summary;
use jiff::{SignedDuration, Timestamp};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use super::{
    hub::Hub,
    rules::{Decision, History, Violation},
    world::{Authored, Condition, Home, Member, Quality, Workload},
};
use crate::{
    plan::{Change, Write},
    state::{Act, Gate},
    steer::{Command, Subject},
    view::{Phase, View},
};

const MEMBERS: usize = 8;
const STORY_LINES: usize = 22;
/// Of a second each. The slowest policy needs less than half of them.
const CALM_ROUNDS: usize = 400;

/// What the API servers provide.
#[derive(Clone, Copy)]
pub struct Safeguards {
    pub preconditions: bool,
    pub compare_and_swap: bool,
}

impl Safeguards {
    pub const ALL: Self = Self {
        preconditions: true,
        compare_and_swap: true,
    };
}

pub struct Run {
    random: StdRng,
    safeguards: Safeguards,
    now: Timestamp,
    members: Vec<Member>,
    /// Of each image.
    qualities: Vec<Quality>,
    authored: Authored,
    home: Home,
    /// The first is picked most of the time, and the second is frozen meanwhile.
    hubs: Vec<Hub>,
    flights: Vec<(Write, Option<Workload>)>,
    serial: u64,
    view: Option<View>,
    is_finished: bool,
    pub history: History,
    story: Vec<String>,
}

fn policy(random: &mut StdRng) -> Value {
    let waves = [
        json!([]),
        json!([{ "name": "staging", "clusters": "env=staging", "soak": "6s" }, { "name": "canary", "clusters": "env=prod", "limit": 1, "soak": "4s", "approval": true }]),
        json!([{ "name": "staging", "clusters": "env=staging" }, { "name": "canary", "limit": "30%", "soak": "8s" }, { "name": "all", "approval": true }]),
    ];
    let mut pick = |options: &[Value]| options.choose(random).unwrap().clone();
    json!({
        "clusters": "env in (staging, prod), fleetward.io/name notin (c0-x, c1-x, c2-x)",
        "waves": pick(&waves),
        "maxConcurrent": pick(&[json!(1), json!("25%"), json!("100%")]),
        "maxFailures": pick(&[json!(0), json!(0), json!(1)]),
        "maxUnreachable": pick(&[json!(0), json!("10%"), json!("50%")]),
        "timeout": "20s",
        "onFailure": pick(&[json!("Rollback"), json!("Rollback"), json!("Halt")]),
        "onRemoval": pick(&[json!("Keep"), json!("Delete")]),
    })
}

impl Run {
    pub fn new(seed: u64, safeguards: Safeguards) -> Self {
        let (mut random, now) = (StdRng::seed_from_u64(seed), Timestamp::UNIX_EPOCH);
        let member = |index| Member {
            name: format!("c{index}").as_str().into(),
            env: if index % 4 == 3 { "staging" } else { "prod" },
            size: Some(1),
            condition: Condition::Well,
            set: None,
            running: None,
            summary: Summary::queued(now),
        };
        let members: Vec<_> = (0..MEMBERS).map(member).collect();
        let authored = Authored {
            image: 0,
            has_instance: true,
            uses_size: true,
            policy: policy(&mut random),
            is_deleted: false,
        };
        Self {
            hubs: vec![Hub::start(&Home::default(), &authored, &members, now)],
            random,
            safeguards,
            now,
            members,
            qualities: vec![Quality::Good],
            authored,
            home: Home::default(),
            flights: Vec::new(),
            serial: 0,
            view: None,
            is_finished: false,
            history: History::default(),
            story: Vec::new(),
        }
    }

    /// The last things that have happened, and how the rollout stands.
    pub fn story(&self) -> String {
        let last = &self.story[self.story.len().saturating_sub(STORY_LINES)..];
        format!(
            "{}\n{:?}\n{}",
            last.join("\n"),
            self.view,
            self.authored.policy
        )
    }

    fn tell(&mut self, what: impl std::fmt::Display) {
        self.story
            .push(format!("{:>7} {what}", self.now.as_millisecond()));
    }

    /// Takes random steps. Each seed has its own rate of faults, so that some get far and others hit hard.
    pub fn suffer(&mut self, steps: usize) -> Result<(), Violation> {
        let calm = *[60, 150, 400].choose(&mut self.random).unwrap();
        for _ in 0..steps {
            self.now += SignedDuration::from_millis(self.random.random_range(0..600));
            let (member, hub) = (
                self.random.random_range(0..MEMBERS),
                usize::from(self.hubs.len() > 1 && self.random.random_ratio(1, 10)),
            );
            match self.random.random_range(0..calm) {
                0 => self.disturb_hubs(),
                1 | 2 => self.disturb_member(member),
                3 => self.edit(),
                4 => self.steer(hub)?,
                _ => self.work(hub)?,
            }
            if self.is_finished {
                break;
            }
        }
        Ok(())
    }

    /// What goes on anyway, of which each part may be late.
    fn work(&mut self, hub: usize) -> Result<(), Violation> {
        for (index, member) in self.members.iter_mut().enumerate() {
            if self.random.random_ratio(1, 3) {
                member.reconcile(&self.qualities, self.now);
            }
            if self.random.random_ratio(1, 3) {
                self.hubs[hub].watch(index, member);
            }
            if self.random.random_ratio(1, 3) {
                self.hubs[hub].hear(index, member);
            }
            if member.condition != Condition::Well && self.random.random_ratio(1, 100) {
                member.condition = Condition::Well;
            }
        }
        if !self.flights.is_empty() {
            let flight = self
                .flights
                .swap_remove(self.random.random_range(0..self.flights.len()));
            if self.random.random_ratio(9, 10) {
                self.land(flight)?;
            }
        }
        match self.random.random_range(0..12) {
            0 => self.read(hub),
            1 => self.approve(hub),
            2..7 => self.plan(hub).map(drop),
            _ => Ok(()),
        }
    }

    fn disturb_hubs(&mut self) {
        // A hub may die between storing a decision and writing.
        self.flights.retain(|_| self.random.random_bool(0.5));
        if self.hubs.len() > 1 && self.random.random_bool(0.5) {
            self.hubs.swap(0, 1);
            return self.tell("the frozen hub wakes");
        }
        self.hubs.insert(
            0,
            Hub::start(&self.home, &self.authored, &self.members, self.now),
        );
        self.hubs.truncate(self.random.random_range(1..=2));
        self.tell(format_args!(
            "a new hub leads, and there are {}",
            self.hubs.len()
        ));
    }

    fn disturb_member(&mut self, index: usize) {
        use Condition::{
            LabelsUnknown, NamespaceMissing, OutOfTheFleet, Paused, Unreachable, WorkerDead,
        };
        let (random, member) = (&mut self.random, &mut self.members[index]);
        match (random.random_range(0..14), &mut member.set) {
            (0, _) => member.env = ["staging", "prod", "none"].choose(random).unwrap(),
            (1, _) => member.size = *[Some(1), Some(2), Some(3), None].choose(random).unwrap(),
            (2, _) => {
                member.name = format!("c{index}{}", ["", "-x", "-y"].choose(random).unwrap())
                    .as_str()
                    .into();
            }
            (3, Some(set)) => (set.generation, set.is_edited) = (set.generation + 1, true),
            (4, Some(set)) => drop(set.deletion.get_or_insert(false)),
            (5, _) => {
                let condition = *[LabelsUnknown, OutOfTheFleet].choose(random).unwrap();
                self.members
                    .iter_mut()
                    .for_each(|it| it.condition = condition);
            }
            _ => {
                member.condition = *[
                    Unreachable,
                    Unreachable,
                    WorkerDead,
                    Paused,
                    NamespaceMissing,
                    LabelsUnknown,
                    OutOfTheFleet,
                ]
                .choose(random)
                .unwrap();
            }
        }
        let Member {
            name,
            env,
            size,
            condition,
            set,
            ..
        } = self.members[index].clone();
        self.tell(format_args!(
            "{name} is {env}, {size:?}, {condition:?}, {:?}",
            set.map(|it| (it.is_edited, it.deletion))
        ));
    }

    fn edit(&mut self) {
        use Quality::{Bad, BadInOneCluster, BadInProd, FailsLate, Good};
        match self.random.random_range(0..40) {
            _ if self.authored.is_deleted => return,
            0 => self.authored.is_deleted = self.home.state.is_some(),
            1..6 => self.authored.policy = policy(&mut self.random),
            6..10 => self.authored.image = self.random.random_range(0..self.qualities.len()),
            10..14 => self.authored.has_instance ^= true,
            14..16 => self.authored.uses_size ^= true,
            _ => {
                let quality = *[Good, Good, Good, Bad, BadInProd, BadInOneCluster, FailsLate]
                    .choose(&mut self.random)
                    .unwrap();
                self.release(quality);
            }
        }
        let Authored {
            image,
            has_instance,
            uses_size,
            is_deleted,
            ..
        } = self.authored;
        let quality = self.qualities[image];
        self.tell(format_args!("edit: image {image} ({quality:?}), instance {has_instance}, size {uses_size}, deleted {is_deleted}"));
    }

    fn release(&mut self, quality: Quality) {
        self.authored.image = self.qualities.len();
        self.qualities.push(quality);
    }

    /// Returns whether the home has taken `next`.
    fn store(&mut self, hub: usize, mut next: Home) -> Result<bool, Violation> {
        let known = &self.hubs[hub].home;
        if next.state == known.state {
            return Ok(true);
        }
        if known.version != self.home.version {
            if self.safeguards.compare_and_swap {
                return self.read(hub).map(|()| false);
            }
            let latest = |home: &Home| home.state.as_ref().map(|it| it.latest().number);
            if latest(&next) < latest(&self.home) {
                return Err(("past leader", "a revision is forgotten".into()));
            }
        }
        next.version = self.home.version + 1;
        (self.home, self.hubs[hub].home) = (next.clone(), next);
        Ok(true)
    }

    fn read(&mut self, hub: usize) -> Result<(), Violation> {
        let next = self.hubs[hub].read(&self.home, &self.authored, self.now);
        self.store(hub, next).map(drop)
    }

    /// Returns whether the plan has stored or written anything.
    fn plan(&mut self, index: usize) -> Result<bool, Violation> {
        let (now, hub) = (self.now, &mut self.hubs[index]);
        let (clusters, known) = (hub.clusters(), hub.home.clone());
        let (Some(before), Some((after, plan))) = (&known.state, hub.plan(&clusters, now)) else {
            return Ok(false);
        };
        hub.witness.see(before, &clusters, now);
        let is_current = known.version == self.home.version;
        if !self.store(
            index,
            Home {
                state: Some(after.clone()),
                ..known.clone()
            },
        )? {
            return Ok(false);
        }
        for event in &plan.events {
            self.tell(format_args!("hub {index}: {event}"));
        }
        self.view = Some(plan.view.clone());
        let hub = &mut self.hubs[index];
        let decision = Decision {
            before,
            after: &after,
            plan: &plan,
            clusters: &clusters,
            templates: &known.templates,
            is_deleted: hub.authored.is_deleted,
            now,
        };
        if is_current {
            decision.check(&mut hub.witness, &mut self.history)?;
        }
        for cluster in clusters
            .iter()
            .filter(|it| plan.inquiries.contains(&it.name))
        {
            let index = cluster.identity.as_ref().unwrap().parse().unwrap();
            hub.inquire(index, &self.members[index], &self.qualities, now);
        }
        for write in &plan.writes {
            if self.flights.iter().all(|it| it.0 != *write) {
                self.flights
                    .push((write.clone(), Workload::of(write, &known.templates, &after)));
            }
        }
        (hub.pending, self.is_finished) = (plan.pending, plan.is_finished);
        Ok(!plan.writes.is_empty() || *before != after)
    }

    fn land(&mut self, (write, spec): (Write, Option<Workload>)) -> Result<(), Violation> {
        let member = &mut self.members[write.identity.parse::<usize>().unwrap()];
        let earlier = member.set.as_ref().map(|it| it.stamp.serial);
        self.serial += 1;
        if !member.receive(
            &write,
            spec.clone(),
            self.serial,
            self.safeguards.preconditions,
        ) {
            self.history.met.insert("a refused write");
            return Ok(());
        }
        let serial = match &write.change {
            Change::Put(_, stamp) => Some(stamp.serial),
            _ => None,
        };
        self.tell(format_args!(
            "{} takes write {serial:?}: {spec:?}",
            write.cluster
        ));
        match serial.zip(earlier) {
            Some((serial, earlier)) if serial < earlier => {
                Err(("past leader", format!("write {serial} replaces {earlier}")))
            }
            _ => Ok(()),
        }
    }

    fn steer(&mut self, hub: usize) -> Result<(), Violation> {
        let older = self.random.random_range(1..6);
        let commands = [
            Command::Pause,
            Command::Resume,
            Command::Resume,
            Command::Resume,
            Command::Retry,
            Command::Retry,
            Command::Undo(None),
            Command::Undo(Some(older)),
        ];
        let command = commands.choose(&mut self.random).unwrap();
        self.obey(hub, command)
    }

    fn approve(&mut self, hub: usize) -> Result<(), Violation> {
        let subject = match self.hubs[hub].pending.gates.first() {
            Some(Gate::Wave(name)) => Subject::Wave(name.clone()),
            Some(Gate::Drops(_)) => Subject::Drops,
            Some(Gate::Removal(count)) => Subject::Removal(*count),
            None => return Ok(()),
        };
        self.obey(hub, &Command::Approve(subject, None))
    }

    fn obey(&mut self, hub: usize, command: &Command) -> Result<(), Violation> {
        self.read(hub)?;
        self.plan(hub)?;
        let (mut next, pending) = (self.hubs[hub].home.clone(), self.hubs[hub].pending.clone());
        let state = next.state.as_mut().unwrap();
        let Ok(done) = state.steer(
            command,
            Act {
                by: "admin".into(),
                at: self.now,
                note: String::new(),
            },
            &pending,
        ) else {
            return Ok(());
        };
        if let Command::Approve(subject, _) = command {
            let latest = state.latest();
            self.history
                .approvals
                .push((latest.number, latest.approvals.last().unwrap().gate.clone()));
            self.history.approved_removals.extend(
                pending
                    .removals
                    .into_iter()
                    .filter(|_| matches!(subject, Subject::Removal(_))),
            );
        }
        self.tell(done);
        self.store(hub, next).map(drop)
    }

    /// Runs one hub with no fault and no delay until `is_done`, and approves whatever waits.
    fn calmly_until(
        &mut self,
        what: &str,
        is_done: impl Fn(&Self) -> bool,
    ) -> Result<(), Violation> {
        for _ in 0..CALM_ROUNDS {
            self.now += SignedDuration::from_secs(1);
            for flight in std::mem::take(&mut self.flights) {
                self.land(flight)?;
            }
            for (index, member) in self.members.iter_mut().enumerate() {
                member.reconcile(&self.qualities, self.now);
                self.hubs[0].watch(index, member);
                self.hubs[0].hear(index, member);
            }
            let is_busy = self.plan(0)?;
            if !is_busy && is_done(self) {
                return Ok(());
            }
            self.approve(0)?;
        }
        Err(("progress", format!("it never {what}")))
    }

    fn phase(&self) -> Option<Phase> {
        self.view.as_ref().map(|it| it.phase)
    }

    /// Once the faults end, a good revision reaches every cluster, and then nothing is written.
    pub fn settle(&mut self) -> Result<(), Violation> {
        self.tell("the faults end");
        self.hubs.truncate(1);
        for member in &mut self.members {
            member.condition = Condition::Well;
            member.size.get_or_insert(1);
        }
        (self.members[3].env, self.members[7].env) = ("staging", "prod");
        if self.authored.is_deleted {
            if !self.is_finished {
                self.obey(0, &Command::Resume)?;
                self.calmly_until("finishes its deletion", |it| it.is_finished)?;
            }
            self.history.met.insert("a finished deletion");
            return Ok(());
        }
        self.release(Quality::Good);
        self.authored.uses_size = true;
        self.calmly_until("lands its late writes", |it| it.flights.is_empty())?;
        self.obey(0, &Command::Resume)?;
        let policy = self.authored.resolve().0;
        let is_right = |run: &Self, member: &Member| {
            let labels = member
                .seen(0, &member.summary, true)
                .unwrap()
                .labels
                .unwrap();
            let running = member
                .running
                .as_ref()
                .map(|it| (it.0.image, it.0.size.parse().ok()));
            let has_it = running == Some((run.authored.image, member.size))
                && member.set.as_ref().is_some_and(|it| !it.is_edited);
            policy.clusters.matches(&labels) == has_it
        };
        self.calmly_until("completes", |run| {
            run.phase() == Some(Phase::Complete) && run.members.iter().all(|it| is_right(run, it))
        })?;
        for _ in 0..5 {
            self.now += SignedDuration::from_secs(30);
            if self.plan(0)? {
                return Err(("rest", "a settled rollout writes".into()));
            }
        }
        Ok(())
    }

    /// In a settled fleet, a bad revision reaches only the first wave, and is undone there.
    pub fn try_a_bad_revision(&mut self) -> Result<(), Violation> {
        if self.authored.is_deleted {
            return Ok(());
        }
        self.tell("a bad revision comes");
        let sets = |run: &Self| {
            run.members
                .iter()
                .map(|it| it.set.as_ref().map(|it| (it.uid, it.stamp.serial)))
                .collect::<Vec<_>>()
        };
        let workloads = |run: &Self| {
            run.members
                .iter()
                .map(|it| it.running.as_ref().map(|it| it.0.clone()))
                .collect::<Vec<_>>()
        };
        let (earlier_sets, earlier_workloads) = (sets(self), workloads(self));
        self.release(Quality::Bad);
        (
            self.authored.policy["maxFailures"],
            self.authored.policy["onFailure"],
        ) = (json!(0), json!("Rollback"));
        self.read(0)?;
        self.calmly_until("rolls back", |run| {
            run.phase() == Some(Phase::Halted) && workloads(run) == earlier_workloads
        })?;
        let first = &self.view.as_ref().unwrap().waves[0].clusters;
        for ((member, earlier), now) in self.members.iter().zip(earlier_sets).zip(sets(self)) {
            if earlier != now && first.iter().all(|it| it.name != member.name) {
                return Err((
                    "waves",
                    format!("{} is in a later wave, and has been written", member.name),
                ));
            }
        }
        Ok(())
    }
}
