//! Stores what the spec stands for, before anything of it is applied.
//!
//! The record names a revision as staged, then its Secrets are written, and only once they are seen
//! does it become the current one. Whatever is killed in between, nothing has come of the render.

use fleetward_driver::{
    Child, ChildState, Context, Desired, GroupKind, Halt, Link, Ownership, Policy, Readiness,
    Reason, Removal, State, release::size,
};
use fleetward_manifests::{children::Jobs, inputs::Obstacle, store::Stored};
use serde_json::json;

use crate::{
    history::{self, Foreign, RETRY},
    hooks,
    memory::{Extras, Memory, Operation, Progress, Revision, Run},
    objects::{Maker, Parts},
    release::{FAILED, Release},
    revise::{Draft, Reviser},
    spec::Target,
    wanted::Wanted,
};

const MAX_SECRET_BYTES: usize = 1 << 20;
/// They are in the record, and in the status.
const MAX_NOTES_CHARS: usize = 1500;

/// The writes that store the spec's revision. `None` once `memory` has that as its current one.
pub fn follow_spec(
    context: &Context<'_>,
    target: &Target,
    memory: &mut Memory,
) -> Result<Option<Desired>, Obstacle> {
    promote(context, target, memory)?;
    let wanted = Wanted::of(context, memory)?;
    let foreign = Foreign::find(context, target, memory)?;
    let retry = context.instance.annotation(RETRY).map(String::from);
    let is_retried = retry.is_some() && retry != memory.retry;
    let earlier = match &memory.current {
        Some(run) => Stored::<Extras>::read_shared(context, run.extras)?,
        None => None,
    };
    let extras = |crds: Option<_>| Extras {
        crds: crds
            .or_else(|| Some(earlier?.contents.crds.clone()))
            .unwrap_or_default(),
        patches: wanted.spec.patches.clone(),
        rules: wanted.spec.rules.clone(),
    };

    if let Some(run) = memory.current.clone().filter(|it| wanted.is(&it.revision)) {
        match history::read(context, target, &run.revision)?
            .ok()
            .filter(|_| foreign.is_none())
        {
            Some(release) => return amend(context, target, memory, &release, extras(None), retry),
            None if !is_retried => return Ok(None),
            None => {}
        }
    }
    history::conceal_live(context, target, memory)?;
    if foreign.is_none() {
        history::forget_if_uninstalled(context, target, memory)?;
    }
    let reviser = Reviser {
        context,
        target,
        memory,
        wanted: &wanted,
        foreign: foreign.as_ref(),
    };
    let (
        number,
        Draft {
            mut release,
            operation,
            crds,
            rendered_as,
            leftovers,
            is_under_way,
        },
    ) = (reviser.number(), reviser.draft()?);
    release.0["version"] = number.into();
    release.0["info"]["last_deployed"] = json!(context.now);
    release.set_status(FAILED, Some("Fleetward has not applied it in full"));
    let (extras, secret) = (Stored::new(extras(crds)), release.secret()?);
    if size(secret.manifest()) > MAX_SECRET_BYTES {
        let why = format!(
            "the release takes {} KiB compressed, and Helm's Secret holds 1,024",
            size(secret.manifest()) >> 10
        );
        return Err(Obstacle::Held(Readiness::new(
            State::Failed,
            Reason::RenderFailed,
            why,
        )));
    }
    let parts = check(context, target, &release, extras.contents.clone())?;
    let notes = context.hide(release.0["info"]["notes"].as_str().unwrap_or_default());
    memory.staged = Some(Run {
        revision: Revision {
            number,
            digest: release.digest(),
            chart: wanted.chart.clone(),
            source: wanted.source.clone(),
            values: wanted.values_digest.clone(),
            has_secret_values: wanted.spec.values_from.iter().any(|it| it.secret.is_some()),
            rendered_as,
            was_deployed: false,
        },
        operation,
        extras: extras.receipt,
        hooks: plan_hooks(&parts, operation, memory.current.as_ref(), is_under_way),
        attempt: 0,
        leftovers,
        notes: notes.trim().chars().take(MAX_NOTES_CHARS).collect(),
    });
    if let Some(foreign) = foreign {
        memory.deployed = foreign
            .deployed
            .or(memory.deployed)
            .filter(|_| !foreign.is_uninstalled());
        memory.stored.extend(foreign.numbers);
        memory.stored.sort_unstable();
        memory.stored.dedup();
        memory.was_adopted = true;
    }
    memory.was_adopted |= operation != Operation::Install && memory.current.is_none();
    let first = [namespace(context, target)?, extras.secrets(context)].concat();
    store(context, &first, Some(&secret)).map(Some)
}

/// An install that takes the place of an unfinished one does not repeat the hooks before its objects.
fn plan_hooks(
    parts: &Parts,
    operation: Operation,
    earlier: Option<&Run>,
    is_under_way: bool,
) -> Vec<Progress> {
    let [before, after] = operation.events();
    let mut plan = hooks::plan(
        &parts.hooks,
        &[before, after, "test", "pre-delete", "post-delete"],
    );
    let has_run = |planned: &Progress| {
        let mut earlier = earlier.iter().flat_map(|it| &it.hooks);
        is_under_way
            || earlier
                .any(|it| it.event == before && it.names == planned.names && it.has_succeeded())
    };
    for planned in plan
        .iter_mut()
        .filter(|it| operation == Operation::Install && it.event == before && has_run(it))
    {
        (planned.done, planned.is_tidied) = (planned.names.len(), true);
    }
    plan
}

/// Makes the staged revision the current one, if it is stored whole.
fn promote(context: &Context<'_>, target: &Target, memory: &mut Memory) -> Result<(), Halt> {
    let Some(staged) = memory.staged.clone() else {
        return Ok(());
    };
    if context
        .existing(&target.secret(staged.revision.number))?
        .is_none()
        || history::read(context, target, &staged.revision)?.is_err()
    {
        return Ok(());
    }
    if let Some(earlier) = memory
        .current
        .take()
        .filter(|it| it.revision.was_deployed || memory.serving.is_none() && has_applied(it))
    {
        memory.serving = Some((earlier.revision.number, earlier.extras));
    }
    // Helm counts from 1 again after an uninstall.
    memory
        .history
        .retain(|it| it.number < staged.revision.number);
    memory.stored.retain(|it| *it < staged.revision.number);
    memory.stored.push(staged.revision.number);
    memory.history.push(staged.revision.clone());
    (memory.current, memory.staged, memory.retry) = (
        Some(staged),
        None,
        context.instance.annotation(RETRY).map(Into::into),
    );
    Ok(())
}

/// Whether the hooks before its objects have run.
fn has_applied(run: &Run) -> bool {
    let [before, _] = run.operation.events();
    run.hooks
        .iter()
        .all(|it| it.event != before || it.has_succeeded())
}

/// Takes in a retry, and the changes to the spec that need no render.
fn amend(
    context: &Context<'_>,
    target: &Target,
    memory: &mut Memory,
    release: &Release,
    extras: Extras,
    retry: Option<String>,
) -> Result<Option<Desired>, Obstacle> {
    let run = memory.current.as_mut().expect("it has been read");
    let key = format!(
        "extras {:?} {} {}",
        run.extras,
        extras.crds.len(),
        context.instance.generation()
    );
    let extras = context.memoize(key, || Stored::new(extras));
    memory.staged = None;
    if retry.is_some() && retry != memory.retry {
        run.retry();
    }
    memory.retry = retry;
    if run.extras != extras.receipt {
        check(context, target, release, extras.contents.clone())?;
    }
    if !extras.exists(context)? {
        return store(context, &extras.secrets(context), None).map(Some);
    }
    run.extras = extras.receipt;
    Ok(None)
}

/// Finds what would keep `release` from being applied, while the earlier revision is still in force.
fn check(
    context: &Context<'_>,
    target: &Target,
    release: &Release,
    extras: Extras,
) -> Result<Parts, Obstacle> {
    let mut parts = Parts::of(context, target, release, extras)?;
    let in_use = |hook: &crate::release::Hook| target.runs_tests || hook.events != ["test"];
    let hooks = parts
        .hooks
        .iter()
        .filter(|(hook, _)| in_use(hook))
        .map(|it| &it.1);
    for entry in parts.crds.iter().chain(&parts.objects).chain(hooks) {
        match &entry.unserved {
            Some(unserved) if unserved.state == State::Failed => {
                return Err(Obstacle::Held(unserved.clone()));
            }
            _ => context.admit([&entry.reference])?,
        }
        context.admit_manifest(&entry.reference, &entry.manifest)?;
    }
    let mut maker = Maker {
        context,
        target,
        rules: &parts.rules,
        before: &Jobs::new(),
        jobs: Jobs::new(),
    };
    for child in maker.objects(std::mem::take(&mut parts.objects))? {
        if let ChildState::Stuck(why) = context.state_of(&child)?
            && why.reason == Reason::Conflict
        {
            return Err(Obstacle::Held(why));
        }
    }
    Ok(parts)
}

/// The release's namespace, if it is missing.
fn namespace(context: &Context<'_>, target: &Target) -> Result<Vec<Child>, Obstacle> {
    let reference = GroupKind::new("", "Namespace").object(None, &target.namespace);
    let is_there = context.instance.namespace() == Some(&target.namespace)
        || context.input(reference.clone())?.is_some();
    if is_there {
        return Ok(Vec::new());
    }
    if !context.may_touch(&reference) {
        return Err(Obstacle::awaiting(
            "spec.targetNamespace",
            &format!("waiting for {reference} to exist, since the tenant is not clusterScoped"),
        ));
    }
    let child = Child::new(
        json!({ "apiVersion": "v1", "kind": "Namespace", "metadata": { "name": target.namespace } }),
    )?;
    Ok(vec![child.with_policy(Policy {
        ownership: Ownership::Share,
        removal: Removal::Release,
        link: Link::None,
        ..Policy::default()
    })])
}

/// `first` should exist, and then `last`.
fn store(
    context: &Context<'_>,
    first: &[Child],
    last: Option<&Child>,
) -> Result<Desired, Obstacle> {
    let mut desired =
        Desired::unchanged(context, Readiness::waiting("its revision is being stored"));
    desired
        .record
        .children
        .extend(first.iter().chain(last).map(|it| it.reference().clone()));
    for children in [Vec::from_iter(first), Vec::from_iter(last)] {
        for child in children {
            if let ChildState::Stuck(why) = desired.want(context, child)? {
                return Err(Obstacle::Held(why));
            }
        }
        if desired.has_work() {
            break;
        }
    }
    Ok(desired)
}
