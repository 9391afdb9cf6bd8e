//! Takes over a child that another controller made, without restarting its pods.
//!
//! Our rendering of a pod template is never quite the other controller's, and any difference rolls
//! the pods. So the live template is kept, for as long as the rendered one stays what it was at the
//! takeover. The first edit that would have restarted the pods anyway replaces it.

use fleetward_model::{GroupKind, digest};
use serde_json::{Value, json};

use crate::{
    fields::{self, is_ours},
    marks::{HASH, KEPT_TEMPLATE},
};

/// Allocated or scaled while the other controller ran. If they became ours, the next apply that
/// leaves them out would reset them.
const NEVER_INHERITED: &[(&str, &str)] = &[
    ("/f:spec", "f:replicas"),
    ("/f:spec", "f:clusterIP"),
    ("/f:spec", "f:clusterIPs"),
    ("/f:spec", "f:host"),
    ("", "f:secrets"),
    ("", "f:imagePullSecrets"),
];

/// Where objects of `kind` have their pod template.
fn template_path(kind: &GroupKind) -> Option<&'static str> {
    match (&*kind.group, &*kind.kind) {
        ("apps", "Deployment" | "DaemonSet" | "StatefulSet") => Some("/spec/template"),
        ("batch", "CronJob") => Some("/spec/jobTemplate/spec/template"),
        _ => None,
    }
}

/// The digest of the pod template of `object`, if it has one.
pub fn template_digest(kind: &GroupKind, object: &Value) -> Option<String> {
    let mut template = object.pointer(template_path(kind)?)?.clone();
    // Releases of Kubernetes differ in whether they write these out.
    drop_nulls(&mut template);
    Some(digest(template.to_string()))
}

/// Removes every field of `value` that is null, at any depth.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|_, field| {
            drop_nulls(field);
            !field.is_null()
        }),
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

/// The digest of the rendered template that the template of `live` is kept in place of.
/// `None` also if someone has edited the kept one, since there is then nothing to spare.
pub fn kept_in_place_of(kind: &GroupKind, live: &Value) -> Option<String> {
    let note = live["metadata"]["annotations"][KEPT_TEMPLATE].as_str()?;
    let (rendered, kept) = note.strip_prefix("v1:")?.split_once(':')?;
    (template_digest(kind, live)? == kept).then(|| rendered.into())
}

/// Puts the pod template of `live` into `manifest`, with the annotation that says so.
pub fn keep_template(kind: &GroupKind, manifest: &mut Value, live: &Value) -> Option<()> {
    let path = template_path(kind)?;
    let rendered = template_digest(kind, manifest)?;
    let kept = template_digest(kind, live)?;
    let template = manifest.pointer_mut(path)?;
    template.clone_from(live.pointer(path)?);
    drop_nulls(template);
    manifest["metadata"]["annotations"][KEPT_TEMPLATE] = format!("v1:{rendered}:{kept}").into();
    Some(())
}

/// `manifest` without its pod template.
pub fn without_template(kind: &GroupKind, manifest: &Value) -> Value {
    let mut manifest = manifest.clone();
    if let Some(template) = template_path(kind).and_then(|path| manifest.pointer_mut(path)) {
        template.take();
    }
    manifest
}

/// Whether someone else set the owner reference to the instance `owner_uid`, and so made the object.
fn is_previous_manager(entry: &Value, owner_uid: &str) -> bool {
    let reference = format!("k:{}", json!({ "uid": owner_uid }));
    !is_ours(entry) && entry["fieldsV1"]["f:metadata"]["f:ownerReferences"][&reference].is_object()
}

/// Whether the previous manager of `object` still has fields in it.
pub fn has_previous_manager(object: &Value, owner_uid: &str) -> bool {
    fields::entries(object).any(|entry| is_previous_manager(entry, owner_uid))
}

/// As [`take_over_fields`], for an object that we may never have applied.
pub fn take_over_fields_first(mut object: Value, owner_uid: &str) -> Option<Vec<Value>> {
    let ours = fields::our_entry(&object, json!({}));
    let entries = object["metadata"]["managedFields"].as_array_mut()?;
    if !entries.iter().any(is_ours) {
        entries.push(ours);
    }
    take_over_fields(&object, owner_uid, &[])
}

/// The `managedFields` of `object` with its previous manager's fields given to us, or `None` if it has no
/// other previous manager. Until then, no apply of ours could remove what the previous manager once set.
/// The managers named in `replaced` count as previous ones.
pub fn take_over_fields(object: &Value, owner_uid: &str, replaced: &[&str]) -> Option<Vec<Value>> {
    let entries = object["metadata"]["managedFields"].as_array()?;

    let version = &entries.iter().find(|entry| is_ours(entry))?["apiVersion"];
    let (previous_managers, mut others): (Vec<_>, Vec<_>) =
        entries.iter().cloned().partition(|entry| {
            let is_replaced =
                entry["subresource"].is_null() && replaced.iter().any(|it| entry["manager"] == *it);
            // Paths in another version of the API may mean something else.
            (is_replaced || is_previous_manager(entry, owner_uid))
                && entry["apiVersion"] == *version
        });
    if previous_managers.is_empty() {
        return None;
    }
    let ours = others.iter_mut().find(|entry| is_ours(entry))?;
    for mut previous_manager in previous_managers {
        let mut fields = previous_manager["fieldsV1"].take();
        for (parent, member) in NEVER_INHERITED {
            if let Some(Value::Object(members)) = fields.pointer_mut(parent) {
                members.remove(*member);
            }
        }
        unite(&mut ours["fieldsV1"], fields);
    }
    Some(others)
}

/// The `managedFields` of `object` with all of its `spec` given to us, apart from the replica count,
/// so that the next apply removes what others have added.
pub fn take_over_spec(object: &Value) -> Option<Vec<Value>> {
    let mut entries = object["metadata"]["managedFields"].as_array()?.clone();
    let position = entries.iter().position(is_ours)?;
    let mut ours = entries.remove(position);
    for entry in &mut entries {
        if entry["apiVersion"] == ours["apiVersion"]
            && let Some(Value::Object(members)) = entry.pointer_mut("/fieldsV1/f:spec")
        {
            let replicas = members.remove_entry("f:replicas");
            let taken = std::mem::replace(members, replicas.into_iter().collect());
            unite(&mut ours["fieldsV1"]["f:spec"], taken.into());
            if members.is_empty() {
                entry["fieldsV1"].as_object_mut()?.remove("f:spec");
            }
        }
    }
    entries.push(ours);
    Some(entries)
}

/// Gives up our stamp in these `managedFields`, so that the child counts as drifted until the apply
/// that follows them has landed.
pub fn await_apply(entries: &mut [Value]) {
    let ours = entries.iter_mut().find(|entry| is_ours(entry));
    let annotations = ours.and_then(|ours| ours.pointer_mut("/fieldsV1/f:metadata/f:annotations"));
    if let Some(Value::Object(annotations)) = annotations {
        annotations.remove(&format!("f:{HASH}"));
    }
}

fn unite(tree: &mut Value, more: Value) {
    match more {
        Value::Object(members) if tree.is_object() => {
            for (member, subtree) in members {
                unite(&mut tree[member], subtree);
            }
        }
        more => *tree = more,
    }
}

#[cfg(test)]
mod tests {
    use fleetward_model::FIELD_MANAGER;

    use super::*;
    use crate::fields::covers;

    const KIND: GroupKind = GroupKind::new("apps", "Deployment");

    fn deployment(image: &str) -> Value {
        json!({ "metadata": {}, "spec": { "template": { "metadata": {}, "spec": { "image": image } } } })
    }

    #[test]
    fn a_kept_template_stands_in_until_someone_edits_it() {
        let (rendered, mut old) = (deployment("new"), deployment("old"));
        old["spec"]["template"]["metadata"]["creationTimestamp"] = Value::Null;
        let mut live = rendered.clone();
        keep_template(&KIND, &mut live, &old).unwrap();
        assert_eq!(live["spec"], deployment("old")["spec"]);
        assert_eq!(
            kept_in_place_of(&KIND, &live),
            template_digest(&KIND, &rendered)
        );
        live["spec"] = deployment("edited")["spec"].take();
        assert_eq!(kept_in_place_of(&KIND, &live), None);
    }

    #[test]
    fn a_child_that_awaits_an_apply_no_longer_covers_its_manifest() {
        let manifest = json!({ "metadata": { "annotations": { HASH: "1" } } });
        let fields = json!({ "f:metadata": { "f:annotations": { format!("f:{HASH}"): {}, "f:other": {} } } });
        let mut entries =
            [json!({ "manager": FIELD_MANAGER, "operation": "Apply", "fieldsV1": fields })];
        assert!(covers(&entries[0]["fieldsV1"], &manifest));
        await_apply(&mut entries);
        assert!(!covers(&entries[0]["fieldsV1"], &manifest));
    }

    #[test]
    fn only_the_previous_managers_fields_are_taken_over_and_not_its_replica_count() {
        let entry = |manager: &str, operation: &str, fields: Value| json!({ "manager": manager, "operation": operation, "apiVersion": "apps/v1", "fieldsV1": fields });
        let owner = json!({ "f:ownerReferences": { r#"k:{"uid":"u1"}"#: {} } });
        let ours = |spec| {
            entry(
                FIELD_MANAGER,
                "Apply",
                json!({ "f:metadata": owner, "f:spec": spec }),
            )
        };
        let person = entry("kubectl", "Update", json!({ "f:spec": { "f:paused": {} } }));
        let previous_manager =
            json!({ "f:metadata": owner, "f:spec": { "f:old": {}, "f:replicas": {} } });
        let entries = [
            ours(json!({ "f:new": {} })),
            entry("operator", "Update", previous_manager),
            person.clone(),
        ];

        let taken = take_over_fields(
            &json!({ "metadata": { "managedFields": entries } }),
            "u1",
            &[],
        );
        assert_eq!(
            taken,
            Some(vec![ours(json!({ "f:new": {}, "f:old": {} })), person])
        );
        assert_eq!(
            take_over_fields(
                &json!({ "metadata": { "managedFields": taken } }),
                "u1",
                &[]
            ),
            None
        );
    }
}
