//! Puts the agent into the Deployments that ask for it, and takes it out again.
//!
//! The operator does this in a webhook. Here each Jaeger looks at the metadata of the cluster's
//! Deployments, reads those that are its business, and patches them.

mod backoff;
mod choice;
mod injection;
mod mark;
mod request;

use std::collections::{BTreeMap, BTreeSet};

use fleetward_driver::{
    Completion, Context, Desired, Halt, MetadataMatch, MetadataQuery, Object, ObjectRef, Readiness,
    Reason, Stage, State,
};
use serde_json::Value;

use self::{
    backoff::{Backoff, Timing},
    choice::{Duty, Jaegers, Objection},
    injection::Injection,
    mark::{FullName, MARK, Mark, ORIGIN},
    request::Request,
};
use crate::{
    kinds, names,
    render::{
        Blueprint,
        agent::{INJECT_ANNOTATION, INJECTED_LABEL},
        openshift::trust::Bundle,
    },
};

/// How many Deployments a warning names.
const NAMED: usize = 3;

/// The Deployments that concern one Jaeger.
#[derive(Default)]
pub struct Sidecars<'a>(Vec<Target<'a>>);

struct Target<'a> {
    deployment: &'a ObjectRef,
    found: &'a MetadataMatch,
    duty: Duty<'a>,
}

impl<'a> Sidecars<'a> {
    pub fn find(context: &Context<'a>) -> Result<Self, Halt> {
        let namespaces = context.metadata_query(
            MetadataQuery::of(kinds::NAMESPACE.kind)
                .keeping(&[INJECT_ANNOTATION])
                .only_keyed_or_in(BTreeSet::new()),
        )?;
        let by_namespace: BTreeMap<&str, &str> = namespaces
            .iter()
            .filter_map(|(it, seen)| Some((&*it.name, seen.annotation(INJECT_ANNOTATION)?)))
            .collect();
        // Jaeger's own Deployments get their sidecar when they are rendered.
        let deployments = context.metadata_query(
            MetadataQuery::of(kinds::DEPLOYMENT.kind)
                .not_labelled("app", "jaeger")
                .not_labelled("app.kubernetes.io/managed-by", "jaeger-operator")
                .keeping(&[INJECT_ANNOTATION, INJECTED_LABEL, MARK, ORIGIN])
                .only_keyed_or_in(by_namespace.keys().map(|&name| name.into()).collect()),
        )?;
        let name = FullName::of(context.instance);
        let mut requests = Vec::new();
        for (deployment, found) in deployments {
            let namespace = deployment.namespace.as_deref().unwrap_or_default();
            let request = Request {
                namespace,
                of_deployment: found.annotation(INJECT_ANNOTATION),
                of_namespace: by_namespace.get(namespace).copied(),
                label: found.label(INJECTED_LABEL),
                injector: found.annotation(MARK).and_then(Mark::injector),
                origin: found.annotation(ORIGIN).and_then(FullName::in_origin),
            };
            let is_child = context.record.children.contains(deployment);
            if !found.terminating && !is_child && request.may_concern(name) {
                requests.push((deployment, found, request));
            }
        }
        // Most instances stop here, and so do not wake whenever another Jaeger comes or goes.
        if requests.is_empty() {
            return Ok(Self::default());
        }
        let jaegers = Jaegers::new(context.metadata_query(MetadataQuery::of(kinds::JAEGER.kind))?);
        let target = |(deployment, found, request)| {
            let duty = jaegers.duty_of(context.instance.uid(), &request)?;
            Some(Target {
                deployment,
                found,
                duty,
            })
        };
        Ok(Self(requests.into_iter().filter_map(target).collect()))
    }

    /// Reads all the Deployments at once. One that the tenant's account may not read then has a
    /// failure, and costs the others nothing.
    fn load(&self, context: &Context<'_>) -> Result<(), Halt> {
        let readable = self.0.iter().filter(|target| {
            !matches!(target.duty, Duty::Refuse(_)) && context.failure(target.deployment).is_none()
        });
        context.load_inputs(readable.map(|target| target.deployment.clone()))
    }

    /// The copies of OpenShift's CA bundles that sidecars in other namespaces mount.
    pub fn stage(&self, blueprint: &Blueprint<'_>) -> Result<Stage, Halt> {
        let mut has_operators_copies = BTreeMap::new();
        for target in &self.0 {
            if target.namespace() != blueprint.namespace && !matches!(target.duty, Duty::Refuse(_))
            {
                let is_inherited = target.found.label(INJECTED_LABEL).is_some()
                    && target.found.annotation(MARK).is_none();
                *has_operators_copies.entry(target.namespace()).or_default() |= is_inherited;
            }
        }
        let mut copies = Vec::new();
        for (namespace, adopt) in has_operators_copies {
            for bundle in Bundle::ALL {
                let copy = bundle.config_map(blueprint, namespace)?;
                copies.extend(copy.map(|it| if adopt { it.adopting() } else { it }));
            }
        }
        Ok(Stage {
            completion: Completion::BestEffort(Reason::SidecarRefused),
            ..Stage::new("sidecars", copies)
        })
    }

    /// Adds the patches that are due to `desired`, and warns of Deployments that cannot have theirs.
    pub fn amend(&self, blueprint: &Blueprint<'_>, desired: &mut Desired) -> Result<(), Halt> {
        let context = blueprint.context;
        let mut backoff = Backoff::of(context.record, context.now);
        let (mut refused, mut contested) = (Vec::new(), Vec::new());
        self.load(context)?;
        let injects = self.0.iter().any(|target| target.duty == Duty::Inject);
        let sidecar = injects.then(|| injection::sidecar(blueprint)).transpose()?;
        for target in &self.0 {
            let deployment = target.deployment;
            if let Duty::Refuse(objection) = target.duty {
                refused.push(target.explain(objection, FullName::of(context.instance)));
                continue;
            }
            desired.needs_finalizing();
            if let Some(failure) = context.failure(deployment) {
                refused.push(failure.message.clone());
                continue;
            }
            let Some(live) = target.read(context)? else {
                continue;
            };
            let change = match (target.duty, &sidecar) {
                (Duty::Inject, Some(sidecar)) if target.can_mount_bundles(blueprint)? => {
                    Injection::of(blueprint, sidecar, deployment, &live)?
                }
                (Duty::Remove, _) => Some(Injection::removed(context.instance.name(), &live)),
                _ => None,
            };
            let Some(Injection { wanted, digest }) = change else {
                continue;
            };
            let Some(patch) = context.amendment(deployment, &live, &wanted) else {
                continue;
            };
            match backoff.schedule(deployment, &live, &digest) {
                Timing::Now => desired.want_amended(patch),
                Timing::Queued(time) => desired.wake_at(time),
                Timing::Contested(time) => {
                    desired.wake_at(time);
                    contested.push(format!(
                        "something keeps undoing the change to {deployment}; the next try is at {time}"
                    ));
                }
            }
        }
        backoff.store(&mut desired.record);
        warn(&mut desired.readiness, Reason::SidecarRefused, &refused);
        warn(&mut desired.readiness, Reason::SidecarContested, &contested);
        Ok(())
    }
}

/// Decides for a Jaeger that is being deleted: its sidecars go, and then what they mounted.
pub fn finalize(context: &Context<'_>) -> Result<Desired, Halt> {
    let message = "removing its sidecars";
    let removing = Readiness::new(State::Progressing, Reason::Deleting, message);
    let mut desired = Desired::unchanged(context, removing);
    let mut refused = Vec::new();
    if !context.leaves_orphans()? {
        let label = names::label_value(context.instance.name());
        let sidecars = Sidecars::find(context)?;
        sidecars.load(context)?;
        for target in sidecars.0 {
            if matches!(target.duty, Duty::Refuse(_)) {
                continue;
            }
            if let Some(failure) = context.failure(target.deployment) {
                refused.push(failure.message.clone());
                continue;
            }
            // The metadata query may not show the latest injection yet, and there is no later chance.
            let live = context.input(target.deployment.clone())?;
            let live = live.filter(|live| {
                let mark = live.annotation(MARK);
                live.label(INJECTED_LABEL) == Some(&label)
                    && (mark == target.found.annotation(MARK)
                        || mark.and_then(Mark::injector) == Some(context.instance.uid()))
            });
            if let Some(Ok(live)) = live.map(Object::decode::<Value>) {
                let mut wanted = Injection::removed(context.instance.name(), &live).wanted;
                if target.duty != Duty::Remove {
                    // The request stands, and must not fall to whichever Jaeger is left.
                    wanted["metadata"]["annotations"][ORIGIN] =
                        FullName::of(context.instance).to_origin().into();
                }
                if let Some(patch) = context.amendment(target.deployment, &live, &wanted) {
                    desired.want_amended(patch);
                }
            }
        }
    }
    if !desired.has_work() && refused.is_empty() {
        return Desired::after_deletion(context);
    }
    warn(&mut desired.readiness, Reason::SidecarRefused, &refused);
    Ok(desired)
}

impl Target<'_> {
    fn namespace(&self) -> &str {
        self.deployment.namespace.as_deref().unwrap_or_default()
    }

    /// Why the Deployment does not get the sidecar of `jaeger`, and how it would.
    fn explain(&self, objection: Objection<'_>, jaeger: FullName<'_>) -> String {
        let deployment = self.deployment;
        let remedy = format!("set its annotation {INJECT_ANNOTATION} to");
        match objection {
            Objection::Taken(label) => {
                let origin = self.found.annotation(ORIGIN).and_then(FullName::in_origin);
                let holder = origin.map_or(label.into(), |origin| origin.to_string());
                format!(
                    "{deployment} has the sidecar of Jaeger {holder}; for this one's, {remedy} \
                     false, and then to {jaeger}"
                )
            }
            Objection::Ambiguous => format!(
                "the request of {deployment} for a sidecar is ambiguous, as several Jaegers fit it; \
                 for this one's, {remedy} {jaeger}"
            ),
            Objection::Predecessor(origin) => format!(
                "{deployment} had the sidecar of Jaeger {origin}; for this one's, {remedy} {jaeger}"
            ),
        }
    }

    /// The whole Deployment, if it still says what the metadata query saw. If not, the metadata query will soon.
    fn read(&self, context: &Context<'_>) -> Result<Option<Value>, Halt> {
        let live = context.input(self.deployment.clone())?.filter(|live| {
            live.uid() == self.found.uid
                && [INJECT_ANNOTATION, ORIGIN]
                    .iter()
                    .all(|key| live.annotation(key) == self.found.annotation(key))
                && live.label(INJECTED_LABEL) == self.found.label(INJECTED_LABEL)
        });
        Ok(live.and_then(|live| live.decode().ok()))
    }

    /// A pod whose ConfigMap is missing cannot start, and the application would go down with it.
    fn can_mount_bundles(&self, blueprint: &Blueprint<'_>) -> Result<bool, Halt> {
        for bundle in Bundle::ALL {
            if let Some(copy) = bundle.config_map(blueprint, self.namespace())?
                && (blueprint.context.failure(copy.reference()).is_some()
                    || blueprint.context.child(copy.reference())?.is_none())
            {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn warn(readiness: &mut Readiness, reason: Reason, problems: &[String]) {
    let (named, more) = problems.split_at(problems.len().min(NAMED));
    match (named.join("; "), more.len()) {
        (message, _) if message.is_empty() => {}
        (message, 0) => readiness.warn(reason, message),
        (message, more) => readiness.warn(reason, format!("{message}; and {more} more")),
    }
}
