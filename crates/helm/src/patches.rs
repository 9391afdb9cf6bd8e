//! `spec.patches`: edits to what a chart has rendered.

use fleetward_driver::{Child, Invalid};
use fleetward_manifests::spec::matches;
use json_patch::PatchOperation;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Patch {
    kind: Option<String>,
    name: Option<String>,
    merge: Value,
    operations: Vec<PatchOperation>,
}

/// Applies each of `patches` to those of `objects` that it names.
pub fn apply(patches: &[Patch], objects: &mut [&mut Value]) -> Result<(), Invalid> {
    for (index, patch) in patches.iter().enumerate() {
        let invalid = |problem: String| Invalid::new(format!("spec.patches[{index}]"), problem);
        // A few dozen of them would double an object until memory runs out.
        if patch
            .operations
            .iter()
            .any(|it| matches!(it, PatchOperation::Copy(_)))
        {
            return Err(invalid("the operation copy is not supported".into()));
        }
        let mut has_matched = false;
        for object in objects.iter_mut() {
            let reference = Child::reference_in(object).ok();
            let Some(reference) =
                reference.filter(|it| matches(patch.kind.as_deref(), patch.name.as_deref(), it))
            else {
                continue;
            };
            has_matched = true;
            if !patch.merge.is_null() {
                merge(object, &patch.merge);
            }
            json_patch::patch(object, &patch.operations)
                .map_err(|error| invalid(format!("in {reference}, {error}")))?;
        }
        if !has_matched {
            return Err(invalid("it matches no object of the chart".into()));
        }
    }
    Ok(())
}

fn merge(target: &mut Value, patch: &Value) {
    let has_names =
        |items: &[Value]| !items.is_empty() && items.iter().all(|it| it["name"].is_string());
    match (target, patch) {
        (Value::Object(fields), Value::Object(changes)) => {
            for (key, change) in changes {
                if change.is_null() {
                    fields.remove(key);
                } else {
                    merge(fields.entry(key).or_insert(Value::Null), change);
                }
            }
        }
        (Value::Array(items), Value::Array(changes)) if has_names(changes) => {
            for change in changes {
                match items.iter_mut().find(|it| it["name"] == change["name"]) {
                    Some(item) => merge(item, change),
                    None => items.push(change.clone()),
                }
            }
        }
        (target, patch) => target.clone_from(patch),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn patched(patches: Value) -> Result<Value, String> {
        let spec =
            json!({ "containers": [{ "name": "a", "args": ["1"] }, { "name": "b" }], "old": true });
        let mut pod =
            json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": "p" }, "spec": spec });
        let patches: Vec<Patch> = serde_json::from_value(patches).unwrap();
        apply(&patches, &mut [&mut pod]).map_err(|it| it.to_string())?;
        Ok(pod["spec"].take())
    }

    #[test]
    fn named_items_are_merged_and_other_lists_are_replaced() {
        let merge =
            json!({ "spec": { "containers": [{ "name": "a", "args": ["2"] }, { "name": "c" }] } });
        let patches = json!([{ "kind": "Pod", "merge": merge }, { "name": "p", "operations": [{ "op": "remove", "path": "/spec/old" }] }]);
        assert_eq!(
            patched(patches),
            Ok(
                json!({ "containers": [{ "name": "a", "args": ["2"] }, { "name": "b" }, { "name": "c" }] })
            )
        );
    }

    #[test]
    fn a_patch_that_cannot_do_its_work_is_named() {
        for (patch, problem) in [
            (
                json!({ "kind": "Service", "merge": {} }),
                "matches no object",
            ),
            (
                json!({ "operations": [{ "op": "remove", "path": "/spec/absent" }] }),
                "/spec/absent",
            ),
            (
                json!({ "operations": [{ "op": "copy", "from": "/spec", "path": "/spec/again" }] }),
                "copy",
            ),
        ] {
            let error = patched(json!([patch])).unwrap_err();
            assert!(
                error.starts_with("spec.patches[0]") && error.contains(problem),
                "{error}"
            );
        }
    }
}
