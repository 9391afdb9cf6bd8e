//! Targets that render KUDO's templates.

use bolero::{Any, pick};
use fleetward_kudo::template::{self, Environment};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{edits, fuzz};

#[rustfmt::skip]
const ARGUMENTS: &[&str] = &[
    "0", "1", "2", "4", "7", "-1", "-9223372036854775808", "9223372036854775807", "253402207200",
    "1.5", "1e308", "(float64 `NaN`)", "true", "nil", "now", "(list)", "(dict)", ".Name",
    ".Params.LIST", ".Params.MAP", ".Params",
];

#[rustfmt::skip]
const TEXTS: &[&str] = &[
    "", "é🚀 aB_c 2x", "a,b\n c", "%-5.2f %[1]q %#v", "%0*.*d %+x %c %U", "(?i)(?P<n>a|é)*\\b", "$1${n}",
    "Mon Jan _2 15:04:05.000", "-1.5h", "aGk=",
];

/// Renders or fails on a line of the text, and the same way twice.
fn check(text: &str) -> bool {
    let data = json!({
        "Name": "shop",
        "Params": { "N": "3", "EMPTY": "", "NONE": null, "LIST": ["a", 2.0, null], "MAP": { "b": { "big": 1e6 } } },
    });
    let environment = Environment {
        seed: [1; 32],
        now: Timestamp::UNIX_EPOCH,
    };
    let outcome = template::render("t", text, &data, &environment);
    assert_eq!(outcome, template::render("t", text, &data, &environment));
    if let Err(error) = &outcome {
        // `gotmpl` turns a panic of its own into an error.
        assert!(
            !error.to_string().contains("printf: cannot format"),
            "{error}"
        );
    } else {
        assert_eq!(template::check("t", text), Ok(()));
    }
    outcome.is_ok()
}

#[test]
fn any_text_renders_or_is_refused() {
    let lines = include_str!("../../kudo/src/template/rendered-by-go.jsonl").lines();
    let cases = lines.map(|line| serde_json::from_str::<(String, Value)>(line).unwrap());
    let samples: Vec<_> = cases.map(|(text, _)| text).collect();
    let generate = || edits::text(&samples);
    fuzz(bolero::check!(), 1000, generate, |text| check(text));
}

#[test]
fn any_call_of_a_documented_function_renders_or_is_refused() {
    let manual = include_str!("../../../docs/kudo-packages.md");
    let table = manual
        .split_once("| For | Functions |")
        .unwrap()
        .1
        .split("\n\n")
        .next()
        .unwrap();
    let functions: Vec<_> = table.split('`').skip(1).step_by(2).collect();
    for name in &functions {
        assert_eq!(template::check("t", &format!("{{{{{name}}}}}")), Ok(()));
    }
    let generate = || format!("{{{{{}}}}}", call(&functions));
    fuzz(bolero::check!(), 3000, generate, |text| check(text));
}

fn call(functions: &[&str]) -> String {
    let name = match (0..10_u8).any() {
        0..9 => pick(functions),
        // It has a language of its own.
        _ => "printf",
    };
    let mut words = vec![name.to_owned()];
    for _ in 0..(1..=3_u8).any() {
        words.push(match (0..10_u8).any() {
            0..5 => (*pick(ARGUMENTS)).to_owned(),
            5..7 => json!(pick(TEXTS)).to_string(),
            7..9 => json!(edits::text(TEXTS)).to_string(),
            _ => format!("({})", call(functions)),
        });
    }
    words.join(" ")
}
