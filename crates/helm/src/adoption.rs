//! Takes over what another tool has installed, with no new password and no restart.
//!
//! A new render has other random values than the one that runs, and anyone in the release's namespace
//! can forge the stored one. So that only says where to look: where the two differ, the live value is
//! kept. Nothing is applied but what the chart renders, or what is there already.

use fleetward_driver::{Context, Halt, ObjectRef, encode_string_data, listing};
use serde_json::Value;

use crate::{objects::marked, release::Release, spec::Target};

/// Each names the chart and its version.
const CHART_LABELS: [&str; 2] = ["helm.sh/chart", "chart"];

/// The objects of `release`, with their names in the cluster.
pub fn named(
    context: &Context<'_>,
    target: &Target,
    release: &Release,
) -> Result<Vec<(ObjectRef, String, Value)>, Halt> {
    let mut named = Vec::new();
    for (place, object) in release.objects(context)? {
        let mut reference = listing::name(&place, &object)?;
        let namespace = reference
            .namespace
            .take()
            .unwrap_or_else(|| target.namespace.clone());
        reference.namespace = context
            .is_namespaced(&reference.kind)?
            .unwrap_or(true)
            .then_some(namespace);
        named.push((reference, place, object));
    }
    Ok(named)
}

/// The live objects of `release` that have its marks, in its order. `None` is one that has not, or is missing.
pub fn live(
    context: &Context<'_>,
    target: &Target,
    release: &Release,
) -> Result<Vec<Option<Value>>, Halt> {
    let objects = named(context, target, release)?;
    context.admit(objects.iter().map(|it| &it.0))?;
    context.load_inputs(objects.iter().map(|it| it.0.clone()))?;
    objects
        .iter()
        .map(|it| Ok(marked(context, target, true, &it.0)?.and_then(|it| it.decode().ok())))
        .collect()
}

/// Gives `fresh` the `live` value wherever it differs from `other`, which is a render of the same.
pub fn keep_live_values(
    context: &Context<'_>,
    target: &Target,
    fresh: &mut Release,
    other: &Release,
    live: &[Option<Value>],
) -> Result<(), Halt> {
    let others = match named(context, target, other) {
        Err(Halt::Invalid(_)) => Vec::new(),
        others => others?,
    };
    let mut objects = Vec::new();
    for ((reference, place, mut object), live) in
        named(context, target, fresh)?.into_iter().zip(live)
    {
        if let (Some(live), Some((.., other))) = (live, others.iter().find(|it| it.0 == reference))
        {
            let mut other = other.clone();
            if reference.kind == fleetward_driver::release::SECRET {
                [&mut object, &mut other]
                    .into_iter()
                    .for_each(encode_string_data);
            }
            keep(&mut object, &other, live);
        }
        objects.push((place, object));
    }
    fresh.set_objects(&objects);
    Ok(())
}

fn keep(fresh: &mut Value, other: &Value, live: &Value) {
    match (&mut *fresh, live) {
        (fresh, _) if fresh == other || other.is_null() => {}
        (Value::Object(fields), Value::Object(_)) => fields
            .iter_mut()
            .for_each(|(key, it)| keep(it, &other[key], &live[key])),
        (Value::Array(items), Value::Array(live)) => {
            for (index, item) in items.iter_mut().enumerate() {
                let namesake = live
                    .iter()
                    .find(|it| item["name"].is_string() && it["name"] == item["name"]);
                keep(
                    item,
                    &other[index],
                    namesake.or(live.get(index)).unwrap_or(&Value::Null),
                );
            }
        }
        (Value::String(_), Value::String(_)) | (Value::Number(_), Value::Number(_)) => {
            fresh.clone_from(live);
        }
        _ => {}
    }
}

/// Whether the `live` objects are of the same version of the chart as `release`, as far as labels tell.
pub fn has_same_chart(context: &Context<'_>, release: &Release, live: &[Option<Value>]) -> bool {
    let objects = release.objects(context).unwrap_or_default();
    let agrees = |fresh: &Value, live: &Value| {
        CHART_LABELS
            .iter()
            .all(|it| fresh["metadata"]["labels"][it] == live["metadata"]["labels"][it])
    };
    objects
        .iter()
        .zip(live)
        .all(|((_, fresh), live)| live.as_ref().is_none_or(|it| agrees(fresh, it)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_forged_render_adds_nothing_and_brings_no_value_of_its_own() {
        let mut fresh = json!({ "password": "new", "verbs": ["get"], "image": "a", "env": [{ "name": "KEY", "value": "new" }] });
        let forged = json!({ "password": "old", "verbs": ["*", "*"], "image": "a", "env": [{ "name": "KEY", "value": "forged" }], "extra": 1 });
        let live = json!({ "password": "old", "verbs": ["get"], "image": "drifted", "env": [{ "name": "OTHER" }, { "name": "KEY", "value": "old" }] });
        keep(&mut fresh, &forged, &live);
        assert_eq!(
            fresh,
            json!({ "password": "old", "verbs": ["get"], "image": "a", "env": [{ "name": "KEY", "value": "old" }] })
        );
    }
}
