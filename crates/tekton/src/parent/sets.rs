//! A parent's sets. They are named, labelled and divided as the operator's are, so that either can go
//! on with the other's.

use std::collections::BTreeMap;

use fleetward_driver::{
    Child, Context, Desired, Halt, Health, Link, MetadataMatch, MetadataQuery, ObjectRef, Observed,
    Ownership, Policy, Readiness,
    conditions::{self, explanation},
    control::{PAUSED, RELEASED},
};
use serde_json::{Value, json};

use crate::{
    kinds::SET,
    set::protocol::{
        HASH, HOLD_PRUNING, OURS, ROLLED_OUT, TAKEN_OVER, TARGET_NAMESPACE, is_from_our_parent,
    },
};

const CREATED_BY: &str = "operator.tekton.dev/created-by";
const TYPE: &str = "operator.tekton.dev/type";
/// The operator deletes a set that lacks its own version here.
const OPERATORS_VERSION: &str = "operator.tekton.dev/release-version";

/// One set, as its parent wants it.
#[derive(Clone)]
pub struct Wanted {
    /// The value of its label `type`.
    pub kind: String,
    /// What its name starts with.
    pub prefix: String,
    /// Any further labels and annotations.
    pub metadata: Value,
    pub manifests: Vec<Value>,
}

impl Wanted {
    pub fn new(kind: &str, prefix: &str, manifests: Vec<Value>) -> Self {
        Self {
            kind: kind.into(),
            prefix: prefix.into(),
            metadata: json!({}),
            manifests,
        }
    }
}

/// Of the two sets with the type `main`, whether `name` is the one without workloads.
pub fn is_static(name: &str) -> bool {
    name.contains("-static-")
}

/// The sets that a parent of this kind has made, of the types that Fleetward makes too.
pub struct Existing<'a>(BTreeMap<&'a ObjectRef, &'a MetadataMatch>);

impl<'a> Existing<'a> {
    pub fn find(context: &Context<'a>, types: &[&str]) -> Result<Self, Halt> {
        let query =
            MetadataQuery::of(SET.kind).keeping(&[CREATED_BY, TYPE, OPERATORS_VERSION, HASH]);
        let is_parents = |set: &MetadataMatch| {
            set.label(CREATED_BY) == Some(context.instance.kind())
                && set.label(TYPE).is_some_and(|it| types.contains(&it))
                && !set.terminating
        };
        let found = context.metadata_query(query)?.iter();
        let found = Self(found.filter(|(_, set)| is_parents(set)).collect());
        // So that those which are not wanted get pruned.
        context.locate(found.names())?;
        Ok(found)
    }

    pub fn names(&self) -> impl Iterator<Item = &'a ObjectRef> {
        self.0.keys().copied()
    }

    /// Whether the operator has written one of them last.
    pub fn are_inherited(&self) -> bool {
        self.0
            .values()
            .any(|set| set.annotation(HASH) != Some(OURS))
    }

    /// Has the operator's sets take the owners off what holds data. In a deletion in the foreground,
    /// garbage collection would not wait for that.
    pub fn announce_takeover(
        &self,
        context: &Context<'_>,
        desired: &mut Desired,
    ) -> Result<(), Halt> {
        for (name, set) in &self.0 {
            if !is_from_our_parent(set.annotation(HASH))
                && let Some(set) = context.read(name)?
            {
                let live = json!({ "metadata": set.metadata });
                let mut wanted = live.clone();
                wanted["metadata"]["annotations"][HASH] = TAKEN_OVER.into();
                if let Some(amendment) = context.amendment(name, &live, &wanted) {
                    desired.want_amended(amendment);
                }
            }
        }
        Ok(())
    }

    /// The child for `wanted`, under the name of the set that is there for it.
    pub fn child(
        &self,
        context: &Context<'_>,
        wanted: Wanted,
        namespace: &str,
        holds_pruning: bool,
    ) -> Child {
        let fitting = self.0.iter().filter(|(name, set)| {
            set.label(TYPE) == Some(&wanted.kind)
                && is_static(&name.name) == is_static(&wanted.prefix)
        });
        let found = fitting.max_by_key(|(name, _)| context.record.children.contains(name));
        let mut metadata = wanted.metadata;
        metadata["name"] = found
            .map_or_else(
                || format!("{}fleetward", wanted.prefix),
                |it| it.0.name.clone(),
            )
            .into();
        metadata["labels"][CREATED_BY] = context.instance.kind().into();
        metadata["labels"][TYPE] = wanted.kind.into();
        if let Some(version) = found.and_then(|(_, set)| set.label(OPERATORS_VERSION)) {
            metadata["labels"][OPERATORS_VERSION] = version.into();
        }
        metadata["annotations"][TARGET_NAMESPACE] = namespace.into();
        metadata["annotations"][HASH] = OURS.into();
        if holds_pruning {
            metadata["annotations"][HOLD_PRUNING] = "v1".into();
        }
        let mut manifest =
            json!({ "apiVersion": SET.api_version(), "kind": SET.kind.kind, "metadata": metadata });
        manifest["spec"]["manifests"] = wanted.manifests.into();
        Child::new(manifest)
            .expect("it is named")
            .with_policy(Policy {
                ownership: Ownership::Adopt,
                link: Link::BlockingController,
                ..Policy::default()
            })
    }
}

/// Its one fact is whether its worker has [tried](awaiting_attempt) what it lists now.
pub(super) fn observe(set: &Value) -> (Health, Value) {
    let (metadata, condition) = (
        &set["metadata"],
        conditions::find(&set["status"], ROLLED_OUT),
    );
    let is_current =
        !condition.is_null() && set["status"]["observedGeneration"] == metadata["generation"];
    let annotations = &metadata["annotations"];
    let is_paused = annotations[PAUSED].as_str().is_some_and(|it| it != "false");
    let health = match condition["status"].as_str() {
        _ if is_paused || annotations[RELEASED].is_string() => {
            Health::Waiting("it is paused or released".into())
        }
        _ if !is_current => Health::Waiting("its latest spec has yet to be applied".into()),
        Some("True") => Health::Healthy,
        Some("False") => Health::Failed(explanation(condition).into()),
        _ => Health::Waiting(explanation(condition).into()),
    };
    (health, is_current.into())
}

/// What is left until `set` has rolled out.
pub fn awaiting_rollout(context: &Context<'_>, set: &ObjectRef) -> Result<Option<Readiness>, Halt> {
    Ok(match context.existing(set)?.map(|it| &it.health) {
        Some(Health::Healthy) => None,
        Some(Health::Failed(why)) => Some(Readiness::child_failed(set, why)),
        Some(Health::Waiting(why)) => Some(Readiness::waiting(format!("waiting for {set}: {why}"))),
        None => Some(Readiness::waiting(format!("waiting for {set} to be made"))),
    })
}

/// What is left until `set` has applied what it could. To wait for more could be for ever: Tekton's
/// webhook judges its ConfigMaps, and the mend for that webhook would be in the next set.
pub fn awaiting_attempt(context: &Context<'_>, set: &ObjectRef) -> Result<Option<Readiness>, Halt> {
    let has_tried = context.existing(set)?.and_then(Observed::facts) == Some(true);
    Ok(awaiting_rollout(context, set)?.filter(|_| !has_tried))
}
