//! The release's Secrets: reading ours, noticing others', and keeping them as Helm would.

use fleetward_driver::{
    ChildState, Context, Desired, Halt, Object, ObjectRef, Propagation, Query, Readiness, Reason,
    State, digest, release::SECRET,
};
use fleetward_manifests::store;

use crate::{
    memory::{Memory, Revision},
    objects::Facts,
    release::{self, DEPLOYED, Release, SUPERSEDED},
    spec::Target,
    values,
};

/// As many as Helm keeps by default.
const KEPT: usize = 10;
/// Of another tool's revisions. Older ones are left alone.
const MAX_INHERITED: usize = 100;
pub const RETRY: &str = "fleetward.io/retry";

/// The revisions that someone else has stored after ours.
pub struct Foreign {
    pub number: u32,
    /// The latest of them, unless it is damaged.
    pub release: Option<Release>,
    pub numbers: Vec<u32>,
    /// The one that Helm takes for deployed.
    pub deployed: Option<u32>,
}

/// `revision`, or why its Secret cannot be used.
pub fn read(
    context: &Context<'_>,
    target: &Target,
    revision: &Revision,
) -> Result<Result<Release, Readiness>, Halt> {
    let secret = target.secret(revision.number);
    // Its watch wakes the instance.
    context.locate([&secret])?;
    let live = context.read(&secret)?;
    let lost = |what| {
        let why = format!(
            "{secret} {what}; restore it, or to render again, set the annotation {RETRY} to a new value"
        );
        Readiness::new(State::Failed, Reason::ReleaseLost, why)
    };
    let open = |live: &Object| {
        let opening = || Release::in_secret(live).map(|it| (it.digest(), it));
        Option::clone(&context.memoize(format!("release in {}", digest(live.json())), opening))
    };
    Ok(match live.map(open) {
        None => Err(lost("is gone, as after helm uninstall")),
        Some(Some((_, release))) if release.status().starts_with("uninstall") => {
            Err(changed_by_hand("uninstalled the release"))
        }
        Some(Some((digest, release))) if digest == revision.digest => {
            if revision.has_secret_values {
                values::conceal_stored(context, &release.0["config"]);
            }
            Ok(release)
        }
        Some(_) => Err(lost("is not what was stored, and is not applied")),
    })
}

/// Hides the secrets of the revisions whose objects may be live, which a diff would show as they go.
pub fn conceal_live(context: &Context<'_>, target: &Target, memory: &Memory) -> Result<(), Halt> {
    let current = memory.current.as_ref().map(|it| it.revision.number);
    let numbers = current.into_iter().chain(memory.serving.map(|it| it.0));
    for revision in numbers.filter_map(|it| memory.revision(it)) {
        if let Ok(live) = read(context, target, revision)? {
            release::conceal(
                context,
                live.objects(context)
                    .unwrap_or_default()
                    .iter()
                    .map(|it| &it.1),
            );
        }
    }
    Ok(())
}

pub fn changed_by_hand(what: &str) -> Readiness {
    let why = format!(
        "someone has {what} with Helm, so nothing is repaired; change the chart or the values, or set the annotation {RETRY} to a new value to take it back"
    );
    Readiness::new(State::Failed, Reason::ChangedByHand, why)
}

/// The last of our revisions that Helm has neither rewritten nor deleted, or 0.
fn last_held(context: &Context<'_>, target: &Target, memory: &Memory) -> Result<u32, Halt> {
    for number in memory.history.iter().rev().map(|it| it.number) {
        if context
            .existing(&target.secret(number))?
            .is_some_and(|it| it.is_held_by(context.instance))
        {
            return Ok(number);
        }
    }
    Ok(0)
}

/// If the release is gone with its objects, its next revision is an install.
pub fn forget_if_uninstalled(
    context: &Context<'_>,
    target: &Target,
    memory: &mut Memory,
) -> Result<(), Halt> {
    if memory.current.is_none() || last_held(context, target, memory)? > 0 {
        return Ok(());
    }
    // An uninstall leaves the rest, and so does the deletion of its namespace.
    let is_removed = |it: &&ObjectRef| {
        it.namespace.as_ref() == Some(&target.namespace)
            && !store::is_part(it)
            && !target.is_secret(it)
    };
    for child in context.record.children.iter().filter(is_removed) {
        let live = context
            .child(child)?
            .filter(|it| !it.is_kept() && !it.terminating);
        if live.is_some_and(|it| Facts::of(Some(it)).hook.is_none()) {
            return Ok(());
        }
    }
    (memory.deployed, memory.serving) = (None, None);
    memory.current.iter_mut().for_each(|it| it.hooks.clear());
    Ok(())
}

impl Foreign {
    pub fn find(
        context: &Context<'_>,
        target: &Target,
        memory: &Memory,
    ) -> Result<Option<Self>, Halt> {
        let ours = last_held(context, target, memory)?;
        // Its watch wakes the instance when Helm goes on, or installs anew.
        let is_followed = context
            .input(target.secret(ours.saturating_add(1)))?
            .is_some();
        if !is_followed
            && memory
                .current
                .as_ref()
                .is_some_and(|it| it.revision.number == ours)
        {
            return Ok(None);
        }
        let secrets = context.read_labelled(
            Query::all(SECRET, Some(&target.namespace)),
            format!("owner=helm,name={}", target.name),
        )?;
        let number = |it: &Object| {
            it.label("version")?
                .parse::<u32>()
                .ok()
                .filter(|number| *number < u32::MAX && target.secret(*number).name == it.name())
        };
        let mut later: Vec<_> = secrets
            .iter()
            .filter_map(|it| Some((number(it).filter(|it| *it > ours)?, it)))
            .collect();
        later.sort_by_key(|(number, _)| *number);
        if let Some(staged) = memory.staged.as_ref().map(|it| it.revision.number)
            && context.child(&target.secret(staged))?.is_some()
        {
            later.retain(|(number, _)| *number != staged);
        }
        let Some(&(number, secret)) = later.last() else {
            return Ok(None);
        };
        // So that the instance wakes when Helm ends its operation, or uninstalls.
        context.input(target.secret(number))?;
        Ok(Some(Self {
            number,
            release: Release::in_secret(secret),
            deployed: later
                .iter()
                .rfind(|(_, it)| it.label("status") == Some(DEPLOYED))
                .map(|it| it.0),
            numbers: later[later.len().saturating_sub(MAX_INHERITED)..]
                .iter()
                .map(|it| it.0)
                .collect(),
        }))
    }

    /// Whether it says only that there once was a release.
    pub fn is_uninstalled(&self) -> bool {
        self.release
            .as_ref()
            .is_some_and(|it| it.status() == "uninstalled")
    }
}

/// Revision `number`, which is `release`, should be the deployed one. Returns what is still awaited.
pub fn mark_deployed(
    context: &Context<'_>,
    desired: &mut Desired,
    target: &Target,
    memory: &mut Memory,
    (number, release): (u32, &Release),
    description: &str,
) -> Result<Option<Readiness>, Halt> {
    let mut rewrite = |mut release: Release, status, description| {
        release.set_status(status, description);
        Ok::<_, Halt>(Some(match desired.want(context, &release.secret()?)? {
            ChildState::Stuck(why) => why,
            _ => Readiness::waiting("its revision is being stored"),
        }))
    };
    if release.status() != DEPLOYED {
        return rewrite(release.clone(), DEPLOYED, Some(description));
    }
    if let Some(earlier) = memory.deployed.filter(|it| *it != number)
        && let Some(mut superseded) = context
            .read(&target.secret(earlier))?
            .and_then(Release::in_secret)
            .filter(|it| it.status() == DEPLOYED)
    {
        // These name the Secret that is written, and anyone in its namespace can have changed them.
        (
            superseded.0["name"],
            superseded.0["namespace"],
            superseded.0["version"],
        ) = (
            target.name.as_str().into(),
            target.namespace.as_str().into(),
            earlier.into(),
        );
        return rewrite(superseded, SUPERSEDED, None);
    }
    memory.deployed = Some(number);
    Ok(None)
}

/// All but the last few revisions should be gone, or with `keeps_none` all.
pub fn trim(
    context: &Context<'_>,
    desired: &mut Desired,
    target: &Target,
    memory: &mut Memory,
    keeps_none: bool,
) -> Result<(), Halt> {
    let kept = if keeps_none { 0 } else { KEPT };
    let mut expired = memory.stored[..memory.stored.len().saturating_sub(kept)].to_vec();
    expired.retain(|it| {
        keeps_none || ![memory.deployed, memory.serving.map(|it| it.0)].contains(&Some(*it))
    });
    context.locate(
        &expired
            .iter()
            .map(|it| target.secret(*it))
            .collect::<Vec<_>>(),
    )?;
    for number in expired {
        if !matches!(
            desired.want_gone(context, &target.secret(number), Propagation::Background)?,
            ChildState::Due(())
        ) {
            memory.stored.retain(|it| *it != number);
            memory.history.retain(|it| it.number != number);
        }
    }
    Ok(())
}
