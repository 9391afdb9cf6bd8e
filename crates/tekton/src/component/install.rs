//! Takes a component from its spec to sets that have rolled out.

use std::sync::Arc;

use fleetward_driver::{
    Child, Completion, Context, Desired, Halt, Instance, Invalid, Readiness, Reason, Stage, State,
    conditions, control::VERSIONS, digest, sum_up, to_json,
};
use fleetward_manifests::{inputs::Obstacle, store::Stored};
use serde_json::Value;

use super::{
    inherited::Inherited,
    layout::{self, Layout},
    memory::Memory,
    release::{self, REGISTRY, Release},
    secrets::Planner,
};
use crate::{
    kinds::{Component, Parent},
    parent::{
        self, namespace, removal,
        sets::{self, Existing},
    },
    render::render,
    spec::{Spec, Version, Versions},
};

const PREPARATION: &str = "PreReconciler";
pub const DEPENDENCIES: &str = "DependenciesInstalled";
const SETS_APPLIED: &str = "InstallerSetAvailable";
const SETS_READY: &str = "InstallerSetReady";
/// The operator's conditions, after which the stages are named.
pub const STEPS: [&str; 5] = [
    PREPARATION,
    DEPENDENCIES,
    SETS_APPLIED,
    SETS_READY,
    "PostReconciler",
];

/// What follows from a spec and a release.
struct Plan {
    layout: Layout,
    digest: String,
    warnings: Vec<String>,
}

struct Installer<'a> {
    context: &'a Context<'a>,
    component: Component,
    spec: Spec,
    sets: &'a Existing<'a>,
    /// The `TektonPipeline`, if this is another component and there is one.
    pipeline: Option<Value>,
}

pub fn install<'a>(
    context: &'a Context<'a>,
    component: Component,
    sets: &'a Existing<'a>,
    memory: &mut Memory,
) -> Result<Desired, Obstacle> {
    let spec = Spec::of(Parent::Component(component), context.instance)?;
    let chosen = Versions::of(context.instance)?.0.remove(&component);
    parent::check_platform(context)?;
    let pipeline = match component {
        Component::Pipeline => None,
        _ => context
            .input(Component::Pipeline.instance())?
            .and_then(|it| it.decode().ok()),
    };
    let installer = Installer {
        context,
        component,
        spec,
        sets,
        pipeline,
    };
    installer.check_move(memory)?;

    let is_takeover = memory.namespace.is_none() && sets.are_inherited();
    let pinned = match memory.pinned.clone() {
        Some(pinned) => pinned,
        None => installer.first_version(chosen.as_ref(), is_takeover)?,
    };
    let running = memory.running.get_or_insert(pinned.clone()).clone();
    (memory.component, memory.is_chosen) = (Some(component), chosen.is_some());
    memory.upgrade.take_if(|_| chosen.is_some());
    memory.namespace = Some(installer.spec.namespace.clone());
    let version = chosen.unwrap_or(memory.pinned.insert(pinned).clone());

    let inherited = installer.inherit(&running, is_takeover, memory)?;
    let release = release::load(
        context,
        (component, &installer.spec.fields, &version),
        memory,
    )?;
    let plan = installer.plan(&release, inherited.as_deref());
    let stores = [
        release.secrets(context),
        inherited
            .iter()
            .flat_map(|it| it.secrets(context))
            .collect(),
    ];
    Ok(installer.roll_out(&plan, stores.concat(), &version, memory)?)
}

impl Installer<'_> {
    fn check_move(&self, memory: &Memory) -> Result<(), Invalid> {
        let holds_data = matches!(self.component, Component::Chain | Component::Result);
        match memory
            .namespace
            .as_ref()
            .filter(|it| holds_data && **it != self.spec.namespace)
        {
            Some(earlier) => Err(Invalid::new(
                "spec.targetNamespace",
                format!("must stay {earlier}, where its keys and its data are"),
            )),
            None => Ok(()),
        }
    }

    /// What runs already, or else what it is to start with.
    fn first_version(
        &self,
        chosen: Option<&Version>,
        is_takeover: bool,
    ) -> Result<Version, Invalid> {
        let status = self.context.instance.status();
        let reported = status["version"].as_str().and_then(|it| it.parse().ok());
        let default = (!is_takeover).then(|| Version::default_for(self.component));
        reported.or(chosen.cloned()).or(default).ok_or_else(|| {
            Invalid::new(
                format!("metadata.annotations.{VERSIONS}"),
                "must name the version that runs, since status.version does not",
            )
        })
    }

    /// What is kept of the operator's sets, which run the version `running`.
    fn inherit(
        &self,
        running: &Version,
        is_takeover: bool,
        memory: &mut Memory,
    ) -> Result<Option<Arc<Stored<Inherited>>>, Obstacle> {
        let Self {
            context,
            component,
            spec,
            sets,
            ..
        } = self;
        if let Some(receipt) = memory.inherited
            && let Some(stored) = Stored::read_shared(context, receipt)?
        {
            return Ok(Some(stored));
        }
        // If its Secret is lost, the sets tell the same again, unless the spec has changed since.
        let is_unchanged =
            context.instance.status()["observedGeneration"] == context.instance.generation();
        let can_tell_again =
            memory.inherited.take().is_some() && (is_unchanged || sets.are_inherited());
        if !is_takeover && !can_tell_again {
            return Ok(None);
        }
        let release = release::load(context, (*component, &spec.fields, running), memory)?;
        let coming = self.spec_from_config()?;
        let render = |spec| {
            render(
                *component,
                spec,
                &release.contents,
                context.setting(REGISTRY),
                true,
            )
        };
        let renders: Vec<_> = coming.iter().chain([spec]).map(render).collect();
        let stored = Stored::new(Inherited::read(context, sets, &renders, &spec.namespace)?);
        memory.inherited = Some(stored.receipt);
        // Its sets exist, so they must not prune before all of them have changed over.
        memory.rolled_out.get_or_insert_default();
        Ok(Some(stored.into()))
    }

    /// The spec that its `TektonConfig` is about to give it. The operator has written the same in its
    /// own way, as `1Gi` for `1024Mi`.
    fn spec_from_config(&self) -> Result<Option<Spec>, Halt> {
        let resource = Parent::Config.resource();
        let config = self
            .context
            .read(&resource.kind.clone().object(None, Parent::Config.name()))?;
        let config = config.filter(|it| self.context.instance.has_owner(it.uid()));
        let spec = config
            .and_then(|it| Spec::of(Parent::Config, &Instance::new(resource, it.clone())).ok());
        Ok(spec.map(|it| Spec {
            fields: parent::section(self.component, &it.fields),
            ..it
        }))
    }

    fn plan(&self, release: &Release, inherited: Option<&Stored<Inherited>>) -> Arc<Plan> {
        let Self {
            context,
            component,
            spec,
            ..
        } = self;
        let key = format!(
            "plan {} {:?} {:?}",
            context.instance.generation(),
            release.receipt,
            inherited.map(|it| it.receipt)
        );
        context.memoize(key, || {
            let nothing = Inherited::default();
            let (inherited, policy) = (
                inherited.map_or(&nothing, |it| &it.contents),
                &spec.fields["networkPolicy"],
            );
            let has_defaults = !inherited.lacks_policies || policy["policies"].is_object();
            let mut rendered = render(
                *component,
                spec,
                &release.contents,
                context.setting(REGISTRY),
                has_defaults,
            );
            inherited.restore(&mut rendered, &spec.namespace, policy["disabled"] != true);
            if self.is_beside_pipelines() {
                rendered.leave_logging_to_pipelines(&spec.fields);
            }
            let mut warnings = rendered.warnings.clone();
            if inherited.has_proxy_webhook(&spec.namespace) {
                warnings.push(
                    "the operator's proxy webhook is kept as it was, and is never upgraded".into(),
                );
            }
            let listed = rendered.objects.iter().chain(&rendered.policies);
            Plan {
                digest: digest(listed.map(to_json).collect::<String>()),
                layout: layout::divide(*component, &spec.fields, rendered),
                warnings,
            }
        })
    }

    fn roll_out(
        &self,
        plan: &Plan,
        stores: Vec<Child>,
        version: &Version,
        memory: &mut Memory,
    ) -> Result<Desired, Halt> {
        let Self { context, spec, .. } = self;
        let is_changing = memory
            .rolled_out
            .as_ref()
            .is_some_and(|it| *it != plan.digest);
        let child = |set| self.sets.child(context, set, &spec.namespace, is_changing);
        let Layout { first, workloads } = plan.layout.clone();
        let (first, workloads): (Vec<_>, _) =
            (first.into_iter().map(child).collect(), child(workloads));
        let all = || first.iter().chain([&workloads]).map(Child::reference);
        context.locate(all())?;
        let (mut untried, mut unready) = (Vec::new(), Vec::new());
        for set in all() {
            untried.extend(
                sets::awaiting_attempt(context, set)?.filter(|_| set != workloads.reference()),
            );
            unready.extend(sets::awaiting_rollout(context, set)?);
        }
        let namespace = namespace::want(context, &spec.namespace, &Value::Null)?;
        let secrets = Planner {
            context,
            spec,
            filled: &memory.secrets,
            are_unlisted: unready.is_empty(),
        }
        .plan(self.component)?;
        let applied = |children| Stage {
            completion: Completion::AppliedInOrder,
            ..Stage::new(SETS_APPLIED, children)
        };
        let stages = vec![
            Stage::new(PREPARATION, [stores, namespace.children].concat()),
            Stage::new(DEPENDENCIES, secrets.children).awaiting(secrets.awaited),
            Stage::new(DEPENDENCIES, Vec::new()).awaiting(self.awaiting_pipelines(memory)),
            applied(first).awaiting(sum_up(untried)),
            applied(vec![workloads]),
            Stage::new(SETS_READY, Vec::new()).awaiting(sum_up(unready)),
        ];

        let mut desired = Desired::in_stages(context, stages)?;
        // The first cause explains the waits after it.
        let mut blockers = desired.blockers().iter().map(|it| &it.readiness);
        if let Some(first) = blockers
            .clone()
            .find(|it| it.state == State::Failed)
            .or(blockers.next())
        {
            desired.readiness = first.clone();
        }
        // The memory says which Secrets have been made, and that an empty one may be made again.
        desired.record.finished.clear();
        memory.secrets = secrets.filled;
        for amendment in secrets.amendments.into_iter().chain(namespace.amendment) {
            desired.want_amended(amendment);
        }
        if desired.is_settled() && secrets.has_owner {
            desired.readiness = Readiness::waiting("its Secrets have yet to lose their owners");
        } else if desired.is_settled() {
            (memory.rolled_out, memory.running) =
                (Some(plan.digest.clone()), Some(version.clone()));
            // So that the sets may prune.
            desired.continues = is_changing;
            removal::prune(context, &mut desired);
        }
        self.warn(&mut desired.readiness, plan)?;
        Ok(desired)
    }

    /// The other components' pods do not start without Pipelines' CRDs.
    fn awaiting_pipelines(&self, memory: &Memory) -> Option<Readiness> {
        let is_ready = |it: &Value| conditions::find(&it["status"], "Ready")["status"] == "True";
        let awaited = match &self.pipeline {
            _ if self.component == Component::Pipeline => return None,
            None => "to exist".into(),
            Some(_) if self.component == Component::Result && !self.is_beside_pipelines() => {
                format!("to be in the namespace {}", self.spec.namespace)
            }
            Some(it) if memory.rolled_out.is_none() && !is_ready(it) => "to be ready".into(),
            Some(_) => return None,
        };
        Some(Readiness::waiting(format!(
            "waiting for {} {awaited}",
            Component::Pipeline.instance()
        )))
    }

    fn is_beside_pipelines(&self) -> bool {
        (self.pipeline.as_ref())
            .is_some_and(|it| it["spec"]["targetNamespace"] == self.spec.namespace)
    }

    fn warn(&self, readiness: &mut Readiness, plan: &Plan) -> Result<(), Halt> {
        let (fields, mut warnings) = (&self.spec.fields, plan.warnings.clone());
        if fields["route_enabled"] == true {
            warnings.push("spec.route_enabled needs OpenShift".into());
        }
        if fields["params"].get(0).is_some() {
            warnings.push("spec.params needs OpenShift".into());
        }
        let has_webhook = plan
            .layout
            .workloads
            .manifests
            .iter()
            .any(|it| it["metadata"]["name"] == "tekton-operator-proxy-webhook");
        if self.component == Component::Pipeline
            && !has_webhook
            && !self.context.pod_proxy()?.is_empty()
        {
            warnings.push("runs' pods get the cluster's proxy only from the operator's webhook; put it into spec.default-pod-template".into());
        }
        for warning in warnings {
            readiness.warn(Reason::NotSupported, warning);
        }
        parent::warn_of_unknown(readiness, &self.spec);
        Ok(())
    }
}
