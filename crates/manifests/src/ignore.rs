//! Leaves the fields of `spec.ignore` to others, from the moment that they take them.
//!
//! Leaving such a field out from the start would lose its first value, and taking it out of a later
//! apply would delete it for as long as it is still ours.

use fleetward_driver::fields;
use serde_json::Value;

/// On a child: the pointers to its ignored fields, as JSON. A child is read in a watch, far from its set.
pub const POINTERS: &str = "fleetward.io/ignore";

/// The pointers that `pattern` stands for in `manifest`.
pub fn expand(manifest: &Value, pattern: &str) -> Vec<String> {
    let Some((head, tail)) = pattern
        .match_indices("/*")
        .map(|(at, _)| (&pattern[..at], &pattern[at + 2..]))
        .find(|(_, tail)| tail.is_empty() || tail.starts_with('/'))
    else {
        return Vec::from_iter(manifest.pointer(pattern).map(|_| pattern.into()));
    };
    let members: Vec<(String, &Value)> = match manifest.pointer(head) {
        Some(Value::Array(items)) => (0..).map(|it: usize| it.to_string()).zip(items).collect(),
        Some(Value::Object(fields)) => (fields
            .iter()
            .map(|(key, it)| (key.replace('~', "~0").replace('/', "~1"), it)))
        .collect(),
        _ => Vec::new(),
    };
    let within = |(key, member): (String, &Value)| {
        expand(member, tail)
            .into_iter()
            .map(move |rest| format!("{head}/{key}{rest}"))
    };
    members.into_iter().flat_map(within).collect()
}

/// The ignored fields of `live` that are not ours any more.
pub fn taken_in(live: &Value) -> Vec<String> {
    let listed = live["metadata"]["annotations"][POINTERS].as_str();
    let Some(mut pointers) = listed.and_then(|it| serde_json::from_str::<Vec<String>>(it).ok())
    else {
        return Vec::new();
    };
    let entries = || fields::entries(live);
    let has = |entry: &Value, pointer: &str| owns(&entry["fieldsV1"], live, pointer);
    pointers.retain(|pointer| {
        let is_ours = entries().any(|it| fields::is_ours(it) && has(it, pointer));
        // Within a map or a list, others may have taken a part.
        let is_whole = live
            .pointer(pointer)
            .is_some_and(|it| !it.is_object() && !it.is_array());
        !is_ours || (!is_whole && entries().any(|it| !fields::is_ours(it) && has(it, pointer)))
    });
    pointers
}

/// Whether the `FieldsV1` tree `node` of `live` has anything at `pointer`.
fn owns(mut node: &Value, mut live: &Value, pointer: &str) -> bool {
    for step in steps(pointer) {
        // A node with no members stands for the whole value.
        let Some(members) = node.as_object().filter(|it| !it.is_empty()) else {
            return node.is_object();
        };
        let item = step.parse::<usize>().ok().and_then(|index| live.get(index));
        let is_its_key = |member: &str, item| {
            let key = member
                .strip_prefix("k:")
                .and_then(|it| serde_json::from_str(it).ok());
            key.is_some_and(|key| fields::has_key(item, &key))
        };
        let member = match item {
            Some(item) => members
                .iter()
                .find(|(member, _)| is_its_key(member, item))
                .map(|it| it.1),
            None => members.get(&format!("f:{step}")),
        };
        (node, live) = (member.unwrap_or(&Value::Null), item.unwrap_or(&live[&step]));
    }
    node.is_object()
}

/// Takes the field at `pointer` out of `manifest`. An item of a list stays, or the others would shift.
pub fn remove(manifest: &mut Value, pointer: &str) -> Option<Value> {
    let (parent, _) = pointer.rsplit_once('/')?;
    let siblings = manifest.pointer_mut(parent)?.as_object_mut()?;
    let removed = siblings.remove(&steps(pointer).last()?);
    // An empty map would be recorded as ours, and pass for all that is in it.
    if siblings.is_empty() {
        remove(manifest, parent);
    }
    removed
}

fn steps(pointer: &str) -> impl Iterator<Item = String> {
    pointer
        .split('/')
        .skip(1)
        .map(|it| it.replace("~1", "/").replace("~0", "~"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_star_stands_for_each_key_or_item_that_has_the_rest() {
        let manifest =
            json!({ "hooks": [{ "ca": 1 }, {}, { "ca": 3 }], "data": { "a/b": 1, "*c": 2 } });
        assert_eq!(
            expand(&manifest, "/hooks/*/ca"),
            ["/hooks/0/ca", "/hooks/2/ca"]
        );
        assert_eq!(expand(&manifest, "/data/*"), ["/data/*c", "/data/a~1b"]);
        assert_eq!(expand(&manifest, "/data/*c"), ["/data/*c"]);
        assert!(expand(&manifest, "/none/*").is_empty());
    }

    #[test]
    fn a_field_is_taken_once_our_entry_lacks_it() {
        let ours = json!({ "f:hooks": { r#"k:{"name":"a"}"#: { "f:ca": {} }, r#"k:{"name":"b"}"#: { "f:name": {} } } });
        let live = json!({
            "metadata": {
                "annotations": { POINTERS: r#"["/hooks/0/ca", "/hooks/1/ca"]"# },
                "managedFields": [{ "manager": "fleetward", "operation": "Apply", "fieldsV1": ours }],
            },
            "hooks": [{ "name": "a", "ca": "x" }, { "name": "b", "ca": "y" }],
        });
        assert_eq!(taken_in(&live), ["/hooks/1/ca"]);
    }
}
