//! Runs the hooks of one event, one after another.
//!
//! Each run of a hook is named on its object, and its end is in the record before anything deletes
//! that. So after any handover, an object that is missing has not run.

use fleetward_driver::{
    Child, ChildState, Context, Desired, GroupKind, Halt, Health, Link, ObjectRef, Observed,
    Ownership, Policy, Propagation, Readiness, Reason, Removal, State, Validation, is_volume,
    listing::Entry,
};
use fleetward_manifests::kinds::Role;
use serde_json::Value;

use crate::{
    history::RETRY,
    memory::{Progress, Run},
    objects::{Facts, HOOK, marked},
    release::Hook,
    spec::Target,
};

const TIME_TO_LIVE: &str = "ttlSecondsAfterFinished";

/// The hooks of one revision.
pub struct Hooks<'a> {
    pub context: &'a Context<'a>,
    pub target: &'a Target,
    pub all: &'a [(Hook, Entry)],
    pub was_adopted: bool,
}

/// Whether objects of `kind` run, and end.
pub fn runs(kind: &GroupKind) -> bool {
    matches!((&*kind.group, &*kind.kind), ("batch", "Job") | ("", "Pod"))
}

/// As Helm judges a hook's `object`.
pub fn health(kind: &GroupKind, object: &Value) -> Health {
    match (&*kind.kind, object["status"]["phase"].as_str()) {
        _ if !runs(kind) => Health::Healthy,
        ("Job", _) => Health::of(kind, object),
        (_, Some("Succeeded")) => Health::Healthy,
        (_, Some("Failed")) => Health::Failed("it failed".into()),
        _ => Health::Waiting("it has not finished".into()),
    }
}

/// A new [`Progress`] for each of `events` that has hooks.
pub fn plan(hooks: &[(Hook, Entry)], events: &[&str]) -> Vec<Progress> {
    let progress = |event: &&str| {
        let names = hooks
            .iter()
            .filter(|(hook, _)| hook.events.iter().any(|it| it == event));
        let names: Vec<_> = names
            .map(|(_, it)| format!("{}/{}", it.reference.kind.kind, it.reference.name))
            .collect();
        (!names.is_empty()).then(|| Progress {
            event: (*event).into(),
            names,
            ..Progress::default()
        })
    };
    events.iter().filter_map(progress).collect()
}

fn is_never_deleted(object: &ObjectRef) -> bool {
    Role::of(&object.kind) == Role::Definition || is_volume(&object.kind)
}

impl Hooks<'_> {
    /// Takes the hooks of `event` as far as they can go now. Returns what is awaited, or has failed.
    pub fn run(
        &self,
        desired: &mut Desired,
        run: &mut Run,
        event: &str,
    ) -> Result<Option<Readiness>, Halt> {
        let Some(progress) = run.hooks.iter_mut().find(|it| it.event == event) else {
            return Ok(None);
        };
        let hooks: Vec<_> = self
            .all
            .iter()
            .filter(|(hook, _)| hook.events.iter().any(|it| it == event))
            .collect();
        let Target {
            name, namespace, ..
        } = self.target;
        let id = format!(
            "{namespace}/{name}/{}/{event}/{}",
            run.revision.number, run.attempt
        );
        progress.has_started = true;
        while let Some((hook, entry)) = hooks
            .get(progress.done)
            .filter(|_| progress.failure.is_none())
        {
            match self.step(desired, hook, entry, &format!("{id}/{}", progress.done))? {
                Ok(Health::Healthy) => progress.done += 1,
                Ok(Health::Failed(why)) => {
                    progress.failure = Some(format!("the {event} hook {}: {why}", entry.reference));
                }
                Ok(Health::Waiting(why)) => {
                    let why = format!("waiting for the {event} hook {}: {why}", entry.reference);
                    return Ok(Some(Readiness::new(
                        State::Progressing,
                        Reason::RunningHook,
                        why,
                    )));
                }
                Err(stuck) => return Ok(Some(stuck)),
            }
        }
        if !progress.is_tidied {
            progress.is_tidied =
                self.context.is_dry_run() || self.tidy(desired, &hooks, progress)?;
        }
        Ok(match &progress.failure {
            Some(why) => Some(Readiness::new(
                State::Failed,
                Reason::HookFailed,
                format!("{why}; to run it again, set the annotation {RETRY} to a new value"),
            )),
            None => (!progress.is_tidied)
                .then(|| Readiness::waiting(format!("tidying up after the {event} hooks"))),
        })
    }

    /// How the run `id` of one hook is doing, or why it cannot start.
    fn step(
        &self,
        desired: &mut Desired,
        hook: &Hook,
        entry: &Entry,
        id: &str,
    ) -> Result<Result<Health, Readiness>, Halt> {
        let (context, object) = (self.context, &entry.reference);
        if let Some(unserved) = &entry.unserved {
            return Ok(Err(unserved.clone()));
        }
        let live = context.existing(object)?;
        let is_held = live.is_some_and(|it| it.is_held_by(context.instance));
        // A diff is to show what comes after it.
        if is_held && context.is_dry_run() {
            return Ok(Ok(Health::Healthy));
        }
        if let Some(live) = live.filter(|it| {
            is_held && !it.terminating && Facts::of(Some(it)).hook.as_deref() == Some(id)
        }) {
            return Ok(Ok(live.health.clone()));
        }
        let is_its = is_held || live.map_or(Ok(false), |it| self.was_left(object, it))?;
        let is_made_anew = runs(&object.kind)
            || hook.delete_policies.is_empty()
            || has_policy(hook, "before-hook-creation");
        let state = if is_its && is_made_anew && !is_never_deleted(object) {
            // The pods of an earlier run end before the next run starts.
            let is_running = live.is_some_and(|it| matches!(it.health, Health::Waiting(_)));
            desired.want_gone(
                context,
                object,
                if is_running {
                    Propagation::Foreground
                } else {
                    Propagation::Background
                },
            )?
        } else {
            let mut child = child(entry, id)?;
            // Or it could finish and go while no worker is watching.
            if let Some(spec) = child["spec"].as_object_mut().filter(|_| runs(&object.kind)) {
                spec.remove(TIME_TO_LIVE);
            }
            desired.record.children.insert(object.clone());
            desired.want(context, &with_policy(child, is_its)?)?
        };
        Ok(match state {
            ChildState::Stuck(why) => Err(why),
            _ => Ok(Health::Waiting("it is being made".into())),
        })
    }

    /// Whether an object that no instance holds is from a hook of this release.
    fn was_left(&self, object: &ObjectRef, live: &Observed) -> Result<bool, Halt> {
        let Some(found) = self
            .context
            .input(object.clone())?
            .filter(|_| live.is_held_by_nobody())
        else {
            return Ok(false);
        };
        let Target {
            name, namespace, ..
        } = self.target;
        Ok(match found.annotation(HOOK) {
            Some(id) => id.starts_with(&format!("{namespace}/{name}/")),
            // Helm puts no mark of the release on a hook.
            None if self.was_adopted && found.annotation("helm.sh/hook").is_some() => found
                .label("app.kubernetes.io/instance")
                .is_none_or(|it| it == name),
            None => marked(self.context, self.target, false, object)?.is_some(),
        })
    }

    /// Follows the delete policies of the hooks that have ended. Returns whether that is done.
    fn tidy(
        &self,
        desired: &mut Desired,
        hooks: &[&(Hook, Entry)],
        progress: &Progress,
    ) -> Result<bool, Halt> {
        let (context, mut is_done) = (self.context, true);
        let ended = hooks
            .iter()
            .enumerate()
            .take(progress.done + usize::from(progress.failure.is_some()));
        for (index, (hook, entry)) in ended.rev() {
            let (object, has_succeeded) = (&entry.reference, index < progress.done);
            let live = context
                .existing(object)?
                .filter(|it| it.is_held_by(context.instance) && !it.terminating);
            // A later hook of the same name may have taken its place.
            let is_its = |id: &String| id.ends_with(&format!("/{index}"));
            let Some(id) = Facts::of(live)
                .hook
                .filter(|id| is_its(id) && !is_never_deleted(object))
            else {
                continue;
            };
            let state = if has_policy(
                hook,
                if has_succeeded {
                    "hook-succeeded"
                } else {
                    "hook-failed"
                },
            ) {
                desired.want_gone(context, object, Propagation::Background)?
            } else if runs(&object.kind) && !entry.manifest["spec"][TIME_TO_LIVE].is_null() {
                desired.want(context, &with_policy(child(entry, &id)?, true)?)?
            } else {
                continue;
            };
            is_done &= !matches!(state, ChildState::Due(()) | ChildState::Stuck(_));
        }
        Ok(is_done)
    }
}

fn has_policy(hook: &Hook, policy: &str) -> bool {
    hook.delete_policies.iter().any(|it| it == policy)
}

fn child(entry: &Entry, id: &str) -> Result<Value, Halt> {
    let mut manifest = entry.manifest.clone();
    Child::reference_in(&manifest).map_err(|it| it.within(&entry.place))?;
    manifest["metadata"]["annotations"][HOOK] = id.into();
    let metadata = manifest["metadata"].as_object_mut().expect("it has a name");
    metadata.retain(|field, _| !["namespace", "ownerReferences"].contains(&&**field));
    metadata.extend(
        entry
            .reference
            .namespace
            .clone()
            .map(|it| ("namespace".into(), it.into())),
    );
    Ok(manifest)
}

fn with_policy(manifest: Value, may_take: bool) -> Result<Child, Halt> {
    let child = Child::new(manifest)?;
    let policy = Policy {
        ownership: if may_take {
            Ownership::Adopt
        } else {
            Ownership::Own
        },
        removal: if is_never_deleted(child.reference()) {
            Removal::Release
        } else {
            Removal::Delete
        },
        validation: Validation::Lenient,
        link: Link::None,
        ..Policy::default()
    };
    Ok(child.with_policy(policy))
}
