//! Leaves alone the entries that others set in the Secrets and ConfigMaps of a Tekton component.
//!
//! The operator never looks at these objects again, so its releases list a first signing key, or an
//! empty string that a controller fills in. Putting the listed value back would lose the real one.

use std::collections::BTreeMap;

use data_encoding::BASE64;
use fleetward_driver::{GroupKind, Instance, Observed, fields};
use serde_json::{Value, json};

use super::hash;
use crate::kinds;

/// Whether a child of `set` with this kind has such entries. A set that someone wrote by hand says
/// what they want, and is followed to the letter.
pub fn applies_to(set: &Instance, kind: &GroupKind) -> bool {
    let of_owners = set.owners().iter();
    let mut kinds = of_owners.map(|it| GroupKind::from_api_version(&it.api_version, &it.kind));
    has_entries(kind) && kinds.any(|owner| owner.group == kinds::SET.kind.group)
}

fn has_entries(kind: &GroupKind) -> bool {
    [kinds::CONFIG_MAP, kinds::SECRET].contains(kind)
}

/// The hashes of the entries of `child` that Fleetward did not set, by key.
pub fn facts(kind: &GroupKind, child: &Value) -> Value {
    let Some(entries) = child["data"].as_object().filter(|_| has_entries(kind)) else {
        return Value::Null;
    };
    let ours = fields::entries(child).find(|it| fields::is_ours(it));
    let is_ours =
        |key: &str| ours.is_some_and(|it| !it["fieldsV1"]["f:data"][format!("f:{key}")].is_null());
    let theirs = entries.iter().filter(|(key, _)| !is_ours(key));
    let hashes: BTreeMap<_, _> = theirs.map(|(key, value)| (key, hash::of(value))).collect();
    json!(Some(hashes).filter(|hashes| !hashes.is_empty()))
}

/// Takes the entries that are to keep their `live` value out of `manifest`. Returns whether that
/// overrides a value that is not empty.
pub fn leave_out(kind: &GroupKind, manifest: &mut Value, live: &Observed) -> bool {
    let theirs: BTreeMap<String, String> = live.facts().unwrap_or_default();
    let mut overrides = false;
    for field in ["data", "stringData"] {
        let Some(entries) = manifest.get_mut(field).and_then(Value::as_object_mut) else {
            continue;
        };
        entries.retain(|key, listed| {
            let text = listed.as_str().unwrap_or_default();
            let stored = match field {
                "stringData" => BASE64.encode(text.as_bytes()),
                _ => text.to_owned(),
            };
            let differs = (theirs.get(key)).is_some_and(|live| *live != hash::of(&stored.into()));
            let stays = differs && (text.is_empty() || *kind == kinds::SECRET);
            overrides |= stays && !text.is_empty();
            !stays
        });
    }
    overrides
}
