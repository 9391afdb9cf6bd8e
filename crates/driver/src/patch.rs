//! Builds JSON merge patches.

pub use json_patch::merge;
use serde_json::{Map, Value};

/// The merge patch that turns `old` into `new`, or `None` if they are the same. As in the patch
/// itself, a null field and an absent one are the same. `json-patch` applies merge patches, but its
/// `diff` only makes the other kind of patch.
pub fn between(old: &Value, new: &Value) -> Option<Value> {
    let (Value::Object(old_fields), Value::Object(new_fields)) = (old, new) else {
        return (old != new).then(|| new.clone());
    };
    let names = old_fields.keys().chain(new_fields.keys());
    let patch: Map<String, Value> = names
        .filter_map(|name| Some((name.clone(), between(&old[name], &new[name])?)))
        .collect();
    (!patch.is_empty()).then(|| patch.into())
}

/// Takes out of `live` what keeps `wanted` from being applied over it, going by the `field` that
/// the API server complained of.
///
/// An apply only merges. If someone gave our port another number, the merge has two ports of one
/// name; if a strategy's parameters were defaulted, they outlive the strategy.
pub fn clear_clash(live: &mut Value, wanted: &Value, field: &str) -> Option<()> {
    let (step, rest) = field.split_once('.').unwrap_or((field, ""));
    match step.split_once('[') {
        None if !rest.is_empty() => clear_clash(live.get_mut(step)?, &wanted[step], rest),
        // A field that we set ourselves is our own mistake.
        None if !wanted[step].is_null() => None,
        None => {
            let fields = live.as_object_mut()?;
            fields.remove(step)?;
            // Defaulting would put it back, unless the setting that calls for it changes too.
            let settings = wanted
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(_, value)| !value.is_object() && !value.is_array());
            fields.extend(settings.map(|(name, value)| (name.clone(), value.clone())));
            Some(())
        }
        Some((name, index)) => {
            let (items, ours) = (
                live.get_mut(name)?.as_array_mut()?,
                wanted[name].as_array()?,
            );
            let namesake = |item: &Value| ours.iter().find(|our| our["name"] == item["name"]);
            if rest.contains('[') {
                let item = items.get_mut(index.trim_end_matches(']').parse::<usize>().ok()?)?;
                return clear_clash(item, namesake(item)?, rest);
            }
            // Items that others added stay.
            items.retain(|item| namesake(item).is_none());
            items.splice(..0, ours.iter().cloned());
            Some(())
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_patch_holds_only_what_differs() {
        let old = json!({ "same": 1, "gone": 2, "nested": { "same": [1], "list": [1, 2] } });
        let new = json!({ "same": 1, "absent": null, "nested": { "same": [1], "list": [2] } });
        assert_eq!(
            between(&old, &new),
            Some(json!({ "gone": null, "nested": { "list": [2] } }))
        );
        assert_eq!(between(&old, &old), None);
    }

    #[test]
    fn a_renumbered_port_is_put_back_beside_what_others_added() {
        let pod = |ports: Value| json!({ "containers": [{ "name": "sidecar" }, { "name": "app", "ports": ports }] });
        let wanted =
            json!({ "containers": [{ "name": "app", "ports": [{ "name": "http", "port": 80 }] }] });
        let mut live = pod(json!([{ "name": "http", "port": 81 }, { "name": "debug", "port": 9 }]));
        clear_clash(&mut live, &wanted, "containers[1].ports[2].name").unwrap();
        assert_eq!(
            live,
            pod(json!([{ "name": "http", "port": 80 }, { "name": "debug", "port": 9 }]))
        );
    }

    #[test]
    fn a_leftover_field_goes_and_one_of_our_own_stays() {
        let wanted = json!({ "strategy": { "type": "Recreate" } });
        let mut live = json!({ "strategy": { "type": "RollingUpdate", "rollingUpdate": {} } });
        assert_eq!(clear_clash(&mut live, &wanted, "strategy.type"), None);
        clear_clash(&mut live, &wanted, "strategy.rollingUpdate").unwrap();
        assert_eq!(live, wanted);
    }
}
