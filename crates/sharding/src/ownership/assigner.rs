//! The hub's side: moves one cluster's ledger towards the placement, one safe step at a time.
//!
//! The assigner does no I/O. It returns [`Step`]s, the hub carries them out concurrently, and feeds
//! each [`Outcome`] back. It remembers nothing that it cannot learn again from the cluster, so a
//! hub may stop at any point.
//!
//! An account's life is: *prepared* (its binding exists, and grants nothing), *member* (in the
//! ledger), *bound*, *fencing* (marked in the ledger), *revoked*, forgotten. Binding only edits the
//! prepared object and never creates it, so a hub that is late cannot bring a fenced account back.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use fleetward_model::{Account, FleetName, PerSlot, Slot, WorkerId};

use super::{
    Assignment, Epoch, Fencing, FencingCause, Holding, Ledger, Membership, Presence, WorkerLiveness,
};

/// How long an owner that is alive has to release a slot. It first lets its requests end, and an
/// admission webhook may hold one until its deadline of 35 s.
pub(super) const RELEASE_TIMEOUT: Duration = Duration::from_secs(40);

/// Identifies one stored state of a ledger, for compare-and-swap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Version(pub String);

/// Something for the hub to do in the cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// List the fleet's bindings, and after that read the ledger.
    Load,
    /// Write the ledger if it is still at this version, or if it does not exist.
    Store(Box<Ledger>, Option<Version>),
    /// Create an account with a new name, and a binding that grants it nothing.
    Prepare(WorkerId),
    /// Make the account's existing binding grant it the worker role.
    Bind(Account),
    /// Delete the account's binding, and confirm that the API server refuses it.
    Revoke(Account),
}

/// How a [`Step`] ended.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// What [`Step::Load`] found.
    Loaded(Box<StoredState>),
    /// The ledger was written, and has this version.
    Stored(Box<Ledger>, Version),
    /// The worker's account is prepared.
    Prepared(WorkerId, Account),
    /// The account is bound.
    Bound(Account),
    /// The account cannot be bound, because it or its binding is gone.
    Unbindable(Account),
    /// The API server refuses the account.
    Revoked(Account),
    /// The step failed. It may or may not have taken effect.
    Failed(Step),
}

/// What a cluster stores.
#[derive(Clone, Debug, Default)]
pub struct StoredState {
    /// The fleet's accounts, and whether each is bound.
    pub accounts: BTreeMap<Account, bool>,
    /// The ledger, read after the accounts.
    pub ledger: Option<(Ledger, Version)>,
}

/// What the hub knows besides the cluster.
#[derive(Clone, Copy, Debug)]
pub struct Inputs<'a> {
    /// Which workers are alive.
    pub liveness: &'a WorkerLiveness,
    /// What the connected workers hold in this cluster, complete from their first message on.
    pub holdings: &'a BTreeMap<Account, (WorkerId, Holding)>,
    /// Who should own each slot. `None` until the first placement.
    pub target: Option<&'a PerSlot<Option<WorkerId>>>,
}

impl Inputs<'_> {
    fn is_connected(&self, worker: &WorkerId) -> bool {
        self.liveness.presence(worker) == Presence::Connected
    }

    fn holding(&self, account: &Account) -> Option<&Holding> {
        self.holdings.get(account).map(|(_, holding)| holding)
    }

    /// Whether `owner` has acknowledged the release of `slot` at `epoch`.
    fn has_released(&self, owner: &Account, slot: Slot, epoch: Epoch) -> bool {
        self.holding(owner).and_then(|it| it.released.get(&slot)) == Some(&epoch)
    }
}

/// What the assigner is doing with the ledger. It reads or writes, never both.
#[derive(Clone, Debug)]
enum Access {
    Stale,
    /// With what workers had claimed when the read began. The ledger cannot be behind that.
    Loading(BTreeMap<Account, Holding>),
    Current,
    Storing,
}

/// Keeps one cluster's ledger.
#[derive(Clone, Debug)]
pub struct SlotAssigner {
    /// What the ledger should say of the cluster.
    membership: Option<Membership>,
    ledger: Ledger,
    version: Option<Version>,
    access: Access,
    /// The ledger is known to be no restored backup: every member has vouched for it, or is fenced.
    trusted: bool,
    /// The steps under way, other than reading and writing the ledger.
    under_way: Vec<Step>,
    prepared: BTreeMap<WorkerId, Account>,
    bound: BTreeSet<Account>,
    /// Accounts to mark as fencing in the next write.
    to_fence: BTreeMap<Account, FencingCause>,
    /// The accounts that the latest write was to mark.
    marking: BTreeMap<Account, FencingCause>,
    /// What [`take_fencings`](Self::take_fencings) has yet to return.
    fencings: Vec<Fencing>,
    revoked: BTreeSet<Account>,
    /// Accounts that workers claimed before the latest read, which did not list them.
    unlisted: BTreeSet<Account>,
    /// When each releasing slot's owner was first waited for.
    asked_at: PerSlot<Option<Duration>>,
}

impl SlotAssigner {
    /// An assigner that knows nothing yet.
    pub fn new(fleet: FleetName) -> Self {
        Self {
            membership: None,
            ledger: Ledger::new(fleet),
            version: None,
            access: Access::Stale,
            trusted: false,
            under_way: Vec::new(),
            prepared: BTreeMap::new(),
            bound: BTreeSet::new(),
            to_fence: BTreeMap::new(),
            marking: BTreeMap::new(),
            fencings: Vec::new(),
            revoked: BTreeSet::new(),
            unlisted: BTreeSet::new(),
            asked_at: PerSlot::default(),
        }
    }

    /// The ledger as it was last read or written.
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// Has the ledger say this of the cluster.
    pub fn set_membership(&mut self, membership: Option<Membership>) {
        self.membership = membership;
    }

    /// The accounts that have been marked as fencing since the last call, each with its cause.
    pub fn take_fencings(&mut self) -> Vec<Fencing> {
        std::mem::take(&mut self.fencings)
    }

    /// Has the cluster read again, to notice what others did to it.
    pub fn refresh(&mut self) {
        if matches!(self.access, Access::Current) {
            self.access = Access::Stale;
        }
    }

    /// Whether a [`refresh`](Self::refresh) would take effect, and take no account that is being
    /// prepared for a stray.
    pub fn is_at_rest(&self) -> bool {
        let is_preparing = |step: &Step| matches!(step, Step::Prepare(_));
        matches!(self.access, Access::Current) && !self.under_way.iter().any(is_preparing)
    }

    /// Whether an account was prepared for a worker that then had no use for it. A
    /// [`refresh`](Self::refresh) has it removed.
    pub fn has_unused_accounts(&self) -> bool {
        !self.prepared.is_empty()
    }

    /// The version of [`ledger`](Self::ledger), once that has been read from the cluster or created there.
    pub fn version(&self) -> Option<&Version> {
        self.version.as_ref()
    }

    /// Fences every member, for a cluster that leaves the fleet. Returns whether none is left.
    pub fn fence_all(&mut self) -> bool {
        self.membership = None;
        self.fence_members(FencingCause::ClusterRemoved);
        self.ledger.membership.is_none()
            && self.ledger.members.is_empty()
            && self.ledger.fencing.is_empty()
            && matches!(self.access, Access::Current)
    }

    /// Whether an acknowledgement is awaited, so that [`advance`](Self::advance) depends on time.
    pub fn is_waiting(&self) -> bool {
        self.asked_at.values().any(Option::is_some)
    }

    /// The assignment for each bound member.
    pub fn assignments(&self) -> impl Iterator<Item = (&WorkerId, &Account, Assignment)> {
        let members = self.ledger.members.iter();
        let bound = members.filter(|(account, _)| self.bound.contains(*account));
        bound.map(|(account, worker)| (worker, account, self.ledger.assignment_for(account)))
    }

    /// Whether a worker that holds `account` must be told to drop it.
    pub fn is_dismissed(&self, account: &Account) -> bool {
        self.ledger.fencing.contains(account) || self.unlisted.contains(account)
    }

    /// Returns the steps to start now. Call it whenever the inputs change or a step ends.
    pub fn advance(&mut self, inputs: Inputs<'_>) -> Vec<Step> {
        let claims = (inputs.holdings.iter()).map(|(account, (_, holding))| (account, holding));
        if (claims.clone()).any(|(account, holding)| self.is_stale_for(account, holding)) {
            self.refresh();
        }
        match self.access {
            Access::Loading(_) | Access::Storing => return Vec::new(),
            Access::Stale => {
                let claims = claims.map(|(account, holding)| (account.clone(), holding.clone()));
                self.access = Access::Loading(claims.collect());
                return vec![Step::Load];
            }
            Access::Current => {}
        }
        let is_connected = |worker| inputs.is_connected(worker);
        self.trusted |= self.to_fence.is_empty()
            && self.ledger.fencing.is_empty()
            && self.ledger.members.values().all(is_connected);

        let mut next = self.ledger.clone();
        next.membership.clone_from(&self.membership);
        self.fence(&mut next, inputs);
        let mut steps = self.add_members(&mut next, inputs);
        if let Some(target) = inputs.target.filter(|_| self.trusted) {
            self.move_slots(&mut next, inputs, target);
        }
        let unbound = self.ledger.members.keys().filter(|account| {
            next.members.contains_key(*account) && !self.bound.contains(*account)
        });
        steps.extend(unbound.cloned().map(Step::Bind));
        let unrevoked = self.ledger.fencing.difference(&self.revoked);
        steps.extend(unrevoked.cloned().map(Step::Revoke));
        steps.retain(|step| !self.under_way.contains(step));
        self.under_way.extend(steps.iter().cloned());

        // Creating the ledger claims the cluster for this fleet, even before there are workers.
        if next != self.ledger || self.version.is_none() {
            next.revision += 1;
            self.access = Access::Storing;
            steps.push(Step::Store(Box::new(next), self.version.clone()));
        }
        steps
    }

    /// Takes in how a step ended.
    pub fn record(&mut self, outcome: Outcome) {
        let ended = match outcome {
            Outcome::Loaded(snapshot) => return self.load(*snapshot),
            Outcome::Stored(ledger, version) => {
                self.replace_ledger(*ledger);
                (self.version, self.access) = (Some(version), Access::Current);
                return self.prune();
            }
            Outcome::Failed(Step::Load | Step::Store(..)) => {
                self.access = Access::Stale;
                return;
            }
            Outcome::Failed(step) => step,
            Outcome::Prepared(worker, account) => {
                self.prepared.insert(worker.clone(), account);
                Step::Prepare(worker)
            }
            Outcome::Bound(account) => {
                self.bound.insert(account.clone());
                Step::Bind(account)
            }
            Outcome::Unbindable(account) => {
                self.to_fence
                    .entry(account.clone())
                    .or_insert(FencingCause::Unbindable);
                Step::Bind(account)
            }
            Outcome::Revoked(account) => {
                self.revoked.insert(account.clone());
                Step::Revoke(account)
            }
        };
        self.under_way.retain(|step| *step != ended);
    }

    /// Whether a worker knows of something that the ledger, as last read, does not.
    fn is_stale_for(&self, account: &Account, holding: &Holding) -> bool {
        if self.to_fence.contains_key(account) || self.is_dismissed(account) {
            false
        } else if self.ledger.members.contains_key(account) {
            self.is_behind(holding)
        } else {
            !holding.retired
        }
    }

    fn is_behind(&self, holding: &Holding) -> bool {
        let mut claims = holding.held.iter().chain(&holding.released);
        claims.any(|(&slot, &epoch)| epoch > self.ledger.slots[slot].epoch)
    }

    fn load(&mut self, StoredState { accounts, ledger }: StoredState) {
        let Access::Loading(claims) = std::mem::replace(&mut self.access, Access::Current) else {
            unreachable!("only a load ends in a snapshot");
        };
        let (ledger, version) = match ledger {
            Some((ledger, version)) => (ledger, Some(version)),
            None => (Ledger::new(self.ledger.fleet.clone()), None),
        };
        self.trusted &= version == self.version;
        let previous = self.replace_ledger(ledger);
        self.version = version;

        let gone_back = self.ledger.revision < previous.revision
            || claims.iter().any(|(account, holding)| {
                self.ledger.members.contains_key(account) && self.is_behind(holding)
            });
        if gone_back {
            self.trusted = false;
            self.fence_members(FencingCause::LedgerRestored);
        }
        let is_member = |account: &Account| self.ledger.members.contains_key(account);
        // Accounts outside the ledger were prepared by a hub that stopped, or belong to a history
        // that the ledger has lost. Those may hold any slot.
        for (stray, &bound) in accounts.iter().filter(|(account, _)| !is_member(account)) {
            let cause = if gone_back {
                FencingCause::LedgerRestored
            } else {
                FencingCause::Stray
            };
            self.to_fence.entry(stray.clone()).or_insert(cause);
            self.trusted &= !bound || self.ledger.fencing.contains(stray);
        }
        self.unlisted = claims
            .into_keys()
            .filter(|account| !is_member(account))
            .collect();
        self.bound
            .retain(|account| accounts.get(account) == Some(&true));
        self.prepared.clear();
        self.prune();
    }

    /// Returns the ledger as it was. A write whose reply was lost shows only in the next read.
    fn replace_ledger(&mut self, ledger: Ledger) -> Ledger {
        let marking = std::mem::take(&mut self.marking);
        for account in ledger.fencing.difference(&self.ledger.fencing) {
            self.fencings.push(Fencing {
                account: account.clone(),
                worker: self.ledger.members.get(account).cloned(),
                cause: *marking.get(account).unwrap_or(&FencingCause::Inherited),
            });
        }
        std::mem::replace(&mut self.ledger, ledger)
    }

    fn fence_members(&mut self, cause: FencingCause) {
        for account in self.ledger.members.keys() {
            self.to_fence.entry(account.clone()).or_insert(cause);
        }
    }

    fn prune(&mut self) {
        self.to_fence
            .retain(|account, _| !self.ledger.fencing.contains(account));
        self.bound
            .retain(|account| self.ledger.members.contains_key(account));
        self.revoked
            .retain(|account| self.ledger.fencing.contains(account));
    }

    /// Marks the accounts that must go, and frees the slots of those that are gone.
    fn fence(&mut self, next: &mut Ledger, inputs: Inputs<'_>) {
        let now = inputs.liveness.now();
        for (slot, entry) in self.ledger.slots.iter() {
            let owner = entry.owner.as_ref().filter(|_| entry.releasing);
            let awaited = owner.filter(|owner| {
                let worker = self.ledger.members.get(*owner);
                // An assignment goes out only once the account is bound.
                !inputs.has_released(owner, slot, entry.epoch)
                    && self.bound.contains(*owner)
                    && worker.is_some_and(|worker| inputs.is_connected(worker))
            });
            self.asked_at[slot] = awaited.map(|_| self.asked_at[slot].unwrap_or(now));
            let is_overdue =
                self.asked_at[slot].is_some_and(|asked| now >= asked + RELEASE_TIMEOUT);
            if let Some(owner) = awaited.filter(|_| is_overdue) {
                self.to_fence
                    .entry(owner.clone())
                    .or_insert(FencingCause::Unacknowledged);
            }
        }
        let finished = self.ledger.members.iter().filter_map(|(account, worker)| {
            Some((account.clone(), self.why_finished(account, worker, inputs)?))
        });
        self.marking = finished.chain(self.to_fence.clone()).collect();
        for account in self.marking.keys() {
            next.fence(account);
        }
        for account in self.ledger.fencing.intersection(&self.revoked) {
            next.forget(account);
            self.to_fence.remove(account);
        }
    }

    /// Why a member has no further use for its account, if it has none.
    fn why_finished(
        &self,
        account: &Account,
        worker: &WorkerId,
        inputs: Inputs<'_>,
    ) -> Option<FencingCause> {
        if inputs
            .holding(account)
            .is_some_and(|holding| holding.retired)
        {
            return Some(FencingCause::Retired);
        }
        let target = inputs.target?;
        let slots = self.ledger.slots_of(account);
        if slots.is_empty() {
            let is_wanted = target.values().flatten().any(|wanted| wanted == worker);
            return (!is_wanted).then_some(FencingCause::Unused);
        }
        // A worker that only lost the hub is still doing its job, so it stays until one can follow.
        let mut successors = slots.iter().filter_map(|slot| target[slot].as_ref());
        let has_successor = successors.any(|next| inputs.is_connected(next));
        (inputs.liveness.presence(worker) == Presence::Lost && has_successor)
            .then_some(FencingCause::Lost)
    }

    /// Gets an account into the ledger for each worker that is to own slots.
    fn add_members(&mut self, next: &mut Ledger, inputs: Inputs<'_>) -> Vec<Step> {
        let wanted = inputs.target.iter().flat_map(|it| it.values().flatten());
        // While the ledger cannot be written, each new account would only be one more stray.
        let is_marking_done =
            (self.to_fence.keys()).all(|account| self.ledger.fencing.contains(account));
        let mut steps = Vec::new();
        for worker in wanted.collect::<BTreeSet<_>>() {
            if inputs.is_connected(worker) && next.account_of(worker).is_none() {
                let prepared = self.prepared.remove(worker);
                match prepared.filter(|account| !next.fencing.contains(account)) {
                    Some(account) => drop(next.members.insert(account, worker.clone())),
                    None => steps.extend(is_marking_done.then(|| Step::Prepare(worker.clone()))),
                }
            }
        }
        steps
    }

    fn move_slots(
        &self,
        next: &mut Ledger,
        inputs: Inputs<'_>,
        target: &PerSlot<Option<WorkerId>>,
    ) {
        for (slot, wanted) in target.iter() {
            let successor = wanted.as_ref().filter(|worker| inputs.is_connected(worker));
            let successor = successor.and_then(|worker| next.account_of(worker));
            let successor = successor
                .filter(|account| self.bound.contains(*account))
                .cloned();
            let entry = &mut next.slots[slot];
            if let Some(owner) = &entry.owner {
                let Some(worker) = next.members.get(owner) else {
                    continue;
                };
                if entry.releasing && inputs.has_released(owner, slot, entry.epoch) {
                    entry.vacate();
                } else if !entry.releasing
                    && wanted.as_ref() != Some(worker)
                    && inputs.is_connected(worker)
                {
                    // The owner keeps working until its successor is able to.
                    if successor.is_some() || wanted.is_none() {
                        entry.release();
                    }
                }
            }
            if let (None, Some(successor)) = (&entry.owner, &successor) {
                entry.assign(successor);
            }
        }
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(3);

    fn worker() -> WorkerId {
        WorkerId {
            name: "w".into(),
            incarnation: "1".into(),
        }
    }

    /// Lets a second pass, in which [`worker`] is alive and should own every slot.
    fn advance(assigner: &mut SlotAssigner, liveness: &mut WorkerLiveness) -> Vec<Step> {
        for _ in 0..10 {
            liveness.tick(Duration::from_millis(100));
        }
        liveness.join(&worker()).unwrap();
        assigner.advance(Inputs {
            liveness,
            holdings: &BTreeMap::new(),
            target: Some(&PerSlot::from_fn(|_| Some(worker()))),
        })
    }

    #[test]
    fn a_ledger_that_cannot_be_written_costs_one_account_and_no_more() {
        let (mut assigner, mut liveness) =
            (SlotAssigner::new("f".into()), WorkerLiveness::new(TIMEOUT));
        let mut cluster = StoredState {
            ledger: Some((Ledger::new("f".into()), Version("1".into()))),
            ..StoredState::default()
        };
        for round in 0..30 {
            for step in advance(&mut assigner, &mut liveness) {
                assigner.record(match step {
                    Step::Load => Outcome::Loaded(Box::new(cluster.clone())),
                    Step::Prepare(worker) => {
                        cluster.accounts.insert(round.to_string().into(), false);
                        Outcome::Prepared(worker, round.to_string().into())
                    }
                    step => Outcome::Failed(step),
                });
            }
        }
        assert_eq!(cluster.accounts.len(), 1);
    }

    #[test]
    fn an_acknowledgement_is_not_overdue_before_the_orders_could_go_out() {
        let (mut assigner, mut liveness) =
            (SlotAssigner::new("f".into()), WorkerLiveness::new(TIMEOUT));
        let (account, mut ledger) = (Account::from("a"), Ledger::new("f".into()));
        ledger.members.insert(account.clone(), worker());
        for slot in Slot::all() {
            ledger.slots[slot].assign(&account);
            ledger.slots[slot].release();
        }
        assert_eq!(advance(&mut assigner, &mut liveness), [Step::Load]);
        assigner.record(Outcome::Loaded(Box::new(StoredState {
            accounts: [(account.clone(), true)].into(),
            ledger: Some((ledger, Version("1".into()))),
        })));

        let mut is_fenced_in_time = |assigner: &mut SlotAssigner| {
            let mut steps =
                (0..RELEASE_TIMEOUT.as_secs() + 2).flat_map(|_| advance(assigner, &mut liveness));
            steps.any(|step| matches!(step, Step::Store(next, _) if !next.fencing.is_empty()))
        };
        assert!(!is_fenced_in_time(&mut assigner));
        assigner.record(Outcome::Bound(account));
        assert!(is_fenced_in_time(&mut assigner));
    }
}
