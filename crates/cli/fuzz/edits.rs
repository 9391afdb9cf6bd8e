//! Generates small edits of texts and of JSON. bolero makes every choice.
//!
//! Once its bytes run out it always takes the first alternative, so that one must lead to an end.

use std::ops::Range;

use bolero::{Any, any, pick};
use fleetward_kudo::yaml;
use serde_json::{Value, json};

/// Syntax, invisible characters, and numbers at the edges of their types.
#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    "\n", "\n  ", "\r", "\t", " ", ": ", "- ", "? ", ",", "#", "[", "]", "{", "}", "\"", "'", "`",
    "\\", "|", "|+2", ">-", "&a ", "*a", "<<: ", "!!binary ", "!!int ", "! ", "\n---\n", "\n...\n",
    "%", "=", "/", ".", "*", "$(", "{{", "}}", "(", ")", "~", "null", "yes", "", "é", "🚀", "\0",
    "\u{1b}", "\u{7f}", "\u{85}", "\u{a0}", "\u{2028}", "\u{feff}", "\u{ffff}", "\\u0000", "\\x7f",
    "\\N", "\\L", "\\uFFFE", "\\ud83d", "0", "-1", "0x", "1e999", ".nan", "65536", "2147483647",
    "4294967296", "9223372036854775807", "-9223372036854775808", "18446744073709551615",
    "9999999999999h", "1.5s", "1Gi", "2001-02-30",
];

/// One of `samples`, with a few edits.
pub fn text(samples: &[impl AsRef<str>]) -> String {
    let mut text = pick(samples).as_ref().to_owned();
    for _ in 0..(1..=3_u8).any() {
        let range = span(&text);
        let old = &text[range.clone()];
        let new = match (0..40_u8).any() {
            0..5 => String::new(),
            5..9 => old.repeat(2),
            9 => old.repeat(300),
            10..16 => {
                let other = pick(samples).as_ref();
                other[span(other)].to_owned()
            }
            16..18 => any::<char>().into(),
            18..25 => (*pick(FRAGMENTS)).to_owned(),
            _ => [pick(FRAGMENTS), old].concat(),
        };
        text.replace_range(range, &new);
    }
    text
}

fn span(text: &str) -> Range<usize> {
    let start = text.floor_char_boundary((0..=text.len()).any());
    start..text.floor_char_boundary(start + pick(&[0, 1, 2, 5, 13, 40]))
}

/// Edits one place in `value`. Most edits keep its type, so that they get past decoding.
pub fn json(value: &mut Value, donor: &Value) {
    let descends = (0..10_u8).any() < 9;
    match value {
        Value::Object(fields) if descends => {
            let donated = donor.as_object().into_iter().flatten();
            let names = fields.iter().chain(donated).map(|it| it.0.clone());
            let names: Vec<_> = names.collect();
            if names.is_empty() {
                return;
            }
            let name = pick(&names);
            match (fields.get_mut(name), (0..20_u8).any()) {
                (None, _) => drop(fields.insert(name.clone(), donor[name].clone())),
                (Some(field), 0..18) => json(field, &donor[name]),
                (Some(_), 18) => drop(fields.remove(name)),
                (Some(field), _) => {
                    let copy = field.clone();
                    fields.insert(text(&[name]), copy);
                }
            }
        }
        Value::Array(items) if descends && !items.is_empty() => {
            let index = (0..items.len()).any();
            match (0..8_u8).any() {
                0..7 => json(&mut items[index], &donor[index]),
                _ => items.push(items[index].clone()),
            }
        }
        Value::String(old) if descends => *old = text(&[old.as_str(), ""]),
        Value::Bool(truth) if descends => *truth = !*truth,
        Value::Number(_) if descends => {
            let edges = [0, 1, 2, -1, i32::MAX.into(), u32::MAX.into(), i64::MAX];
            *value = json!(pick(&edges));
        }
        _ => {
            let others =
                json!([null, true, 0, 1e300, u64::MAX, "", [], {}, [null], [value], { "": value }]);
            *value = pick(others.as_array().unwrap()).clone();
        }
    }
}

/// `sample`, which is YAML or JSON, edited either as a text or as a tree.
pub fn document(sample: &str) -> String {
    match yaml::parse(sample) {
        Ok(mut value) if any() => {
            json(&mut value, &Value::Null);
            value.to_string()
        }
        _ => text(&[sample]),
    }
}
