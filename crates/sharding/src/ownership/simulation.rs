//! Runs the real [`SlotAssigner`], [`HeldSlots`], [`WorkerLiveness`] and placement against a
//! simulated cluster and network, under seeded faults.
//!
//! Every request and reply is delivered at a random later time, and requests outlive the hub that
//! sent them. A hub or worker is paused whenever the schedule happens not to pick it.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Duration,
};

use fleetward_model::{Account, PerSlot, SlotSet, WorkerId};
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{assigner::RELEASE_TIMEOUT, *};
use crate::placement::{Availability, Layout, place};

const TIMEOUT: Duration = Duration::from_secs(3);
const WORKERS: usize = 3;

/// The safeguards that the cluster provides, and the faults that it may suffer.
#[derive(Clone, Copy)]
struct Rules {
    fencing: bool,
    compare_and_swap: bool,
    faults: Faults,
}

#[derive(Clone, Copy, PartialEq)]
enum Faults {
    TwoHubs,
    /// One hub, whose ledger is deleted or restored from a backup.
    Restores,
}

#[derive(Default)]
struct Cluster {
    ledger: Option<(Ledger, Version)>,
    backups: Vec<Ledger>,
    accounts: BTreeMap<Account, bool>,
    ever_marked: BTreeSet<Account>,
    ever_revoked: BTreeSet<Account>,
    serial: u64,
}

impl Cluster {
    fn write(&mut self, ledger: Ledger) -> Version {
        self.serial += 1;
        let version = Version(self.serial.to_string());
        self.ever_marked.extend(ledger.fencing.iter().cloned());
        self.backups.push(ledger.clone());
        self.ledger = Some((ledger, version.clone()));
        version
    }
}

/// A step on its way to the cluster, half done there, or on its way back.
enum Flight {
    Request(Step),
    Listed(BTreeMap<Account, bool>),
    Reply(Outcome),
}

struct Hub {
    /// Tells this run of the hub from earlier ones, whose replies go nowhere.
    run: u64,
    assigner: SlotAssigner,
    liveness: WorkerLiveness,
    holdings: BTreeMap<Account, (WorkerId, Holding)>,
    target: Option<PerSlot<Option<WorkerId>>>,
    known: BTreeSet<WorkerId>,
    /// What it has logged.
    fencings: Vec<Fencing>,
}

impl Hub {
    fn new(run: u64) -> Self {
        Self {
            run,
            assigner: SlotAssigner::new("fleet".into()),
            liveness: WorkerLiveness::new(TIMEOUT),
            holdings: BTreeMap::new(),
            target: None,
            known: BTreeSet::new(),
            fencings: Vec::new(),
        }
    }

    fn place(&mut self, drained: Option<&WorkerId>) {
        let owners = self
            .target
            .clone()
            .unwrap_or_else(|| self.assigner.ledger().owners());
        self.known.extend(owners.values().flatten().cloned());
        self.known
            .retain(|worker| self.liveness.presence(worker) != Presence::Lost);
        let availability = |worker: &WorkerId| match self.liveness.presence(worker) {
            Presence::Connected => (worker.name.clone(), Availability::Open),
            _ => (worker.name.clone(), Availability::Away),
        };
        let workers = self
            .known
            .iter()
            .filter(|worker| Some(*worker) != drained)
            .map(availability)
            .collect();
        let owners =
            PerSlot::from_fn(|slot| owners[slot].as_ref().map(|worker| worker.name.clone()));
        let mut clusters = BTreeMap::from([(
            "c".into(),
            Layout {
                owners,
                ..Layout::default()
            },
        )]);
        place(&workers, &mut clusters);
        let id = |slot| {
            self.known
                .iter()
                .find(|worker| Some(&worker.name) == clusters["c"].owners[slot].as_ref())
        };
        self.target = Some(PerSlot::from_fn(|slot| id(slot).cloned()));
    }
}

/// An ordered stream. What is in it when it closes is lost.
struct Stream {
    hub: usize,
    /// `None` is a dismissal.
    down: VecDeque<(Account, Option<Assignment>)>,
    up: VecDeque<(Account, Holding)>,
}

struct Worker {
    id: WorkerId,
    held_slots: Option<(Account, HeldSlots)>,
    /// The slots with work under way, which lag behind the orders.
    busy: SlotSet,
    /// Its requests do not end before the first hub's clock shows this.
    held_until: Duration,
    retired: BTreeSet<Account>,
    stream: Option<Stream>,
    has_joined: bool,
}

impl Worker {
    fn new(index: usize, incarnation: u64) -> Self {
        let id = WorkerId {
            name: format!("w{index}").into(),
            incarnation: incarnation.to_string().into(),
        };
        Self {
            id,
            held_slots: None,
            busy: SlotSet::NONE,
            held_until: Duration::ZERO,
            retired: BTreeSet::new(),
            stream: None,
            has_joined: false,
        }
    }

    fn holding(&self) -> Option<(Account, Holding)> {
        self.held_slots
            .as_ref()
            .map(|(account, held_slots)| (account.clone(), held_slots.holding(self.busy)))
    }

    fn send(&mut self, report: Option<(Account, Holding)>) {
        if let Some(stream) = &mut self.stream {
            stream
                .up
                .extend(report.filter(|report| stream.up.back() != Some(report)));
        }
    }

    fn retire(&mut self) {
        if let Some((account, _)) = self.held_slots.take() {
            (self.busy, self.held_until) = (SlotSet::NONE, Duration::ZERO);
            self.retired.insert(account.clone());
            self.send(Some((account, Holding::retired())));
        }
    }

    fn receive(&mut self) {
        let Some((account, assignment)) = self
            .stream
            .as_mut()
            .and_then(|stream| stream.down.pop_front())
        else {
            return;
        };
        let is_current = self
            .held_slots
            .as_ref()
            .is_some_and(|(current, _)| *current == account);
        match assignment {
            Some(assignment) if !self.retired.contains(&account) => {
                if !is_current {
                    self.retire();
                }
                let (_, held_slots) = self
                    .held_slots
                    .get_or_insert_with(|| (account, HeldSlots::default()));
                held_slots.apply(&assignment);
                self.busy = self.busy | held_slots.assigned();
                self.send(self.holding());
            }
            None if is_current => self.retire(),
            _ => self.send(Some((account, Holding::retired()))),
        }
    }

    fn finish_requests(&mut self, now: Duration) {
        if now < self.held_until {
            return;
        }
        self.busy = self
            .held_slots
            .as_ref()
            .map_or(SlotSet::NONE, |(_, held_slots)| held_slots.assigned());
        self.send(self.holding());
    }
}

struct Simulation {
    rules: Rules,
    rng: StdRng,
    cluster: Cluster,
    hubs: Vec<Hub>,
    workers: Vec<Worker>,
    flights: Vec<(u64, Flight)>,
    serial: u64,
    /// One in this many chances of a fault is taken. In a storm alone, few slots would ever be held.
    calm: u32,
}

impl Simulation {
    fn new(rules: Rules, seed: u64) -> Self {
        let hubs = if rules.faults == Faults::TwoHubs {
            2
        } else {
            1
        };
        Self {
            rules,
            rng: StdRng::seed_from_u64(seed),
            cluster: Cluster::default(),
            hubs: (0..hubs).map(Hub::new).collect(),
            workers: (0..WORKERS).map(|index| Worker::new(index, 0)).collect(),
            flights: Vec::new(),
            serial: hubs,
            calm: [1, 2, 4][(seed % 3) as usize],
        }
    }

    fn connect(&mut self, worker: usize, hub: usize) {
        let (worker, state) = (&mut self.workers[worker], &mut self.hubs[hub]);
        let join = if worker.has_joined {
            WorkerLiveness::rejoin
        } else {
            WorkerLiveness::join
        };
        if worker.stream.is_none() && join(&mut state.liveness, &worker.id).is_ok() {
            worker.has_joined = true;
            state.known.insert(worker.id.clone());
            state
                .holdings
                .retain(|_, (holder, _)| holder.name != worker.id.name);
            state.holdings.extend(
                worker
                    .holding()
                    .map(|(account, holding)| (account, (worker.id.clone(), holding))),
            );
            worker.stream = Some(Stream {
                hub,
                down: VecDeque::new(),
                up: VecDeque::new(),
            });
        }
    }

    /// If the hub does not notice, it keeps the worker's last word until the timeout.
    fn disconnect(&mut self, worker: usize, noticed: bool) {
        let worker = &mut self.workers[worker];
        if let Some(stream) = worker.stream.take().filter(|_| noticed) {
            let hub = &mut self.hubs[stream.hub];
            hub.liveness.closed(&worker.id.name);
            hub.holdings.retain(|_, (holder, _)| *holder != worker.id);
        }
    }

    fn hear(&mut self, worker: usize) {
        let Worker {
            id,
            stream: Some(stream),
            ..
        } = &mut self.workers[worker]
        else {
            return;
        };
        let hub = &mut self.hubs[stream.hub];
        hub.liveness.heard(&id.name);
        hub.holdings.extend(
            stream
                .up
                .pop_front()
                .map(|(account, holding)| (account, (id.clone(), holding))),
        );
    }

    fn run_hub(&mut self, index: usize) -> Result<(), String> {
        let hub = &mut self.hubs[index];
        let inputs = Inputs {
            liveness: &hub.liveness,
            holdings: &hub.holdings,
            target: hub.target.as_ref(),
        };
        hub.fencings.extend(hub.assigner.take_fencings());
        for step in hub.assigner.advance(inputs) {
            if let Step::Revoke(account) = &step
                && !hub.fencings.iter().any(|it| it.account == *account)
            {
                return Err(format!("{account} is revoked, and no cause is given"));
            }
            self.flights.push((hub.run, Flight::Request(step)));
        }
        let assignment = hub
            .assigner
            .assignments()
            .map(|(worker, account, assignment)| (worker, (account.clone(), Some(assignment))));
        let dismissed = hub.holdings.iter().filter(|(account, (_, holding))| {
            !holding.retired && hub.assigner.is_dismissed(account)
        });
        for (to, message) in assignment
            .chain(dismissed.map(|(account, (worker, _))| (worker, (account.clone(), None))))
        {
            let stream = self
                .workers
                .iter_mut()
                .find(|worker| worker.id == *to)
                .and_then(|worker| worker.stream.as_mut());
            if let Some(stream) =
                stream.filter(|stream| stream.hub == index && !stream.down.contains(&message))
            {
                stream.down.push_back(message);
            }
        }
        Ok(())
    }

    /// Moves one flight on. With `lossy`, its request or its reply may be lost.
    fn fly(&mut self, lossy: bool) -> Result<(), String> {
        if self.flights.is_empty() {
            return Ok(());
        }
        let (run, flight) = self
            .flights
            .swap_remove(self.rng.random_range(0..self.flights.len()));
        let next = match flight {
            Flight::Request(step) if lossy && self.rng.random_ratio(1, 20) => {
                if self.rng.random() {
                    self.serve(step.clone())?;
                }
                Flight::Reply(Outcome::Failed(step))
            }
            Flight::Request(step) => self.serve(step)?,
            Flight::Listed(accounts) => Flight::Reply(Outcome::Loaded(Box::new(StoredState {
                accounts,
                ledger: self.cluster.ledger.clone(),
            }))),
            Flight::Reply(outcome) => {
                if let Some(hub) = self.hubs.iter_mut().find(|hub| hub.run == run) {
                    hub.assigner.record(outcome);
                }
                return Ok(());
            }
        };
        self.flights.push((run, next));
        Ok(())
    }

    fn serve(&mut self, step: Step) -> Result<Flight, String> {
        let cluster = &mut self.cluster;
        let current = cluster.ledger.as_ref().map(|(_, version)| version);
        Ok(Flight::Reply(match step {
            Step::Load => return Ok(Flight::Listed(cluster.accounts.clone())),
            Step::Store(_, ref over) if self.rules.compare_and_swap && over.as_ref() != current => {
                Outcome::Failed(step)
            }
            Step::Store(ledger, _) => Outcome::Stored(ledger.clone(), cluster.write(*ledger)),
            Step::Prepare(worker) => {
                cluster.serial += 1;
                let account = Account::from(format!("{}-{}", worker.name, cluster.serial));
                cluster.accounts.insert(account.clone(), false);
                Outcome::Prepared(worker, account)
            }
            Step::Bind(account) => match cluster.accounts.get_mut(&account) {
                Some(_) if cluster.ever_revoked.contains(&account) => {
                    return Err(format!("{account} was restored"));
                }
                Some(bound) => {
                    *bound = true;
                    Outcome::Bound(account)
                }
                None => Outcome::Unbindable(account),
            },
            Step::Revoke(account) if !cluster.ever_marked.contains(&account) => {
                return Err(format!("{account} was live"));
            }
            Step::Revoke(account) => {
                if self.rules.fencing {
                    cluster.accounts.remove(&account);
                    cluster.ever_revoked.insert(account.clone());
                }
                Outcome::Revoked(account)
            }
        }))
    }

    fn inject_fault(&mut self, worker: usize, hub: usize) {
        self.serial += 1;
        let noticed = self.rng.random();
        match self.rng.random_range(0..9) {
            0 => {
                self.disconnect(worker, noticed);
                self.workers[worker] = Worker::new(worker, self.serial);
            }
            1 => {
                self.hubs[hub] = Hub::new(self.serial);
                for worker in &mut self.workers {
                    worker.stream.take_if(|stream| stream.hub == hub);
                }
            }
            2 => self.hubs[hub].place(Some(&self.workers[worker].id)),
            3 => self.workers[worker].retire(),
            4 if self.rules.faults == Faults::Restores => {
                let backups = &mut self.cluster.backups;
                backups.truncate(self.rng.random_range(0..=backups.len()));
                match backups.pop() {
                    Some(backup) => drop(self.cluster.write(backup)),
                    None => self.cluster.ledger = None,
                }
            }
            8 => self.hold_requests(worker, 2 * RELEASE_TIMEOUT),
            _ => self.disconnect(worker, noticed),
        }
    }

    /// As a slow admission webhook does. The worker stays alive.
    fn hold_requests(&mut self, worker: usize, time: Duration) {
        self.workers[worker].held_until = self.hubs[0].liveness.now() + time;
    }

    /// Runs one random event. Without `faults`, only the first hub runs.
    fn step(&mut self, faults: bool) -> Result<(), String> {
        let worker = self.rng.random_range(0..self.workers.len());
        let hub = if faults {
            self.rng.random_range(0..self.hubs.len())
        } else {
            0
        };
        match self.rng.random_range(0..100) {
            0..2 if faults && self.rng.random_ratio(1, self.calm) => self.inject_fault(worker, hub),
            0..4 => self.hubs[hub].place(None),
            4..5 => self.hubs[hub].assigner.refresh(),
            5..7 => self.connect(worker, hub),
            7..12 => self.workers[worker].finish_requests(self.hubs[0].liveness.now()),
            12..17 => {
                // Once faults stop, heartbeats arrive in time.
                for worker in (0..self.workers.len()).filter(|_| !faults) {
                    self.hear(worker);
                }
                for _ in 0..if faults { 4 } else { 1 } {
                    self.hubs[hub]
                        .liveness
                        .tick(Duration::from_millis(if faults { 200 } else { 100 }));
                }
            }
            17..35 => self.hear(worker),
            35..53 => self.workers[worker].receive(),
            53..68 => self.run_hub(hub)?,
            _ => self.fly(faults)?,
        }
        self.writable().map(drop)
    }

    /// The slots that a worker is working on with an account that the cluster accepts.
    fn writable(&self) -> Result<SlotSet, String> {
        let mut taken = SlotSet::NONE;
        for worker in &self.workers {
            if worker
                .held_slots
                .as_ref()
                .is_some_and(|(account, _)| self.cluster.accounts.get(account) == Some(&true))
            {
                if !(taken & worker.busy).is_empty() {
                    return Err(format!("two workers hold slots {:?}", taken & worker.busy));
                }
                taken = taken | worker.busy;
            }
        }
        Ok(taken)
    }

    fn is_settled(&self) -> bool {
        let members = self
            .cluster
            .ledger
            .as_ref()
            .filter(|(ledger, _)| ledger.fencing.is_empty());
        self.writable() == Ok(SlotSet::ALL)
            && self.workers.iter().all(|worker| !worker.busy.is_empty())
            && members
                .is_some_and(|(ledger, _)| ledger.members.keys().eq(self.cluster.accounts.keys()))
    }

    fn check(mut self) -> Result<(), String> {
        for _ in 0..2000 {
            self.step(true)?;
        }
        // A broken protocol need not settle, and it takes long to find that it does not.
        if !(self.rules.fencing && self.rules.compare_and_swap) {
            return Ok(());
        }
        for worker in 0..WORKERS {
            self.disconnect(worker, true);
            self.hold_requests(worker, Duration::ZERO);
        }
        self.settle()
    }

    fn settle(&mut self) -> Result<(), String> {
        for _ in 0..20_000 {
            self.step(false)?;
            if self.is_settled() {
                return Ok(());
            }
        }
        Err("the fleet did not settle once faults stopped".into())
    }
}

/// `FLEETWARD_SIMULATION_SEEDS` asks for a longer run.
fn failures(rules: Rules) -> impl Iterator<Item = String> {
    let seeds =
        std::env::var("FLEETWARD_SIMULATION_SEEDS").map_or(100, |seeds| seeds.parse().unwrap());
    (0..seeds).filter_map(move |seed| {
        Simulation::new(rules, seed)
            .check()
            .err()
            .map(|error| format!("seed {seed}: {error}"))
    })
}

const SOUND: Rules = Rules {
    fencing: true,
    compare_and_swap: true,
    faults: Faults::TwoHubs,
};

#[test]
fn slots_stay_exclusive_and_find_owners_under_two_hubs() {
    assert_eq!(failures(SOUND).next(), None);
}

#[test]
fn slots_stay_exclusive_and_find_owners_when_the_ledger_is_deleted_or_restored() {
    assert_eq!(
        failures(Rules {
            faults: Faults::Restores,
            ..SOUND
        })
        .next(),
        None
    );
}

#[test]
fn two_workers_hold_one_slot_without_fencing() {
    assert!(
        failures(Rules {
            fencing: false,
            ..SOUND
        })
        .any(|failure| failure.contains("two workers hold"))
    );
}

#[test]
fn two_workers_hold_one_slot_without_compare_and_swap() {
    assert!(
        failures(Rules {
            compare_and_swap: false,
            ..SOUND
        })
        .any(|failure| failure.contains("two workers hold"))
    );
}

/// A worker joins two others while one's requests are held for `time`. Returns the causes of the
/// fencings that are not routine, and how long the fleet took to settle.
fn join_while_requests_are_held(seed: u64, time: Duration) -> (Vec<FencingCause>, Duration) {
    let mut simulation = Simulation::new(SOUND, seed);
    let newcomer = simulation.workers.pop().unwrap();
    simulation.settle().unwrap();
    let began = simulation.hubs[0].liveness.now();
    let busiest = (0..2).max_by_key(|&it| simulation.workers[it].busy.len());
    simulation.hold_requests(busiest.unwrap(), time);
    simulation.workers.push(newcomer);
    while !simulation.is_settled() || simulation.hubs[0].assigner.is_waiting() {
        simulation.step(false).unwrap();
        assert!(simulation.hubs[0].liveness.now() < began + 2 * RELEASE_TIMEOUT);
    }
    let hub = &simulation.hubs[0];
    let causes = hub.fencings.iter().map(|it| it.cause);
    let causes = causes.filter(|cause| !cause.is_routine()).collect();
    (causes, hub.liveness.now().saturating_sub(began))
}

#[test]
fn an_owner_that_is_alive_gets_time_to_finish_its_requests() {
    let longest_request = Duration::from_secs(35);
    for seed in 0..10 {
        let (causes, took) = join_while_requests_are_held(seed, longest_request);
        assert!(causes.is_empty(), "seed {seed}: {causes:?}");
        assert!(took >= longest_request, "seed {seed}: {took:?}");
    }
}

#[test]
fn an_owner_that_is_alive_and_never_releases_is_fenced_for_that() {
    for seed in 0..10 {
        let (causes, _) = join_while_requests_are_held(seed, Duration::from_hours(1));
        assert_eq!(causes, [FencingCause::Unacknowledged], "seed {seed}");
    }
}
