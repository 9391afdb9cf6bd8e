//! Merges a release's values, and keeps those from Secrets out of sight.

use fleetward_driver::{Context, Invalid, Secrets, manifests::FILES, text, yaml::Reader};
use fleetward_manifests::{
    inputs::{Obstacle, entries},
    kinds::{CONFIG_MAPS, SECRETS},
};
use serde_json::{Map, Value, json};

use crate::spec::{Spec, ValuesSource};

const DEFAULT_KEY: &str = "values.yaml";
const READER: Reader = Reader {
    max_values: 250_000,
    max_bytes: 2 << 20,
    ..FILES
};
/// A smaller number is a count, and hiding it would garble every message.
const LEAST_SECRET_NUMBER: f64 = 1000.0;

/// `valuesFrom` in its order, and then `values`.
pub fn gather(context: &Context<'_>, spec: &Spec) -> Result<Value, Obstacle> {
    let mut values = json!({});
    for (index, source) in spec.values_from.iter().enumerate() {
        let more = read(context, &format!("spec.valuesFrom[{index}]"), source)?;
        if source.secret.is_some() {
            context.conceal(|secrets| add_all(secrets, &more, &Value::Null));
        }
        merge(&mut values, more);
    }
    merge(&mut values, spec.values.clone().unwrap_or_default().into());
    Ok(values)
}

fn read(context: &Context<'_>, field: &str, source: &ValuesSource) -> Result<Value, Obstacle> {
    let (resource, name) = match (&source.secret, &source.config_map) {
        (Some(name), None) => (SECRETS, name),
        (None, Some(name)) => (CONFIG_MAPS, name),
        _ => return Err(Invalid::new(field, "give either secret or configMap").into()),
    };
    let (key, kind) = (
        source.key.as_deref().unwrap_or(DEFAULT_KEY),
        resource.kind.kind.clone(),
    );
    let bytes = entries(context, field, resource, name)?.remove(key);
    let bytes = bytes.ok_or_else(|| {
        Obstacle::awaiting(
            field,
            &format!("waiting for {kind} {name} to have the key {key}"),
        )
    })?;
    let invalid =
        |problem: String| Invalid::new(field, format!("{kind} {name}, key {key}: {problem}"));
    let text = text::decode(&bytes).map_err(|it| invalid(it.to_string()))?;
    if let Some(pointer) = &source.pointer {
        if !pointer.starts_with('/') {
            return Err(
                invalid("its pointer must be a JSON pointer, such as /db/password".into()).into(),
            );
        }
        let keys = pointer
            .rsplit('/')
            .take(pointer.matches('/').count())
            .map(|it| it.replace("~1", "/").replace("~0", "~"));
        return Ok(keys.fold(Value::from(&*text), |value, key| json!({ key: value })));
    }
    let documents: Vec<Value> = READER
        .documents(&text)
        .map_err(|it| invalid(it.to_string()))?;
    documents
        .into_iter()
        .try_fold(json!({}), |mut all, document| {
            let is_map = document.is_object();
            merge(&mut all, document);
            is_map.then_some(all).ok_or_else(|| {
                invalid("it must be a map of values; for one value, give a pointer".into()).into()
            })
        })
}

/// As Helm merges files of values. A null stays, since it removes the chart's default.
fn merge(values: &mut Value, more: Value) {
    match (values, more) {
        (Value::Object(fields), Value::Object(more)) => {
            for (key, value) in more {
                merge(fields.entry(key).or_insert(Value::Null), value);
            }
        }
        (values, more) => *values = more,
    }
}

/// Hides those of a stored revision's `values` that the spec does not show. They may be from a Secret
/// that has changed since.
pub fn conceal_stored(context: &Context<'_>, values: &Value) {
    let spec: Map<String, Value> = context.instance.spec().unwrap_or_default();
    context.conceal(|secrets| add_all(secrets, values, spec.get("values").unwrap_or(&Value::Null)));
}

fn add_all(secrets: &mut Secrets, value: &Value, shown: &Value) {
    match value {
        _ if value == shown => {}
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, it)| add_all(secrets, it, &shown[key])),
        Value::Array(items) => items
            .iter()
            .for_each(|it| add_all(secrets, it, &Value::Null)),
        Value::String(text) => secrets.add(text),
        Value::Number(number) if number.as_f64() >= Some(LEAST_SECRET_NUMBER) => {
            secrets.add(&number.to_string());
            // Helm reads every number as a float, which Go prints so.
            let float = format!("{:e}", number.as_f64().unwrap_or_default());
            if let Some((digits, exponent)) = float.split_once('e') {
                secrets.add(&format!("{digits}e+{exponent:0>2}"));
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_hidden_as_a_template_prints_it() {
        let mut secrets = Secrets::default();
        add_all(
            &mut secrets,
            &json!({ "pin": 12_345_678, "key": "a<b>&c d~" }),
            &Value::Null,
        );
        // `u:a<b>&c d~`, as in a header.
        assert_eq!(secrets.hide("dTphPGI+JmMgZH4="), "dTp(hidden)4=");
        assert_eq!(
            secrets.hide("1.2345678e+07 and a%3Cb%3E%26c+d~"),
            "(hidden) and (hidden)"
        );
    }
}
