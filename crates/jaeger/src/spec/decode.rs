//! Decodes a spec, and names the exact field when that fails.

use fleetward_driver::Invalid;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Common, FreeForm, Scalable, Scheduled, Server, Spec, size};

impl Spec {
    pub fn decode(fields: FreeForm) -> Result<Self, Invalid> {
        let mut json = Value::Object(fields);
        size::check(&json)?;
        drop_nulls(&mut json);
        let mut spec: Self = decode("spec", &json).map_err(|coarse| sharpen(coarse, &json))?;
        spec.unknown_fields = unknown_fields("spec", &json, &json!(spec));
        spec.drop_reserved_labels();
        Ok(spec)
    }
}

fn decode<T: DeserializeOwned>(field: &str, json: &Value) -> Result<T, Invalid> {
    serde_path_to_error::deserialize(json).map_err(|error| {
        let path = error.path();
        let field = match path.iter().len() {
            0 => field.into(),
            _ => format!("{field}.{path}"),
        };
        Invalid::new(field, in_plain_words(error.inner().to_string()))
    })
}

/// Serde names what it expected by Rust's types, which mean nothing to the author of a spec.
fn in_plain_words(problem: String) -> String {
    let Some((found, expected)) = problem.rsplit_once(", expected ") else {
        return problem;
    };
    let expected = match expected {
        "i32" | "i64" => "a whole number",
        "u32" | "u64" => "a whole number that is not negative",
        "u16" => "a port number",
        "a sequence" => "a list",
        "Quantity" => "a quantity",
        "IntOrString" => "a number or a string",
        name if name.starts_with("struct ") || name.starts_with(char::is_uppercase) => "a map",
        plain => plain,
    };
    format!("{found}, expected {expected}")
}

/// The paths of the fields of `given` that did not survive decoding it into `kept`.
fn unknown_fields(path: &str, given: &Value, kept: &Value) -> Vec<String> {
    match (given, kept) {
        (Value::Object(given), Value::Object(kept)) => {
            let within = |(name, value): (&String, &Value)| match kept.get(name) {
                None => vec![format!("{path}.{name}")],
                Some(_) if size::is_free_form(name) => Vec::new(),
                Some(kept) => unknown_fields(&format!("{path}.{name}"), value, kept),
            };
            given.iter().flat_map(within).collect()
        }
        (Value::Array(given), Value::Array(kept)) => {
            let items = given.iter().zip(kept).enumerate();
            items
                .flat_map(|(n, (given, kept))| unknown_fields(&format!("{path}[{n}]"), given, kept))
                .collect()
        }
        _ => Vec::new(),
    }
}

/// Serde buffers flattened fields, so a mistake in one is reported at the block around it.
/// Decoding that block as the flattened part alone meets the same mistake, at its own path.
fn sharpen(coarse: Invalid, spec: &Value) -> Invalid {
    let field = &coarse.field;
    let block = field.split('.').skip(1).fold(spec, |json, key| &json[key]);
    let attempts = [
        decode::<Common>(field, block).err(),
        decode::<Server>(field, block).err(),
        decode::<Scalable>(field, block).err(),
        decode::<Scheduled>(field, block).err(),
    ];
    let mut errors = attempts.into_iter().flatten();
    let sharp = errors.find(|sharp| sharp.problem == coarse.problem);
    sharp.unwrap_or(coarse)
}

/// A null field is an unset one, except in options, which may be free JSON.
fn drop_nulls(json: &mut Value) {
    match json {
        Value::Object(fields) => fields.retain(|name, value| {
            if name != "options" {
                drop_nulls(value);
            }
            !value.is_null()
        }),
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    fn schema() -> Value {
        crate::kinds::crds()[0]["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"].take()
    }

    /// A value with every property that `schema` names.
    fn sample(schema: &Value) -> Value {
        match schema["type"].as_str() {
            Some("object") => {
                let properties = schema["properties"].as_object().into_iter().flatten();
                properties
                    .map(|(name, schema)| (name.clone(), sample(schema)))
                    .collect()
            }
            Some("array") => json!([sample(&schema["items"])]),
            Some("boolean") => json!(true),
            Some("string") => json!(""),
            _ => json!(1),
        }
    }

    /// Calls `visit` with the JSON pointer and schema of everything that `schema` describes.
    fn walk(pointer: &str, schema: &Value, visit: &mut impl FnMut(&str, &Value)) {
        visit(pointer, schema);
        for (name, schema) in schema["properties"].as_object().into_iter().flatten() {
            walk(&format!("{pointer}/{name}"), schema, visit);
        }
        if let Some(items) = schema.get("items") {
            walk(&format!("{pointer}/0"), items, visit);
        }
    }

    fn decoded(spec: Value) -> Result<Value, Invalid> {
        Spec::decode(serde_json::from_value(spec).unwrap()).map(|spec| json!(spec))
    }

    #[test]
    fn the_crd_and_the_types_have_the_same_fields() {
        let schema = schema();
        let spec = decoded(sample(&schema)).unwrap();
        walk("", &schema, &mut |pointer, schema| {
            if let Some(properties) = schema["properties"].as_object() {
                let fields = spec.pointer(pointer).unwrap().as_object().unwrap();
                assert_eq!(
                    fields.keys().collect::<Vec<_>>(),
                    properties.keys().collect::<Vec<_>>(),
                    "{pointer}"
                );
            }
        });
    }

    #[test]
    fn a_value_of_the_wrong_type_fails_with_its_path() {
        let schema = schema();
        let valid = sample(&schema);
        walk("", &schema, &mut |pointer, schema| {
            if !pointer.is_empty() {
                let mut spec = valid.clone();
                *spec.pointer_mut(pointer).unwrap() = if schema["type"] == "boolean" {
                    json!(1)
                } else {
                    json!(true)
                };
                let path = format!("spec{}", pointer.replace("/0", "[0]").replace('/', "."));
                let Invalid { field, problem } = decoded(spec).unwrap_err();
                assert_eq!(field, path);
                let jargon = ["struct", "32", "64", "16", "sequence"];
                assert!(
                    !jargon.iter().any(|word| problem.contains(word)),
                    "{problem}"
                );
            }
        });
    }

    #[test]
    fn no_field_of_the_crd_is_unknown() {
        let spec = Spec::decode(serde_json::from_value(sample(&schema())).unwrap());
        assert_eq!(spec.unwrap().unknown_fields, [""; 0]);
    }

    #[test]
    fn nulls_are_unset_fields() {
        let spec =
            json!({ "agent": null, "labels": null, "storage": { "type": null, "options": null } });
        assert_eq!(decoded(spec), decoded(json!({})));
    }
}
