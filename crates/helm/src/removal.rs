//! What becomes of a deleted ChartRelease's release.

use std::collections::BTreeMap;

use fleetward_driver::{
    Context, Desired, Halt, ObjectRef, Prune, Readiness, Reason, State, release::SECRET,
};
use fleetward_manifests::{kinds::CONFIG_MAPS, removal::remove, spec::OnDelete, store};

use crate::{
    deploy::{changed_by_hand, load},
    history::{self, RETRY},
    hooks::Hooks,
    memory::{Memory, Progress, Run},
    objects::Facts,
    spec::Target,
};

/// Its hooks run before and after its objects go, and its history goes last.
pub fn finalize(
    context: &Context<'_>,
    target: &Target,
    memory: &mut Memory,
) -> Result<Desired, Halt> {
    // What someone has taken over with Helm, or what has never been this instance's, is not its to delete.
    let is_others = memory.current.is_none() || changed_by_hand(context, target, memory)?.is_some();
    if target.on_delete == OnDelete::Keep
        || context.has_orphaned(store::is_part)?
        || (is_others && (memory.current.is_some() || memory.was_adopted))
    {
        return remove(context, true, |_| false, |_| Prune::Release);
    }
    let mut live = BTreeMap::new();
    for child in context
        .record
        .children
        .iter()
        .filter(|it| context.failure(it).is_none())
    {
        live.extend(
            context
                .child(child)?
                .filter(|it| !it.terminating)
                .map(|it| (child, Facts::of(Some(it)))),
        );
    }
    let is_hooks = |child: &ObjectRef| live.get(child).is_some_and(|it| it.hook.is_some());
    let is_late = |child: &ObjectRef| is_hooks(child) || target.is_secret(child);
    let fate = |child: &ObjectRef| {
        // It may hold the password to a volume, which stays.
        let is_data = is_hooks(child) && [SECRET, CONFIG_MAPS.kind].contains(&child.kind);
        if is_data || live.get(child).is_some_and(|it| it.is_kept) {
            Prune::Release
        } else {
            Prune::DELETE
        }
    };

    if let Some(desired) = run_hooks(context, target, memory, "pre-delete")? {
        return Ok(desired);
    }
    let is_awaited = |it: &ObjectRef| {
        !is_late(it)
            && !store::is_part(it)
            && context
                .child(it)
                .is_ok_and(|it| it.is_some_and(|it| !it.is_kept()))
    };
    if live.keys().any(|it| is_awaited(it)) {
        return remove(context, false, is_late, |it| {
            if is_late(it) { Prune::Later } else { fate(it) }
        });
    }
    if let Some(desired) = run_hooks(context, target, memory, "post-delete")? {
        return Ok(desired);
    }
    let mut desired = deleting(context);
    history::trim(context, &mut desired, target, memory, true)?;
    if desired.has_work() {
        Ok(desired)
    } else {
        remove(context, false, is_late, fate)
    }
}

fn deleting(context: &Context<'_>) -> Desired {
    Desired::unchanged(
        context,
        Readiness::new(
            State::Progressing,
            Reason::Deleting,
            "the release is being uninstalled",
        ),
    )
}

/// `None` once they have run. With its Secret gone, as when its namespace is deleted, a release has none.
fn run_hooks(
    context: &Context<'_>,
    target: &Target,
    memory: &mut Memory,
    event: &str,
) -> Result<Option<Desired>, Halt> {
    let is_due = |it: &Progress| it.event == event && !it.has_succeeded();
    // Without its objects, such a hook could not run, and would hold the deletion up.
    let is_installed = |run: &Run| {
        memory.deployed.is_some()
            || run
                .hooks
                .iter()
                .any(|it| it.event == "post-install" && it.has_started)
    };
    let Some(run) = memory
        .current
        .as_mut()
        .filter(|it| is_installed(it) && it.hooks.iter().any(is_due))
    else {
        return Ok(None);
    };
    let retry = context.instance.annotation(RETRY).map(String::from);
    if retry != std::mem::replace(&mut memory.retry, retry.clone()) && retry.is_some() {
        run.retry();
    }
    let Ok(loaded) = load(context, target, &run.revision, run.extras)? else {
        return Ok(None);
    };
    let (mut desired, hooks) = (
        deleting(context),
        Hooks {
            context,
            target,
            all: &loaded.parts.hooks,
            was_adopted: memory.was_adopted,
        },
    );
    Ok(hooks.run(&mut desired, run, event)?.map(|mut why| {
        if why.state == State::Failed {
            why.message
                .push_str("; or to leave the release to Helm, set spec.onDelete to Keep");
        }
        desired.readiness = why;
        desired
    }))
}
