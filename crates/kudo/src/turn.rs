//! One decision for one Instance: which plan runs, and then a pass of it, or repairs.

use std::collections::BTreeSet;

use fleetward_engine::{
    Context, Decision, Halt, ObjectRef, Propagation, Standing, State, Verdict, clean_up_in_order,
};
use jiff::Timestamp;
use rand::RngExt;
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{
    decorate,
    execution::Pass,
    inventory::{
        Inventory, Stored, {self},
    },
    memory::{Memory, Run},
    progress,
    schedule::{CLEANUP, DEPLOY, Refusal, Schedule},
    secrets,
    spec::{InstanceSpec, InstanceStatus, Status},
    status,
    tasks::{
        Scene, {self},
    },
    version::{Lookup, Version},
};

/// Holds a deleted Instance until its `cleanup` plan is complete.
pub const FINALIZER: &str = "kudo.dev.instance.cleanup";

pub struct Turn<'a> {
    context: &'a Context<'a>,
    live_spec: InstanceSpec,
    stored: Option<Stored>,
    schedule: Schedule,
    decision: Decision,
}

impl<'a> Turn<'a> {
    /// Reads the Instance's state, and lets `take` decide unless a later release stored it.
    pub fn play(
        context: &'a Context<'a>,
        take: fn(Self) -> Result<Decision, Halt>,
    ) -> Result<Decision, Halt> {
        let unchanged = |verdict| Decision::new(context.record.clone(), verdict);
        let (Ok(memory), Ok(stored)) = (Memory::of(context.record), Stored::read(context)?) else {
            let why = "a later release stored this Instance's state: upgrade Fleetward";
            return Ok(unchanged(Verdict::new(State::Failed, "Unsupported", why)));
        };
        let live_spec: InstanceSpec = context.instance.spec()?;
        let mut schedule = Schedule::new(
            live_spec.clone(),
            memory,
            context.now,
            context.rng().random(),
        );
        let history = InstanceStatus::deserialize(context.instance.status()).unwrap_or_default();
        let accepted = stored.as_ref().and_then(|it| it.inventory.accepted.clone());
        if schedule.take_over(history, accepted) {
            // Plans have run, so an inventory is due.
            schedule.memory.inventory = 1;
        }
        let mut decision = unchanged(status::ready());
        (decision.in_order, decision.propagation) = (true, Propagation::Foreground);
        take(Self {
            context,
            live_spec,
            stored,
            schedule,
            decision,
        })
    }

    /// Decides for an Instance that is not being deleted.
    pub fn decide(mut self) -> Result<Decision, Halt> {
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
        let followed = self
            .schedule
            .follow_spec(&wanted, before.as_ref().unwrap_or(&wanted));
        let is_accepted = self.schedule.memory.has_accepted(&self.schedule.spec);
        let version = before.as_ref().filter(|_| !is_accepted).unwrap_or(&wanted);

        if self.schedule.memory.accepted.is_some() {
            if let Ok(version) = version {
                self.decision
                    .finalizers
                    .insert(FINALIZER.into(), version.has_plan(CLEANUP));
            }
            self.decision.verdict = self.proceed(version)?;
        }
        let is_running = self.schedule.memory.running.is_some();
        let verdict = &mut self.decision.verdict;
        match followed {
            Ok(()) if is_running && !is_accepted => {
                verdict.message.push_str(
                    "; a change to the spec waits for this plan, which you can end by setting \
                     spec.planExecution.status to FATAL_ERROR",
                );
            }
            Ok(()) => {}
            Err(Refusal::Invalid(invalid)) => {
                *verdict = Verdict::new(State::Failed, status::INVALID_SPEC, invalid.to_string());
            }
            Err(Refusal::NoVersion(why)) if is_running => verdict.warn(status::NO_VERSION, why),
            Err(Refusal::NoVersion(why)) => *verdict = status::no_version(&why),
        }
        let children = &self.decision.record.children;
        if children.iter().any(|child| child.namespace.is_none()) {
            self.decision.needs_finalizing();
        }
        self.conclude()
    }

    /// Decides for a deleted Instance that has the [`FINALIZER`].
    pub fn finalize(mut self) -> Result<Decision, Halt> {
        let accepted = self.schedule.memory.accepted.as_ref();
        let reference =
            accepted.map_or(&self.live_spec.operator_version, |it| &it.operator_version);
        let version = Version::find(self.context, reference)?;
        let has_no_plan = version.as_ref().is_ok_and(|it| !it.has_plan(CLEANUP));
        if has_no_plan || self.schedule.cleanup_status() == Status::Complete {
            let is_collected = |child: &ObjectRef| child.namespace.is_some();
            let mut decision = clean_up_in_order(self.context, |_| None, is_collected)?;
            if decision.lets_go() {
                decision.finalizers.insert(FINALIZER.into(), false);
            }
            return Ok(decision);
        }
        self.decision.verdict = match &version {
            Ok(_) => {
                self.schedule.begin_cleanup();
                self.proceed(&version)?
            }
            Err(why) => status::no_version(why),
        };
        if !self.schedule.memory.has_accepted(&self.live_spec) && version.is_ok() {
            let why = "changes to the spec of a deleted Instance have no effect";
            self.decision.verdict.warn(status::INVALID_SPEC, why);
        }
        self.conclude()
    }

    fn conclude(mut self) -> Result<Decision, Halt> {
        self.schedule.memory.store(&mut self.decision.record)?;
        if self.schedule.spec != self.live_spec {
            let mut spec = json!(self.schedule.spec);
            // Clients read it and patch into it, so between plans it is empty and not absent.
            spec["planExecution"] = json!(self.schedule.spec.plan_execution);
            self.decision.spec = Some(spec);
        }
        self.decision.events.extend(self.schedule.events);
        self.decision.continues |= self.schedule.has_moved;
        Ok(self.decision)
    }

    fn proceed(&mut self, version: &Lookup) -> Result<Verdict, Halt> {
        for (name, plan) in version.iter().flat_map(|version| &version.spec.plans) {
            let status = self.schedule.memory.plans.entry(name.clone()).or_default();
            status.name.clone_from(name);
            progress::conform(status, plan);
        }
        if self.schedule.has_moved {
            self.look_ahead(version)?;
            return Ok(self.between_runs());
        }
        let Some(mut inventory) = self.inventory(version)? else {
            return Ok(status::no_version(
                version.as_ref().err().map_or("", |why| why),
            ));
        };
        match (self.schedule.memory.running.clone(), version) {
            (Some(run), Ok(version)) => self.execute(version, &run, &mut inventory),
            (Some(_), Err(why)) => Ok(status::no_version(why)),
            (None, _) => {
                let mut verdict = self.rest(&inventory)?;
                if let Err(why) = version {
                    verdict.warn(status::NO_VERSION, why);
                }
                Ok(verdict)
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
            && let Ok(scene) = Scene::new(context, version, &values, &run, [0; 32])
        {
            context.admit(tasks::targets(&scene, plan)?)?;
        }
        Ok(())
    }

    /// The verdict when a run has just begun or ended.
    fn between_runs(&mut self) -> Verdict {
        self.decision.record.finished.clear();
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
    ) -> Result<Verdict, Halt> {
        let (context, memory) = (self.context, &self.schedule.memory);
        let values = memory.accepted.clone().unwrap_or_default().parameters;
        let before = memory.plans.get(&run.plan).cloned().unwrap_or_default();
        // A plan that stays in bounds is how an Instance goes on once its tenant has been narrowed.
        inventory.objects.retain(|it, _| context.may_touch(it));
        let pass = Pass::prepare(context, version, &values, run, &before, inventory)?;
        context.admit(pass.objects())?;
        if run.plan == DEPLOY
            && context.record.predecessors.is_empty()
            && let Some((uid, restored)) = inventory::restored::find(context, pass.objects())?
        {
            let revision = inventory.revision;
            return self.succeed(
                uid,
                Inventory {
                    revision,
                    ..restored
                },
            );
        }
        if let Some(obstacle) = self.save(inventory)? {
            return Ok(obstacle);
        }

        // What earlier plans applied may be in this one's way, so it waits until that has ended.
        let busy: BTreeSet<ObjectRef> = pass.objects().cloned().collect();
        let done = inventory.objects.iter().filter(|(reference, manifest)| {
            let is_of_run = decorate::annotation(manifest, decorate::RUN) == Some(&run.uid);
            is_of_run && !busy.contains(reference) && !context.instance.is_terminating()
        });
        let mut status = before.clone();
        let detail = pass.carry_on(&mut status, &mut self.decision)?;
        inventory::repair(context, done, &mut self.decision)?;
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
    fn succeed(&mut self, predecessor: String, inventory: Inventory) -> Result<Verdict, Halt> {
        if let Some(obstacle) = self.save(&inventory)? {
            return Ok(obstacle);
        }
        let record = &mut self.decision.record;
        (record.children).insert(inventory::secret_of(self.context, &predecessor));
        record.predecessors.push(predecessor);
        let memory = &mut self.schedule.memory;
        memory.accepted = inventory.accepted.or(memory.accepted.take());
        progress::complete(memory.touch(DEPLOY, self.context.now));
        self.schedule.mirror();
        Ok(self.between_runs())
    }

    fn rest(&mut self, inventory: &Inventory) -> Result<Verdict, Halt> {
        let failure = self.schedule.memory.latest().and_then(status::failed);
        if self.context.instance.is_terminating() {
            return Ok(failure.unwrap_or_else(status::ready));
        }
        if let Some(obstacle) = self.save(inventory)? {
            return Ok(obstacle);
        }
        // What a failed plan had yet to delete must still go with the Instance.
        self.decision.record.children.retain(|child| {
            let is_kept = inventory.objects.contains_key(child);
            is_kept || child.namespace.is_none() || *child == inventory::secret(self.context)
        });
        let verdict =
            inventory::repair(self.context, inventory.objects.iter(), &mut self.decision)?;
        Ok(failure.unwrap_or(verdict))
    }

    /// The inventory, rebuilt if it is missing or behind. `None` if that takes the missing `version`.
    fn inventory(&self, version: &Lookup) -> Result<Option<Inventory>, Halt> {
        let (context, memory) = (self.context, &self.schedule.memory);
        let stored = self.stored.as_ref().map(|stored| stored.inventory.clone());
        let mut inventory = stored.unwrap_or_else(|| Inventory::new(context));
        inventory.accepted.clone_from(&memory.accepted);
        if context.instance.is_terminating() {
            if self.stored.is_none() {
                // Garbage collection can take the Secret first, and no other is stored now. Only the
                // UID holds still from pass to pass, though it is no secret.
                inventory.seed = Sha256::digest(context.instance.uid()).into();
            }
        } else if inventory.revision < memory.inventory {
            let candidates = match version {
                _ if !context.record.children.is_empty() => context.record.children.clone(),
                Ok(version) => self.traces(version)?,
                Err(_) => return Ok(None),
            };
            inventory.objects = inventory::recover(context, candidates)?;
            inventory.revision = memory.inventory;
        }
        Ok(Some(inventory))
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
                && let Ok(scene) = Scene::new(self.context, version, &values, &run, [0; 32])
            {
                traces.extend(tasks::traces(&scene, plan)?);
            }
        }
        Ok(traces)
    }

    /// Has `inventory` stored. Until it is, returns why nothing else can be done.
    fn save(&mut self, inventory: &Inventory) -> Result<Option<Verdict>, Halt> {
        let known = self.schedule.memory.inventory;
        if self.context.instance.is_terminating() {
            return Ok(None);
        }
        self.context.admit(inventory.objects.keys())?;
        let secret = inventory.secret(self.context, self.stored.as_ref(), known);
        let mut standing = self.context.ensure(&secret)?;
        if let (Standing::Done, Some(uid)) = (&standing, self.context.record.predecessors.last()) {
            let earlier = inventory::secret_of(self.context, uid);
            if self.decision.record.children.contains(&earlier) {
                standing = self.context.ensure_absent(&earlier)?;
            }
        }
        Ok(match standing {
            Standing::Done => {
                self.schedule.memory.inventory = inventory.revision;
                let objects = inventory.objects.keys().chain([secret.reference()]);
                self.decision.record.children.extend(objects.cloned());
                None
            }
            Standing::Due { action, .. } => {
                self.decision.actions.push(*action);
                Some(status::ready())
            }
            Standing::Stuck(why) | Standing::Unhealthy(why) => Some(why),
        })
    }
}
