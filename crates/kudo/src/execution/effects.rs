//! What the steps that run now do to objects, taken together.

use std::collections::BTreeMap;

use fleetward_driver::{Child, Context, Halt, ObjectRef};
use serde_json::Value;

use crate::{
    decorate, dependency_hash,
    inventory::Manifests,
    kinds,
    spec::{INSTANCE, Reference},
    tasks::Work,
    version::Version,
};

/// The manifest of each object, or `None` for one that is deleted. Where tasks disagree, the last
/// one wins, so that they do not fight.
#[derive(Default)]
pub struct Effects(pub BTreeMap<ObjectRef, Option<Value>>);

impl Effects {
    pub fn add(&mut self, work: &Work) {
        match work {
            Work::Apply(objects) | Work::Deliver(objects, _) => {
                let entry = |it: &Child| (it.reference().clone(), Some(it.manifest().clone()));
                self.0.extend(objects.iter().map(entry));
            }
            Work::Delete(objects) => self.0.extend(objects.iter().map(|it| (it.clone(), None))),
            Work::Produce(_) => {}
        }
    }

    /// Enters these effects into `inventory`, with the hashes that roll pods when what they mount
    /// changes.
    pub fn settle(&mut self, context: &Context<'_>, inventory: &mut Manifests) -> Result<(), Halt> {
        for (reference, manifest) in &mut self.0 {
            if let Some((manifest, earlier)) = manifest.as_mut().zip(inventory.get(reference))
                && reference.kind == INSTANCE.kind
                && decorate::annotation(manifest, decorate::RUN).is_none()
            {
                keep_parameters(context, manifest, earlier)?;
            }
        }
        self.enter(inventory);
        for (reference, manifest) in &mut self.0 {
            if let Some(path) = kinds::pod_template(&reference.kind)
                && let Some(pod) = manifest.as_mut().and_then(|it| it.pointer_mut(path))
                && let Some(hash) = hash(context, &pod["spec"], inventory)?
            {
                pod["metadata"]["annotations"][decorate::DEPENDENCIES_HASH] = hash.into();
            }
        }
        self.enter(inventory);
        Ok(())
    }

    fn enter(&self, inventory: &mut Manifests) {
        for (reference, manifest) in self.0.iter().filter(|(it, _)| it.kind != kinds::JOB) {
            match manifest {
                Some(manifest) => inventory.insert(reference.clone(), manifest.clone()),
                None => inventory.remove(reference),
            };
        }
    }
}

/// A `KudoOperator` task only adds to its Instance's parameters. Those that an upgrade drops must
/// go, though, or repairs would put them back.
fn keep_parameters(context: &Context<'_>, child: &mut Value, earlier: &Value) -> Result<(), Halt> {
    let spec = &mut child["spec"];
    let earlier = earlier["spec"]["parameters"].as_object();
    let mut kept: Vec<_> = earlier.into_iter().flatten().collect();
    kept.retain(|(name, _)| spec["parameters"].get(name).is_none());
    if kept.is_empty() {
        return Ok(());
    }
    let version = Reference::to(spec["operatorVersion"]["name"].as_str().unwrap_or_default());
    if let Ok(version) = Version::find(context, &version)? {
        kept.retain(|(name, _)| version.spec.parameter(name).is_some());
    }
    for (name, value) in kept {
        spec["parameters"][name] = value.clone();
    }
    Ok(())
}

fn hash(context: &Context<'_>, pod: &Value, inventory: &Manifests) -> Result<Option<String>, Halt> {
    let references = dependency_hash::dependencies(pod, context.instance.namespace());
    let applied = |reference: &ObjectRef| inventory.get(reference).filter(|it| !it.is_null());
    // The API server will say what is wrong with a name that is none.
    let is_readable = |it: &&ObjectRef| applied(it).is_none() && is_name(&it.name);
    context.load_inputs(references.iter().filter(is_readable).cloned())?;

    let mut objects = Vec::new();
    for reference in &references {
        objects.push(if is_readable(&reference) {
            let live = context.input(reference.clone())?;
            let live = live.and_then(|it| it.decode().ok());
            live.map(|live| decorate::last_applied(&live).unwrap_or(live))
        } else {
            applied(reference).cloned()
        });
    }

    Ok((!objects.is_empty()).then(|| dependency_hash::hash(&objects)))
}

fn is_name(text: &str) -> bool {
    text.starts_with(|it: char| it.is_ascii_alphanumeric()) && !text.contains(['/', '%'])
}
