//! Turns what a set lists into children: their owners, their policy, and what the operator adds.

use std::collections::BTreeMap;

use fleetward_driver::{
    Child, Context, Halt, Health, Link, MetadataQuery, ObjectRef, Observed, Ownership, Policy,
    Propagation, Removal, Update, Validation, is_volume,
    listing::{Entry, SET_BY_THE_SERVER},
};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    environment, filled_in, hash,
    memory::{Memory, Replacement},
    placeholders, protocol, replicas,
    workload::Facts,
};
use crate::kinds;

/// Makes the children of one set.
pub struct Builder<'a> {
    context: &'a Context<'a>,
    proxy: BTreeMap<&'static str, String>,
    before: &'a Memory,
    /// What to remember after this decision.
    pub memory: Memory,
    /// When a Deployment that cannot create pods may next be replaced.
    pub next_replacement: Option<Timestamp>,
    /// The Secrets that keep values which differ from the listed ones.
    pub rotated: Vec<ObjectRef>,
    /// The Deployments whose pods must outlast their replacement, with their UIDs.
    pub reselected: Vec<(ObjectRef, String)>,
}

impl<'a> Builder<'a> {
    pub fn new(context: &'a Context<'a>, before: &'a Memory) -> Result<Self, Halt> {
        Ok(Self {
            context,
            proxy: context.pod_proxy()?,
            before,
            memory: Memory::default(),
            next_replacement: None,
            rotated: Vec::new(),
            reselected: Vec::new(),
        })
    }

    pub fn child(&mut self, entry: &Entry) -> Result<Child, Halt> {
        let (reference, mut manifest) = (&entry.reference, entry.manifest.clone());
        let kind = &reference.kind;
        let has_our_parent = protocol::has_our_parent(self.context.instance);
        let holds_keys = has_our_parent
            && *kind == kinds::SECRET
            && [kinds::SIGNING, kinds::DATABASE, kinds::CERTIFICATE].contains(&&*reference.name);
        let mut policy = Policy {
            update: match kind {
                _ if *kind == kinds::JOB => Update::Never,
                _ if kinds::is_workload(kind) => Update::Exclusive,
                _ => Update::Merge,
            },
            removal: if kinds::is_protected(kind) || holds_keys {
                Removal::Release
            } else {
                Removal::Delete
            },
            ownership: Ownership::Share,
            validation: Validation::Lenient,
            link: if is_collected(reference) && !holds_keys {
                Link::BlockingController
            } else {
                Link::None
            },
            ..Policy::default()
        };
        let owners = self.owners(reference)?.filter(|_| !holds_keys);
        if let Some(owners) = &owners {
            manifest["metadata"]["ownerReferences"] = owners.clone();
        }
        if kinds::is_workload(kind) {
            environment::complete(&mut manifest, &self.proxy);
            let live = live(self.context, reference)?;
            let facts = live.map(Facts::of).unwrap_or_default();
            let autoscaler = self.context.autoscaler_of(reference)?;
            replicas::set(&mut manifest, autoscaler.as_ref());
            if *kind == kinds::DEPLOYMENT
                && (self.is_due_for_replacement(reference, live, &facts)
                    || facts.selects_other_pods_than(&manifest))
                && let Some(live) = live
            {
                policy.update = Update::Replace(if facts.has_only_refused_pods {
                    Propagation::Background
                } else {
                    self.reselected.push((reference.clone(), live.uid().into()));
                    Propagation::Orphan
                });
            } else if has_our_parent
                && facts.selects_other_pods_than(&manifest)
                && !facts.owns_its_claims
            {
                // A release may put its version into a StatefulSet's selector. The new pods have the
                // old ones' names, so they cannot start first, and find the same volumes.
                policy.update = Update::Replace(Propagation::Background);
            }
        } else {
            manifest["metadata"]["annotations"][hash::ANNOTATION] = hash::of(&manifest).into();
        }

        if self.yields(reference)? {
            policy.update = Update::Never;
        }
        placeholders::remove(kind, &mut manifest);
        if filled_in::applies_to(self.context.instance, kind)
            && let Some(live) = live(self.context, reference)?
            && filled_in::leave_out(kind, &mut manifest, live)
        {
            self.rotated.push(reference.clone());
        }
        if let Some(metadata) = manifest["metadata"].as_object_mut() {
            metadata.retain(|field, _| match field.as_str() {
                "namespace" => reference.namespace.is_some(),
                // The engine adds the reference to the set, where there is to be one. The listed
                // ones name the set's parent, which leaves the object to the set.
                "ownerReferences" => {
                    owners.is_some() && !is_collected(reference) && !is_volume(kind)
                }
                field => !SET_BY_THE_SERVER.contains(&field),
            });
        }
        Ok(Child::new(manifest)?.with_policy(policy))
    }

    /// Whether another component's set has its way with `child`. Either content works for both.
    fn yields(&self, child: &ObjectRef) -> Result<bool, Halt> {
        let set = self.context.instance;
        if child.name != kinds::LOGGING || !filled_in::applies_to(set, &child.kind) {
            return Ok(false);
        }
        let writer = self.context.existing(child)?.and_then(Observed::owner_uid);
        let peers = self.context.metadata_query(MetadataQuery::of_peers(set))?;
        Ok(writer.is_some_and(|uid| uid != set.uid() && peers.values().any(|it| it.uid == uid)))
    }

    /// The owner references that the operator puts in place of the manifest's, if any.
    fn owners(&self, child: &ObjectRef) -> Result<Option<Value>, Halt> {
        let set = self.context.instance;
        if [kinds::CRD, kinds::NAMESPACE].contains(&child.kind) {
            // With an owner, they would go with the component, and take users' runs along.
            if protocol::has_our_parent(set) {
                return Ok(None);
            }
            let parents = set.owners();
            let controller = self.context.existing(child)?.and_then(Observed::controller);
            // There can be only one, and deleting the parent must not delete someone else's data.
            if controller.is_some_and(|uid| parents.iter().all(|parent| parent.uid != uid)) {
                return Ok(None);
            }
            return Ok((!parents.is_empty()).then(|| json!(parents)));
        }
        if !kinds::is_webhook_configuration(&child.kind) {
            let mut owner = set.owner_reference();
            owner["controller"] = true.into();
            owner["blockOwnerDeletion"] = true.into();
            return Ok(Some(json!([owner])));
        }
        // These two would block the whole cluster if they outlived the namespace that serves them.
        let operators_own = [
            kinds::MUTATING_WEBHOOKS.object(None, "proxy.operator.tekton.dev"),
            kinds::VALIDATING_WEBHOOKS.object(None, "namespace.operator.tekton.dev"),
        ];
        let target = set.annotation(protocol::TARGET_NAMESPACE);
        let Some(target) = target.filter(|name| !name.is_empty() && operators_own.contains(child))
        else {
            return Ok(None);
        };
        let namespace = self.context.input(kinds::NAMESPACE.object(None, target))?;
        Ok(namespace.map(|it| {
            json!([{ "apiVersion": "v1", "kind": "Namespace", "name": target, "uid": it.uid() }])
        }))
    }

    /// A Deployment whose pods were refused retries only slowly, so it is made anew if it has no pod
    /// to lose. While the cause lasts that helps nothing, so the pauses grow.
    fn is_due_for_replacement(
        &mut self,
        reference: &ObjectRef,
        live: Option<&Observed>,
        facts: &Facts,
    ) -> bool {
        let mut latest = self.before.replaced.get(reference).cloned();
        let now = self.context.now;
        match live {
            Some(live) if facts.has_only_refused_pods => match &latest {
                Some(latest) if latest.uid == live.uid() => {}
                Some(latest) if now < latest.next() => {
                    let times = self.next_replacement.into_iter().chain([latest.next()]);
                    self.next_replacement = times.min();
                }
                _ => {
                    latest = Some(Replacement {
                        uid: live.uid().into(),
                        count: latest.map_or(1, |latest| latest.count.saturating_add(1)),
                        at: now,
                    });
                }
            },
            Some(live) if live.health == Health::Healthy => latest = None,
            _ => {}
        }
        let is_due = facts.has_only_refused_pods
            && latest.as_ref().map(|it| &*it.uid) == live.map(Observed::uid);
        let entry = latest.map(|latest| (reference.clone(), latest));
        self.memory.replaced.extend(entry);
        is_due
    }
}

/// Whether garbage collection deletes the child with its set.
pub fn is_collected(child: &ObjectRef) -> bool {
    !kinds::is_protected(&child.kind) && !kinds::is_webhook_configuration(&child.kind)
}

/// The live child. One that cannot be read fails its own stage, and not the whole decision.
pub fn live<'a>(context: &Context<'a>, child: &ObjectRef) -> Result<Option<&'a Observed>, Halt> {
    match context.failure(child) {
        Some(_) => Ok(None),
        None => context.child(child),
    }
}
