//! One decision for one Instance: which plan runs, and then a pass of it, or repairs.

use std::collections::BTreeSet;

use fleetward_driver::{
    ChildState, Context, Desired, Halt, ObjectRef, Propagation, Prune, Readiness, Reason, State,
};
use jiff::Timestamp;
use rand::RngExt;
use serde_json::json;

use crate::{
    decorate,
    execution::RunningSteps,
    inventory::{self, Inventory, Stored},
    memory::Run,
    progress,
    schedule::{CLEANUP, DEPLOY, Refusal, Schedule},
    secrets,
    spec::{InstanceSpec, Status, plans_in},
    status,
    tasks::{self, RenderContext},
    version::{Lookup, Version},
};

/// Holds a deleted Instance until its `cleanup` plan is complete.
pub const FINALIZER: &str = "kudo.dev.instance.cleanup";

pub struct InstanceReconcile<'a> {
    context: &'a Context<'a>,
    live_spec: InstanceSpec,
    stored: Option<Stored>,
    schedule: Schedule,
    desired: Desired,
}

impl<'a> InstanceReconcile<'a> {
    /// Reads the Instance's state, and lets `take` decide unless a later release stored it.
    pub fn run(
        context: &'a Context<'a>,
        take: fn(Self) -> Result<Desired, Halt>,
    ) -> Result<Desired, Halt> {
        let Ok(stored) = Stored::read(context)? else {
            let why = "a later release stored this Instance's inventory: upgrade Fleetward";
            let refusal = Readiness::new(State::Failed, Reason::Unsupported, why);
            return Ok(Desired::unchanged(context, refusal));
        };
        let live_spec: InstanceSpec = context.instance.spec()?;
        let (memory, random) = (context.record.state(), context.rng().random());
        let mut schedule = Schedule::new(live_spec.clone(), memory, context.now, random);
        let history = plans_in(&context.instance.status());
        let accepted = stored.as_ref().and_then(|it| it.inventory.accepted.clone());
        if schedule.take_over(history, accepted) {
            // Plans have run, so an inventory is due.
            schedule.memory.inventory = 1;
        }
        let desired = Desired::unchanged(context, status::ready());
        take(Self {
            context,
            live_spec,
            stored,
            schedule,
            desired,
        })
    }

    /// Decides for an Instance that is not being deleted.
    pub fn decide(mut self) -> Result<Desired, Halt> {
        let wanted = Version::find(self.context, &self.live_spec.operator_version)?;
        let accepted = self.schedule.memory.accepted.as_ref();
        let before = match accepted.map(|it| &it.operator_version) {
            Some(before) if *before != self.live_spec.operator_version => {
                // Moving to a version within its tenant's reach is how an Instance gets out of this.
                Some(match Version::find(self.context, before) {
                    Err(Halt::Refused(why)) => Err(why.to_string()),
                    found => found?,
                })
            }
            _ => None,
        };
        let current = before.as_ref().unwrap_or(&wanted);
        let followed = self.schedule.follow_spec(&wanted, current);
        let is_accepted = self.schedule.memory.has_accepted(&self.schedule.spec);
        let version = if is_accepted { &wanted } else { current };

        if self.schedule.memory.accepted.is_some() {
            if let Ok(version) = version {
                self.desired.finalizer = Some(version.has_plan(CLEANUP));
            }
            self.desired.readiness = self.proceed(version)?;
        }
        let is_running = self.schedule.memory.running.is_some();
        let readiness = &mut self.desired.readiness;
        match followed {
            Ok(()) if is_running && !is_accepted => {
                readiness.message.push_str(
                    "; a change to the spec waits for this plan, which you can end by setting \
                     spec.planExecution.status to FATAL_ERROR",
                );
            }
            Ok(()) => {}
            Err(Refusal::Invalid(invalid)) => {
                *readiness =
                    Readiness::new(State::Failed, Reason::InvalidSpec, invalid.to_string());
            }
            Err(Refusal::NoVersion(why)) if is_running => {
                readiness.warn(Reason::InvalidOperatorVersion, why);
            }
            Err(Refusal::NoVersion(why)) => *readiness = status::no_version(&why),
        }
        let children = &self.desired.record.children;
        if children.iter().any(|child| child.namespace.is_none()) {
            self.desired.needs_finalizing();
        }
        self.conclude()
    }

    /// Decides for a deleted Instance that has the [`FINALIZER`].
    pub fn finalize(mut self) -> Result<Desired, Halt> {
        let accepted = self.schedule.memory.accepted.as_ref();
        let reference =
            accepted.map_or(&self.live_spec.operator_version, |it| &it.operator_version);
        let version = Version::find(self.context, reference)?;
        let has_no_plan = version.as_ref().is_ok_and(|it| !it.has_plan(CLEANUP));
        if has_no_plan || self.schedule.cleanup_status() == Status::Complete {
            let is_collected = |child: &ObjectRef| child.namespace.is_some();
            let mut desired =
                Desired::after_deletion_in_order(self.context, |_| None, is_collected)?;
            desired.prune(self.context, |_| Prune::DELETE);
            return Ok(desired);
        }
        self.desired.readiness = match &version {
            Ok(_) => {
                self.schedule.begin_cleanup();
                self.proceed(&version)?
            }
            Err(why) => status::no_version(why),
        };
        if !self.schedule.memory.has_accepted(&self.live_spec) && version.is_ok() {
            let why = "changes to the spec of a deleted Instance have no effect";
            self.desired.readiness.warn(Reason::InvalidSpec, why);
        }
        self.conclude()
    }

    fn conclude(mut self) -> Result<Desired, Halt> {
        self.schedule.memory.store(&mut self.desired.record)?;
        if self.schedule.spec != self.live_spec {
            let mut spec = json!(self.schedule.spec);
            // Clients read it and patch into it, so between plans it is empty and not absent.
            spec["planExecution"] = json!(self.schedule.spec.plan_execution);
            self.desired.spec = Some(spec);
        }
        self.desired.events.extend(self.schedule.events);
        self.desired.continues |= self.schedule.has_moved;
        Ok(self.desired)
    }

    fn proceed(&mut self, version: &Lookup) -> Result<Readiness, Halt> {
        for (name, plan) in version.iter().flat_map(|version| &version.spec.plans) {
            let status = self.schedule.memory.plans.entry(name.clone()).or_default();
            status.name.clone_from(name);
            progress::conform(status, plan);
        }
        if self.schedule.has_moved {
            self.look_ahead(version)?;
            return Ok(self.between_runs());
        }
        let mut inventory = match self.inventory(version)? {
            Ok(inventory) => inventory,
            Err(why) => return Ok(status::no_version(&why)),
        };
        match (self.schedule.memory.running.clone(), version) {
            (Some(run), Ok(version)) => self.execute(version, &run, &mut inventory),
            (Some(_), Err(why)) => Ok(status::no_version(why)),
            (None, _) => {
                let mut readiness = self.rest(&inventory)?;
                if let Err(why) = version {
                    readiness.warn(Reason::InvalidOperatorVersion, why);
                }
                Ok(readiness)
            }
        }
    }

    /// Refuses a run that has just begun if any of its steps would be refused.
    fn look_ahead(&self, version: &Lookup) -> Result<(), Halt> {
        let (context, memory) = (self.context, &self.schedule.memory);
        let (Some(run), Ok(version), true) = (&memory.running, version, context.is_confined())
        else {
            return Ok(());
        };
        // A refusal must read the same each time, even if a name is random.
        let run = Run {
            plan: run.plan.clone(),
            uid: String::new(),
            started: Timestamp::UNIX_EPOCH,
        };
        let values = memory.accepted.clone().unwrap_or_default().parameters;
        if let Some(plan) = version.spec.plans.get(&run.plan)
            && let Ok(rendering) = RenderContext::new(context, version, &values, &run, [0; 32])
        {
            context.admit(tasks::targets(&rendering, plan)?)?;
        }
        Ok(())
    }

    /// The readiness when a run has just begun or ended.
    fn between_runs(&mut self) -> Readiness {
        self.desired.record.finished.clear();
        let Schedule { memory, spec, .. } = &self.schedule;
        match (&memory.running, memory.latest()) {
            (Some(run), _) => status::running(&run.plan, "it has started"),
            (None, Some(plan)) if !memory.is_at_rest(spec) && plan.status == Status::Complete => {
                status::running(&plan.name, "it is complete")
            }
            (None, plan) => plan.and_then(status::failed).unwrap_or_else(status::ready),
        }
    }

    fn execute(
        &mut self,
        version: &Version,
        run: &Run,
        inventory: &mut Inventory,
    ) -> Result<Readiness, Halt> {
        let (context, memory) = (self.context, &self.schedule.memory);
        let values = memory.accepted.clone().unwrap_or_default().parameters;
        let before = memory.plans.get(&run.plan).cloned().unwrap_or_default();
        // A plan that stays in bounds is how an Instance goes on once its tenant has been narrowed.
        inventory.objects.retain(|it, _| context.may_touch(it));
        let steps = RunningSteps::prepare(context, version, &values, run, &before, inventory)?;
        context.admit(steps.objects())?;
        if run.plan == DEPLOY
            && context.record.predecessors.is_empty()
            && let Some((uid, mut restored)) = inventory::restored::find(context, steps.objects())?
        {
            restored.revision = inventory.revision;
            return self.succeed(uid, restored);
        }
        if let Some(blocker) = self.save(inventory)? {
            return Ok(blocker);
        }

        // What earlier plans applied may be in this one's way, so it waits until that has ended.
        let busy: BTreeSet<ObjectRef> = steps.objects().cloned().collect();
        let done = inventory.objects.iter().filter(|(reference, manifest)| {
            let is_of_run = decorate::annotation(manifest, decorate::RUN) == Some(&run.uid);
            is_of_run && !busy.contains(reference) && !context.instance.is_terminating()
        });
        let mut status = before.clone();
        let detail = steps.execute(&mut status, &mut self.desired)?;
        inventory::repair(context, done, &mut self.desired)?;
        secrets::hide_in(&mut status, context.instance, &values);
        if status != before {
            let entry = self.schedule.memory.touch(&run.plan, context.now);
            status.last_updated_timestamp = entry.last_updated_timestamp;
            *entry = status;
        }
        self.schedule.mirror();
        Ok(match self.schedule.memory.running {
            Some(_) => status::running(&run.plan, &detail),
            None => self.between_runs(),
        })
    }

    /// Ends `deploy`, which the Instance with the UID `predecessor` has run already. Going on would
    /// make its passwords anew.
    fn succeed(&mut self, predecessor: String, inventory: Inventory) -> Result<Readiness, Halt> {
        if let Some(blocker) = self.save(&inventory)? {
            return Ok(blocker);
        }
        let record = &mut self.desired.record;
        (record.children).insert(inventory::secret_of(self.context, &predecessor));
        record.predecessors.push(predecessor);
        let memory = &mut self.schedule.memory;
        memory.accepted = inventory.accepted.or(memory.accepted.take());
        progress::complete(memory.touch(DEPLOY, self.context.now));
        self.schedule.mirror();
        Ok(self.between_runs())
    }

    fn rest(&mut self, inventory: &Inventory) -> Result<Readiness, Halt> {
        let failure = self.schedule.memory.latest().and_then(status::failed);
        if self.context.instance.is_terminating() {
            return Ok(failure.unwrap_or_else(status::ready));
        }
        if let Some(blocker) = self.save(inventory)? {
            return Ok(blocker);
        }
        // What a failed plan had yet to delete must still go with the Instance.
        self.desired.record.children.retain(|child| {
            let is_kept = inventory.objects.contains_key(child);
            is_kept || child.namespace.is_none() || *child == inventory::secret(self.context)
        });
        let readiness =
            inventory::repair(self.context, inventory.objects.iter(), &mut self.desired)?;
        Ok(failure.unwrap_or(readiness))
    }

    /// The inventory, rebuilt if it is missing or behind. That may take the missing `version`.
    fn inventory(&self, version: &Lookup) -> Result<Result<Inventory, String>, Halt> {
        let (context, memory) = (self.context, &self.schedule.memory);
        let stored = self.stored.as_ref().map(|stored| stored.inventory.clone());
        let mut inventory = stored.unwrap_or_else(|| Inventory::new(context));
        inventory.accepted.clone_from(&memory.accepted);
        if inventory.revision < memory.inventory && !context.instance.is_terminating() {
            let candidates = match version {
                _ if !context.record.children.is_empty() => context.record.children.clone(),
                Ok(version) => self.traces(version)?,
                Err(why) => return Ok(Err(why.clone())),
            };
            inventory.objects = inventory::recover(context, candidates)?;
            inventory.revision = memory.inventory;
        }
        Ok(Ok(inventory))
    }

    /// The objects that the plans which have run may have left.
    fn traces(&self, version: &Version) -> Result<BTreeSet<ObjectRef>, Halt> {
        let memory = &self.schedule.memory;
        let values = memory.accepted.clone().unwrap_or_default().parameters;
        let mut traces = BTreeSet::new();
        for (name, plan) in &version.spec.plans {
            let run = Run {
                plan: name.clone(),
                uid: String::new(),
                started: self.context.now,
            };
            if memory.plans[name].status != Status::NeverRun
                && let Ok(rendering) =
                    RenderContext::new(self.context, version, &values, &run, [0; 32])
            {
                traces.extend(tasks::traces(&rendering, plan)?);
            }
        }
        Ok(traces)
    }

    /// Has `inventory` stored. Until it is, returns why nothing else can be done.
    fn save(&mut self, inventory: &Inventory) -> Result<Option<Readiness>, Halt> {
        let known = self.schedule.memory.inventory;
        if self.context.instance.is_terminating() {
            return Ok(None);
        }
        self.context.admit(inventory.objects.keys())?;
        let secret = inventory.secret(self.context, self.stored.as_ref(), known);
        let (context, desired) = (self.context, &mut self.desired);
        let mut state = desired.want(context, &secret)?;
        if let (ChildState::Done, Some(uid)) = (&state, context.record.predecessors.last()) {
            let earlier = inventory::secret_of(context, uid);
            if desired.record.children.contains(&earlier) {
                state = desired.want_gone(context, &earlier, Propagation::Background)?;
            }
        }
        Ok(match state {
            ChildState::Done => {
                self.schedule.memory.inventory = inventory.revision;
                let objects = inventory.objects.keys().chain([secret.reference()]);
                self.desired.record.children.extend(objects.cloned());
                None
            }
            ChildState::Due(()) => Some(status::ready()),
            ChildState::Stuck(why) | ChildState::Unhealthy(why) => Some(why),
        })
    }
}
