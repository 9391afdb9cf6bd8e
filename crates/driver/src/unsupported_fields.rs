//! Takes out of a manifest what only an apply refuses.
//!
//! A create drops a field that the kind lacks, and takes a list with two items of one key. Manifests
//! that were written for it can have both. Only the API server knows a kind's schema, so its
//! complaints say what must go. They are noted on the child, so that what went is no drift.

use serde_json::{Deserializer, Map, Value};

use crate::{environment::is_same_environment, fields::has_key, marks::LEFT_OUT};

const UNKNOWN_FIELD: &str = ": field not declared in schema";
const DUPLICATE_KEY: &str = ": duplicate entries for key ";
const FORMAT: &str = "v1:";

/// Takes out what the error `message` complains of, and notes that. Returns whether there was any.
pub fn strip(manifest: &mut Value, message: &str) -> bool {
    // Each complaint starts with the dot of its path.
    let (_, list) = message.split_once(": .").unwrap_or_default();
    let complaints = list.split(", .").map(|complaint| format!(".{complaint}"));
    let met: Vec<String> = complaints.filter(|it| meet(manifest, it)).collect();
    if !met.is_empty() {
        let note = &mut manifest["metadata"]["annotations"][LEFT_OUT];
        let earlier = note.as_str().unwrap_or(FORMAT);
        *note = format!("{earlier}\n{}", met.join("\n")).into();
    }
    !met.is_empty()
}

/// Takes out what was taken out of the child that has this `note`.
pub fn strip_again(manifest: &mut Value, note: &str) {
    for complaint in note.strip_prefix(FORMAT).unwrap_or_default().lines() {
        meet(manifest, complaint);
    }
}

fn meet(manifest: &mut Value, complaint: &str) -> bool {
    if let Some(path) = complaint.strip_suffix(UNKNOWN_FIELD) {
        return edit(manifest, path, &|fields, name| {
            fields.remove(name).is_some()
        });
    }
    let Some((path, key)) = complaint.split_once(DUPLICATE_KEY) else {
        return false;
    };
    let Some((key, _)) = item_key(key) else {
        return false;
    };
    edit(manifest, path, &|fields, name| match fields.get_mut(name) {
        Some(Value::Array(items)) => drop_repeats(items, &key, name == "env"),
        _ => false,
    })
}

/// Leaves one of the `items` with `key`, if the list then means the same. Otherwise the server's
/// complaint stands: a port under two names, say, cannot be applied.
fn drop_repeats(items: &mut Vec<Value>, key: &Value, is_environment: bool) -> bool {
    let places: Vec<usize> = (0..items.len())
        .filter(|&place| has_key(&items[place], key))
        .collect();
    let [first, .., last] = places[..] else {
        return false;
    };
    let keeping = |kept: usize| -> Vec<Value> {
        let items = items.iter().enumerate();
        let left = items.filter(|(place, item)| *place == kept || !has_key(item, key));
        left.map(|(_, item)| item.clone()).collect()
    };
    let means_the_same = |shorter: &Vec<Value>| {
        if is_environment {
            is_same_environment(items, shorter)
        } else {
            places.iter().all(|&place| items[place] == items[last])
        }
    };
    let shorter = [last, first].into_iter().map(keeping).find(means_the_same);
    shorter.map(|shorter| *items = shorter).is_some()
}

type Change<'a> = &'a dyn Fn(&mut Map<String, Value>, &str) -> bool;

/// Calls `change` for the field at `path`, such as `.spec.ports[port=80].name`, with its parent.
fn edit(value: &mut Value, path: &str, change: Change<'_>) -> bool {
    match (value, path.strip_prefix('.')) {
        (Value::Object(fields), Some(name)) if fields.contains_key(name) => change(fields, name),
        // A name may have dots in it.
        (Value::Object(fields), Some(path)) => fields.iter_mut().any(|(name, value)| {
            let rest = path.strip_prefix(name.as_str());
            rest.is_some_and(|rest| edit(value, rest, change))
        }),
        (Value::Array(items), None) => match item_key(path) {
            Some((key, rest)) => {
                let mut namesakes = items.iter_mut().filter(|item| has_key(item, &key));
                namesakes.any(|item| edit(item, rest, change))
            }
            None => item_index(path)
                .and_then(|(index, rest)| Some(edit(items.get_mut(index)?, rest, change)))
                .unwrap_or_default(),
        },
        _ => false,
    }
}

/// Reads `[port=80,protocol="TCP"]`, and returns the text after it too.
fn item_key(path: &str) -> Option<(Value, &str)> {
    let (mut key, mut rest) = (Map::new(), path.strip_prefix('[')?);
    loop {
        let (name, text) = rest
            .split_once('=')
            .filter(|(name, _)| !name.contains(']'))?;
        let mut values = Deserializer::from_str(text).into_iter();
        key.insert(name.into(), values.next()?.ok()?);
        match text[values.byte_offset()..].split_at_checked(1)? {
            ("]", after) => return Some((key.into(), after)),
            (_, after) => rest = after,
        }
    }
}

/// Reads `[2]`, and returns the text after it too.
fn item_index(path: &str) -> Option<(usize, &str)> {
    let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
    Some((index.parse().ok()?, rest))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_the_server_complains_of_goes_and_the_note_repeats_that() {
        let written = json!({ "spec": {
            "a.test/b": 1,
            "a": { "test/c": 1 },
            "ports": [{ "port": 80, "odd": 1 }, { "port": 81, "odd": 1 }],
            "rules": [{ "odd": 1 }, { "odd": 1 }],
            "env": [{ "name": "A", "value": "1" }, { "name": "B" }, { "name": "A", "value": "2" }],
        } });
        let mut manifest = written.clone();
        let start = "it does not fit the schema: ";
        assert!(strip(
            &mut manifest,
            &format!("{start}.spec.a.test/b{UNKNOWN_FIELD}")
        ));
        let several = [
            format!(r#"{start}.spec.ports[port=80,protocol="TCP"].odd{UNKNOWN_FIELD}"#),
            format!(".spec.rules[1].odd{UNKNOWN_FIELD}"),
            format!(r#".spec.env{DUPLICATE_KEY}[name="A"]"#),
            ".spec.a: expected string".into(),
        ]
        .join(", ");
        assert!(strip(&mut manifest, &several));
        assert!(!strip(&mut manifest, &several));
        let expected = json!({
            "a": { "test/c": 1 },
            "ports": [{ "port": 80 }, { "port": 81, "odd": 1 }],
            "rules": [{ "odd": 1 }, {}],
            "env": [{ "name": "B" }, { "name": "A", "value": "2" }],
        });
        assert_eq!(manifest["spec"], expected);

        let (note, mut again) = (&manifest["metadata"]["annotations"][LEFT_OUT], written);
        strip_again(&mut again, note.as_str().unwrap());
        assert_eq!(again["spec"], expected);
    }

    #[test]
    fn a_repeated_item_goes_only_if_the_list_then_means_the_same() {
        let shed_from = |field: &str, key: &str, items: Value| {
            let mut manifest = json!({ field: items });
            let complaint = format!("it does not fit: .{field}{DUPLICATE_KEY}[{key}]");
            strip(&mut manifest, &complaint).then(|| manifest[field].take())
        };
        let port = |name| json!({ "port": 80, "name": name });
        let ports = |items| shed_from("ports", "port=80", items);
        assert_eq!(
            ports(json!([port("a"), port("a")])),
            Some(json!([port("a")]))
        );
        assert_eq!(ports(json!([port("a"), port("b")])), None);

        let (a, b) = (
            |value| json!({ "name": "A", "value": value }),
            json!({ "name": "B", "value": "$(A)" }),
        );
        let env = |items| shed_from("env", r#"name="A""#, items);
        assert_eq!(env(json!([a("1"), b, a("1")])), Some(json!([a("1"), b])));
        assert_eq!(env(json!([a("1"), b, a("2")])), None);
    }
}
