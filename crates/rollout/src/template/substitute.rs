//! References to values and to the cluster, in the strings of a parsed object.

use std::collections::BTreeMap;

use fleetward_driver::{Invalid, patch};
use fleetward_model::labels::{Labels, NAME_LABEL};
use serde_json::Value;

use crate::spec::Declared;

/// The value of each reference, by what is between its braces.
pub type Bindings<'a> = BTreeMap<&'a str, Value>;

enum Piece<'a> {
    Text(&'a str),
    Reference(&'a str),
}

/// `${HOME}` and the like are text, since scripts have them.
fn pieces(mut text: &str) -> Result<Vec<Piece<'_>>, &'static str> {
    let mut pieces = Vec::new();
    while let Some((before, after)) = text.split_once("${") {
        if let Some(before) = before.strip_suffix('$') {
            pieces.extend([Piece::Text(before), Piece::Text("${")]);
            text = after;
        } else if after.starts_with("values.") || after.starts_with("cluster.") {
            let (reference, rest) = after.split_once('}').ok_or("a reference lacks its }")?;
            pieces.extend([Piece::Text(before), Piece::Reference(reference)]);
            text = rest;
        } else {
            pieces.extend([Piece::Text(before), Piece::Text("${")]);
            text = after;
        }
    }
    pieces.push(Piece::Text(text));
    pieces.retain(|it| !matches!(it, Piece::Text("")));
    Ok(pieces)
}

/// How one reference is used.
#[derive(Debug)]
pub struct Uses {
    /// The first field that has it.
    pub field: String,
    /// The first in which it is part of a longer text, or of a key.
    pub in_text: Option<String>,
    pub count: usize,
}

/// Adds the references in `value`, which is at `field`, to `found`.
pub fn find(
    value: &Value,
    field: &mut String,
    found: &mut BTreeMap<String, Uses>,
) -> Result<(), Invalid> {
    let length = field.len();
    match value {
        Value::String(text) => find_in_text(text, false, field, found)?,
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                field.extend(["[", &index.to_string(), "]"]);
                find(item, field, found)?;
                field.truncate(length);
            }
        }
        Value::Object(fields) => {
            for (key, value) in fields {
                field.extend([".", key]);
                find_in_text(key, true, field, found)?;
                find(value, field, found)?;
                field.truncate(length);
            }
        }
        _ => {}
    }
    Ok(())
}

fn find_in_text(
    text: &str,
    is_key: bool,
    field: &str,
    found: &mut BTreeMap<String, Uses>,
) -> Result<(), Invalid> {
    let pieces = pieces(text).map_err(|problem| Invalid::new(field, problem))?;
    for piece in &pieces {
        let Piece::Reference(reference) = piece else {
            continue;
        };
        if reference.starts_with("cluster.") && label_of(reference).is_none() {
            let problem = "a cluster has only ${cluster.name} and ${cluster.labels.KEY}";
            return Err(Invalid::new(field, problem));
        }
        let first = || Uses {
            field: field.into(),
            in_text: None,
            count: 0,
        };
        let uses = found.entry((*reference).into()).or_insert_with(first);
        uses.count += 1;
        if is_key || pieces.len() > 1 {
            uses.in_text.get_or_insert_with(|| field.into());
        }
    }
    Ok(())
}

/// The key of the label that `reference` stands for, if it does.
pub fn label_of(reference: &str) -> Option<&str> {
    match reference {
        "cluster.name" => Some(NAME_LABEL),
        _ => reference.strip_prefix("cluster.labels."),
    }
}

/// `values`, with the overrides that match `labels`. Maps are merged, and anything else is replaced.
pub fn values_for(declared: &Declared, labels: &Labels) -> Value {
    let mut values = Value::Object(declared.values.clone());
    for it in declared
        .overrides
        .iter()
        .filter(|it| it.clusters.matches(labels))
    {
        patch::merge(&mut values, &Value::Object(it.values.clone()));
    }
    values
}

/// What `reference` stands for in a cluster with these `values` and `labels`.
pub fn look_up(reference: &str, values: &Value, labels: &Labels) -> Option<Value> {
    if let Some(key) = label_of(reference) {
        return labels.get(key).map(|it| it.as_str().into());
    }
    let found = reference
        .split('.')
        .skip(1)
        .try_fold(values, |value, key| value.get(key));
    found.filter(|it| !it.is_null()).cloned()
}

/// `value`, with each reference replaced. What a reference gives is not searched for others.
pub fn substitute(value: &Value, bindings: &Bindings<'_>) -> Value {
    match value {
        Value::String(text) => match &*pieces(text).unwrap_or_default() {
            [Piece::Reference(reference)] => bindings[reference].clone(),
            pieces => joined(pieces, bindings).into(),
        },
        Value::Array(items) => items.iter().map(|it| substitute(it, bindings)).collect(),
        Value::Object(fields) => {
            let key = |text| joined(&pieces(text).unwrap_or_default(), bindings);
            fields
                .iter()
                .map(|(text, it)| (key(text), substitute(it, bindings)))
                .collect()
        }
        other => other.clone(),
    }
}

fn joined(pieces: &[Piece<'_>], bindings: &Bindings<'_>) -> String {
    let text = |piece: &Piece<'_>| match piece {
        Piece::Text(text) => (*text).to_owned(),
        Piece::Reference(reference) => match &bindings[reference] {
            Value::String(text) => text.clone(),
            scalar => scalar.to_string(),
        },
    };
    pieces.iter().map(text).collect()
}
