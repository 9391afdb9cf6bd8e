//! Takes the current revision through its hooks and its objects, and keeps those repaired.

use fleetward_driver::{
    ChildState, Completion, Context, Desired, Event, Halt, ObjectRef, Propagation, Prune,
    Readiness, Reason, Stage, State, is_volume,
};
use fleetward_manifests::{
    children::Jobs,
    kinds::Role,
    stages::awaited,
    store::{Receipt, Stored},
};

use crate::{
    history::{self, Foreign},
    hooks::{self, Hooks},
    memory::{Extras, Memory, Revision, Run},
    objects::{Facts, Maker, Parts, marked},
    release::Release,
    spec::Target,
};

/// A stored revision, ready to be applied.
pub struct Loaded {
    pub release: Release,
    pub parts: Parts,
    store: Stage,
}

/// `revision` with its `extras`, or why it cannot be used.
pub fn load(
    context: &Context<'_>,
    target: &Target,
    revision: &Revision,
    extras: Receipt,
) -> Result<Result<Loaded, Readiness>, Halt> {
    let (release, extras) = match (
        history::read(context, target, revision)?,
        Stored::<Extras>::read_shared(context, extras)?,
    ) {
        (Ok(release), Some(extras)) => (release, extras),
        (Err(why), _) => return Ok(Err(why)),
        (_, None) => {
            return Ok(Err(Readiness::waiting(
                "its Secret of patches and CRDs is gone, and is made again from the spec",
            )));
        }
    };
    let store = Stage::new("store", extras.secrets(context));
    Ok(Ok(Loaded {
        parts: Parts::of(context, target, &release, extras.contents.clone())?,
        release,
        store,
    }))
}

/// Why the release is not Fleetward's to write to, if it is not.
pub fn changed_by_hand(
    context: &Context<'_>,
    target: &Target,
    memory: &Memory,
) -> Result<Option<Readiness>, Halt> {
    let foreign = Foreign::find(context, target, memory)?;
    Ok(foreign.map(|it| history::changed_by_hand(&format!("made revision {}", it.number))))
}

pub fn deploy(
    context: &Context<'_>,
    target: &Target,
    memory: &mut Memory,
) -> Result<Desired, Halt> {
    let Some(mut run) = memory.current.clone() else {
        return Ok(Desired::unchanged(context, Readiness::ready()));
    };
    let loaded = match changed_by_hand(context, target, memory)? {
        Some(why) => Err(why),
        None => load(context, target, &run.revision, run.extras)?,
    };
    let loaded = match loaded {
        Ok(loaded) => loaded,
        Err(why) => return Ok(Desired::unchanged(context, why)),
    };
    let mut desired = Deployment {
        context,
        target,
        memory,
        run: &mut run,
    }
    .go_on(loaded)?;
    history::trim(context, &mut desired, target, memory, false)?;
    // Helm stores its revision before it writes, but the two come by different watches.
    let next = target.secret(run.revision.number.saturating_add(1));
    if desired.has_work() && memory.staged.is_none() && context.read(&next)?.is_some() {
        *memory = context.record.state();
        return Ok(Desired::unchanged(
            context,
            history::changed_by_hand("made a revision"),
        ));
    }
    memory
        .history
        .iter_mut()
        .filter(|it| it.number == run.revision.number)
        .for_each(|it| it.clone_from(&run.revision));
    memory.current = Some(run);
    Ok(desired)
}

struct Deployment<'a> {
    context: &'a Context<'a>,
    target: &'a Target,
    memory: &'a mut Memory,
    run: &'a mut Run,
}

impl Deployment<'_> {
    fn go_on(
        &mut self,
        Loaded {
            release,
            parts,
            store,
        }: Loaded,
    ) -> Result<Desired, Halt> {
        let (context, target, [before, after]) =
            (self.context, self.target, self.run.operation.events());
        let Parts {
            crds,
            objects,
            hooks,
            rules,
        } = parts;
        let hooks = Hooks {
            context,
            target,
            all: &hooks,
            was_adopted: self.memory.was_adopted,
        };
        let jobs = self.memory.jobs.clone();
        let mut maker = Maker {
            context,
            target,
            rules: &rules,
            before: &jobs,
            jobs: Jobs::new(),
        };
        let crds = maker.crds(crds)?;

        // The earlier revision is not repaired meanwhile: a hook may well delete or scale what it replaces.
        let mut desired =
            Desired::unchanged(context, Readiness::waiting("its CRDs are being applied"));
        if self
            .run
            .hooks
            .iter()
            .any(|it| it.event == before && !it.has_started)
        {
            desired
                .record
                .children
                .extend(crds.iter().map(|it| it.reference().clone()));
            for crd in &crds {
                if let ChildState::Stuck(why) = desired.want(context, crd)? {
                    return self.repair_serving(why);
                }
            }
        }
        if desired.has_work() {
            return Ok(desired);
        }
        match hooks.run(&mut desired, self.run, before)? {
            Some(why) if why.state == State::Failed && !desired.has_work() => {
                return self.repair_serving(why);
            }
            Some(why) => {
                desired.readiness = why;
                return Ok(desired);
            }
            None => self.memory.serving = None,
        }

        let is_served = objects.iter().all(|it| it.unserved.is_none());
        let health = awaited(context, objects.iter())?;
        let children = [crds, maker.objects(objects)?].concat();
        let mut desired = Desired::in_stages(
            context,
            vec![
                store,
                Stage {
                    name: "objects",
                    children,
                    completion: Completion::AppliedInOrder,
                    awaited: health,
                },
            ],
        )?;
        self.memory.jobs = maker.jobs;
        let is_applied = is_served
            && !desired.has_work()
            && desired.blockers().iter().all(|it| it.child.is_none());
        if let Some(first) = desired.blockers().first() {
            desired.readiness = first.readiness.clone();
        }
        let hook_objects: Vec<_> = hooks.all.iter().map(|it| &it.1.reference).collect();
        self.prune(&mut desired, &hook_objects)?;
        if !is_applied {
            return Ok(desired);
        }
        // As Helm does by default. Workloads may need such a hook in order to become ready.
        let mut awaited = hooks.run(&mut desired, self.run, after)?;
        if awaited.is_none() {
            awaited = self.complete(&mut desired, &release)?;
        }
        if awaited.is_none() && desired.readiness.state == State::Ready {
            self.remove_leftovers(&mut desired)?;
            awaited = if target.runs_tests {
                hooks.run(&mut desired, self.run, "test")?
            } else {
                None
            };
        }
        desired.readiness = awaited.unwrap_or(desired.readiness.clone());
        Ok(desired)
    }

    /// The current revision cannot start, for the reason `why`.
    fn repair_serving(&mut self, why: Readiness) -> Result<Desired, Halt> {
        let (context, target) = (self.context, self.target);
        let serving = self
            .memory
            .serving
            .and_then(|(number, extras)| Some((self.memory.revision(number)?, extras)));
        let Some(Ok(Loaded { parts, store, .. })) = serving
            .map(|(revision, extras)| load(context, target, revision, extras))
            .transpose()?
        else {
            return Ok(Desired::unchanged(context, why));
        };
        let mut maker = Maker {
            context,
            target,
            rules: &parts.rules,
            before: &self.memory.jobs,
            jobs: Jobs::new(),
        };
        let objects = Stage {
            completion: Completion::AppliedInOrder,
            ..Stage::new("objects", maker.objects(parts.objects)?)
        };
        // This holds back the pruning, and with it the release of the current revision's CRDs.
        let mut desired =
            Desired::in_stages(context, vec![store, objects.awaiting(Some(why.clone()))])?;
        desired.readiness = why;
        Ok(desired)
    }

    fn prune(&self, desired: &mut Desired, hook_objects: &[&ObjectRef]) -> Result<(), Halt> {
        let (context, mut fates) = (self.context, Vec::new());
        let staged = self
            .memory
            .staged
            .iter()
            .flat_map(|it| it.extras.names(context))
            .collect::<Vec<_>>();
        for child in desired.unwanted() {
            let facts = Facts::of(context.child(child)?);
            // As under Helm, what a hook has made stays. Only an earlier revision's Jobs and pods are of no use.
            let is_hooks = facts.hook.is_some()
                && (!hooks::runs(&child.kind) || hook_objects.contains(&child));
            let fate = match child {
                _ if is_hooks || self.target.is_secret(child) || staged.contains(child) => {
                    Prune::Later
                }
                _ if facts.is_kept => Prune::Release,
                _ => Prune::DELETE,
            };
            fates.push((child.clone(), fate));
        }
        desired.prune(context, |child| {
            fates
                .iter()
                .find(|it| it.0 == *child)
                .map_or(Prune::Later, |it| it.1)
        });
        Ok(())
    }

    fn complete(
        &mut self,
        desired: &mut Desired,
        release: &Release,
    ) -> Result<Option<Readiness>, Halt> {
        let Revision { number, chart, .. } = self.run.revision.clone();
        let description = format!("{:?} complete", self.run.operation);
        let awaited = history::mark_deployed(
            self.context,
            desired,
            self.target,
            self.memory,
            (number, release),
            &description,
        )?;
        if awaited.is_none() && !std::mem::replace(&mut self.run.revision.was_deployed, true) {
            desired.events.push(Event::normal(
                Reason::Deployed,
                format!(
                    "{description}: revision {number}, with {} {}",
                    chart.name, chart.version
                ),
            ));
        }
        Ok(awaited)
    }

    /// Prunes what another tool's revision had, which was never this instance's.
    fn remove_leftovers(&mut self, desired: &mut Desired) -> Result<(), Halt> {
        let (context, mut left) = (self.context, Vec::new());
        let may_go = |it: &&ObjectRef| {
            context.may_touch(it) && Role::of(&it.kind) != Role::Definition && !is_volume(&it.kind)
        };
        for object in self.run.leftovers.iter().filter(may_go) {
            let live =
                marked(context, self.target, false, object)?.filter(|it| it.controller().is_none());
            if live
                .and_then(|it| it.decode().ok())
                .is_some_and(|it| !Facts::in_object(&it).is_kept)
                && context
                    .existing(object)?
                    .is_some_and(|it| it.is_held_by_nobody() && !it.terminating)
            {
                desired.want_gone(context, object, Propagation::Background)?;
                left.push(object.clone());
            }
        }
        self.run.leftovers = left;
        Ok(())
    }
}
