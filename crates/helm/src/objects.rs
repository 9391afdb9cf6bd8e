//! Turns a revision's objects into children.

use fleetward_driver::{
    Child, Context, Halt, Object, ObjectRef, Observed, Ownership, Policy, Removal, Validation,
    listing::{self, Entry},
};
use fleetward_manifests::{
    children::{self, Jobs},
    spec::Rules,
    stages::distinct,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    memory::Extras,
    patches,
    release::{self, Hook, Release},
    spec::Target,
};

pub const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
const RESOURCE_POLICY: &str = "helm.sh/resource-policy";
/// On a hook's object: its release, and which run of the hook made it.
pub const HOOK: &str = "fleetward.io/hook";
/// The field managers of Helm 3 and 4, Flux and Argo CD.
const PREDECESSORS: &[&str] = &[
    "helm",
    "Helm",
    "helm-controller",
    "argocd-controller",
    "argocd-application-controller",
];

/// What the engine keeps of a live child, besides what it does for a set's.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hook: Option<String>,
    /// Helm heeds the annotation also where someone has added it to the live object.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_kept: bool,
}

impl Facts {
    pub fn in_object(object: &Value) -> Self {
        let annotations = &object["metadata"]["annotations"];
        let is_kept = annotations[RESOURCE_POLICY]
            .as_str()
            .is_some_and(|it| it.trim().eq_ignore_ascii_case("keep"));
        Self {
            hook: annotations[HOOK].as_str().map(Into::into),
            is_kept,
        }
    }

    pub fn of(live: Option<&Observed>) -> Self {
        live.and_then(Observed::facts).unwrap_or_default()
    }
}

/// A revision's objects, as the cluster would take them.
pub struct Parts {
    pub crds: Vec<Entry>,
    pub objects: Vec<Entry>,
    pub hooks: Vec<(Hook, Entry)>,
    pub rules: Rules,
}

impl Parts {
    pub fn of(
        context: &Context<'_>,
        target: &Target,
        release: &Release,
        extras: Extras,
    ) -> Result<Self, Halt> {
        let (mut objects, mut hooks) = (release.objects(context)?, Vec::new());
        for (index, hook) in release.hooks().into_iter().enumerate() {
            let found =
                release::parse(&hook.manifest, &format!("{}/{index}", release.0["version"]));
            let found =
                found.map_err(|it| fleetward_driver::Invalid::new(&hook.path, it.problem))?;
            hooks.extend(found.into_iter().map(|(_, object)| (hook.clone(), object)));
        }
        let mut all: Vec<_> = (objects.iter_mut().map(|it| &mut it.1))
            .chain(hooks.iter_mut().map(|it| &mut it.1))
            .collect();
        patches::apply(&extras.patches, &mut all)?;
        for metadata in all
            .iter_mut()
            .filter_map(|it| it.get_mut("metadata")?.as_object_mut())
        {
            if metadata
                .get("namespace")
                .is_none_or(|it| it.is_null() || it == "")
            {
                metadata.insert("namespace".into(), target.namespace.as_str().into());
            }
        }
        release::conceal(context, all.iter().map(|it| &**it));

        // Together, since each may be of a kind that another defines.
        let (crd_count, object_count) = (extras.crds.len(), objects.len());
        let (hooks, of_hooks): (Vec<_>, Vec<_>) = hooks
            .into_iter()
            .map(|(hook, object)| (hook.clone(), (hook.path, object)))
            .unzip();
        let mut crds = listing::resolve(context, [extras.crds, objects, of_hooks].concat())?;
        let mut objects = crds.split_off(crd_count);
        let mut hooks: Vec<(Hook, Entry)> = hooks
            .into_iter()
            .zip(objects.split_off(object_count))
            .collect();
        let objects = distinct(context, objects)?;
        // Such a hook would replace what is being repaired, without end.
        for (hook, _) in hooks
            .iter_mut()
            .filter(|(_, hook)| objects.iter().any(|it| it.reference == hook.reference))
        {
            hook.events
                .retain(|it| it.starts_with("pre-") || it == "post-delete");
        }
        // Helm takes the first of each, and a template's in place of either.
        let mut seen: Vec<ObjectRef> = objects.iter().map(|it| it.reference.clone()).collect();
        crds.retain(|it| {
            !seen.contains(&it.reference) && {
                seen.push(it.reference.clone());
                true
            }
        });
        Ok(Self {
            crds,
            objects,
            hooks,
            rules: extras.rules,
        })
    }
}

/// Makes children, and notes the Jobs among them.
pub struct Maker<'a> {
    pub context: &'a Context<'a>,
    pub target: &'a Target,
    pub rules: &'a Rules,
    pub before: &'a Jobs,
    pub jobs: Jobs,
}

impl Maker<'_> {
    /// Those of `crds/`. Many charts bring the same, so one that is someone else's is left alone, as Helm does.
    pub fn crds(&mut self, entries: Vec<Entry>) -> Result<Vec<Child>, Halt> {
        let (context, mut children) = (self.context, Vec::new());
        let entries: Vec<_> = entries
            .into_iter()
            .filter(|it| it.unserved.is_none())
            .collect();
        context.locate(
            entries
                .iter()
                .map(|it| &it.reference)
                .filter(|it| context.may_touch(it)),
        )?;
        for entry in entries {
            let is_free =
                |it: &Observed| it.is_held_by_nobody() && (self.rules.adopt || !it.is_inherited());
            if context
                .existing(&entry.reference)?
                .is_none_or(|it| it.is_held_by(context.instance) || is_free(it))
            {
                children.push(self.child(entry, true)?);
            }
        }
        Ok(children)
    }

    /// Those of the templates, with Helm's marks.
    pub fn objects(&mut self, entries: Vec<Entry>) -> Result<Vec<Child>, Halt> {
        let (context, mut children) = (self.context, Vec::new());
        let entries: Vec<_> = entries
            .into_iter()
            .filter(|it| it.unserved.is_none())
            .collect();
        context.admit(entries.iter().map(|it| &it.reference))?;
        context.locate(entries.iter().map(|it| &it.reference))?;
        for mut entry in entries {
            let metadata = &mut entry.manifest["metadata"];
            metadata["labels"]["app.kubernetes.io/managed-by"] = "Helm".into();
            metadata["annotations"][RELEASE_NAME] = self.target.name.as_str().into();
            metadata["annotations"][RELEASE_NAMESPACE] = self.target.namespace.as_str().into();
            let is_strangers = context
                .existing(&entry.reference)?
                .is_some_and(|it| !it.is_held_by(context.instance));
            let may_take = !is_strangers
                || marked(context, self.target, self.rules.adopt, &entry.reference)?.is_some();
            children.push(self.child(entry, may_take)?);
        }
        Ok(children)
    }

    fn child(&mut self, entry: Entry, may_take: bool) -> Result<Child, Halt> {
        let is_kept = Facts::in_object(&entry.manifest).is_kept;
        let child = children::child(self.context, entry, self.rules, self.before, &mut self.jobs)?;
        let usual = child.policy();
        let is_replaced = matches!(usual.update, fleetward_driver::Update::Replace(_));
        Ok(child.with_policy(Policy {
            ownership: if may_take && !is_replaced {
                Ownership::Share
            } else {
                Ownership::Own
            },
            removal: if is_kept {
                Removal::Release
            } else {
                usual.removal
            },
            // Helm 3 has installed many a chart with a field that its kind lacks.
            validation: Validation::Lenient,
            replaces: PREDECESSORS,
            ..usual
        }))
    }
}

/// The live `object`, if its marks say that it is the release's. Argo CD leaves none of Helm's, so
/// where the spec `adopts`, its own and the chart's count too.
pub fn marked<'a>(
    context: &Context<'a>,
    target: &Target,
    adopts: bool,
    object: &ObjectRef,
) -> Result<Option<&'a Object>, Halt> {
    let name = Some(&*target.name);
    let is_its = |live: &&Object| match live.annotation(RELEASE_NAME) {
        None => {
            let application = live
                .annotation("argocd.argoproj.io/tracking-id")
                .and_then(|it| it.split([':', '_']).find(|it| Some(*it) == name));
            let labels = ["app.kubernetes.io/instance", "argocd.argoproj.io/instance"]
                .map(|it| live.label(it));
            adopts && (application.is_some() || labels.contains(&name))
        }
        release => release == name && live.annotation(RELEASE_NAMESPACE) == Some(&target.namespace),
    };
    Ok(context.input(object.clone())?.filter(is_its))
}
