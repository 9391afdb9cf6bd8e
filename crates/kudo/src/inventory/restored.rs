//! Finds the inventory of an Instance that has come back under another UID, as from a backup.

use fleetward_driver::{Context, Halt, Object, ObjectRef, Query, is_volume};
use serde_json::Value;

use super::{Inventory, NAME_PREFIX, Stored, encoding, facts};
use crate::{decorate, kinds, memory::NewerFormat, spec::INSTANCE};

/// For an Instance that came without its record: the UID and the inventory of an earlier one of
/// its name, if that has left any of `objects`.
pub fn find<'r>(
    context: &Context<'_>,
    objects: impl Iterator<Item = &'r ObjectRef>,
) -> Result<Option<(String, Inventory)>, Halt> {
    // The others have no controller at the best of times.
    let has_controller = |it: &&ObjectRef| {
        it.namespace.is_some() && it.kind != INSTANCE.kind && !is_volume(&it.kind)
    };
    let objects: Vec<&ObjectRef> = objects.filter(has_controller).collect();
    context.locate(objects.iter().copied())?;
    let mut orphans = Vec::new();
    for object in objects {
        if (context.existing(object)?).is_some_and(|live| live.controller().is_none()) {
            orphans.push(object);
        }
    }
    if orphans.is_empty() {
        return Ok(None);
    }
    let secrets = context.inputs(Query {
        kind: kinds::SECRET,
        namespace: context.instance.namespace().map(Into::into),
        name: None,
    })?;
    let is_namesakes = |manifest: &Value| {
        manifest["metadata"]["labels"][decorate::INSTANCE] == context.instance.name()
    };
    let found = secrets.iter().filter_map(|secret| {
        let uid = secret.name().strip_prefix(NAME_PREFIX)?;
        let has_owner = secret.metadata.owner_references.iter().flatten().count() > 0;
        let inventory = decode(secret).ok()??.inventory;
        let mut manifests = orphans.iter().filter_map(|it| inventory.objects.get(it));
        (!has_owner && manifests.any(is_namesakes)).then(|| (uid.to_owned(), inventory.clone()))
    });
    Ok(found.max_by_key(|(_, inventory)| inventory.revision))
}

/// The inventory in `secret`, for the namespace that this is in now.
pub(super) fn decode(secret: &Object) -> Result<Option<Stored>, NewerFormat> {
    let encoded = facts(&secret.decode().unwrap_or_default());
    let decoded = encoding::decode(encoded.as_str().unwrap_or_default())?;
    Ok(decoded.map(|Stored { mut inventory, .. }| {
        for (mut reference, mut manifest) in std::mem::take(&mut inventory.objects) {
            if reference.namespace.is_some() {
                reference.namespace = secret.namespace().map(Into::into);
                if let Some(namespace) = manifest.pointer_mut("/metadata/namespace") {
                    *namespace = secret.namespace().into();
                }
            }
            inventory.objects.insert(reference, manifest);
        }
        encoding::fit(inventory)
    }))
}
