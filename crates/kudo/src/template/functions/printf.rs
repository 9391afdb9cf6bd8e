//! `printf`. `gotmpl` formats one verb at a time, so that the result's size is checked as it grows.

use std::sync::LazyLock;

use gotmpl::{Template, Value as Operand, tmap};
use regex_lite::Regex;

use super::{Heap, Outcome, Value};
use crate::template::{budget, value::go_type};

/// What a verb costs beside its text.
const VERB_COST: usize = 256;
/// What a digit of a float costs. All are worked out, even those that `%g` then drops.
const DIGIT_COST: usize = 32;
/// Far above a float's 17 digits, and below where Rust's formatter panics.
const MAX_FLOAT_PRECISION: usize = 1000;

pub(super) fn format(heap: &Heap, format: &str, arguments: &[Value]) -> Outcome<String> {
    static VERB: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?s)%([-+# 0]*(?:\*|\d*)(?:\.(?:\*|\d*))?)(?:\[(\d+)\])?(.?)")
            .expect("the pattern is well formed")
    });
    heap.budget.spend(format.len() * 16)?;
    let mut text = String::new();
    let (mut copied, mut next, mut reordered) = (0, 0, false);
    for found in VERB.captures_iter(format) {
        let whole = found.get(0).map_or(0..0, |it| it.range());
        budget::append(&mut text, &format[copied..whole.start])?;
        copied = whole.end;

        let mut options = found[1].to_owned();
        while options.contains('*') {
            let Some(Value::Int(size)) = arguments.get(next) else {
                return Err("* wants an integer".into());
            };
            options = options.replacen('*', &size.to_string(), 1);
            next += 1;
        }
        if let Some(position) = found.get(2) {
            let position = position.as_str().parse::<usize>().ok();
            next = (position.and_then(|it| it.checked_sub(1)))
                .filter(|&index| index < arguments.len())
                .ok_or("a verb names an argument that is not there")?;
            reordered = true;
        }
        let piece = match (&found[3], arguments.get(next)) {
            ("%", _) => "%".into(),
            ("", _) => "%!(NOVERB)".into(),
            (verb, None) => format!("%!{verb}(MISSING)"),
            (verb, Some(argument)) => {
                next += 1;
                padded(heap, &options, verb, argument)?
            }
        };
        budget::append(&mut text, &piece)?;
    }
    budget::append(&mut text, &format[copied..])?;

    if !reordered && next < arguments.len() {
        for (index, extra) in arguments[next..].iter().enumerate() {
            text.push_str(if index == 0 { "%!(EXTRA " } else { ", " });
            budget::append(&mut text, &typed(heap, extra)?)?;
        }
        text.push(')');
    }
    Ok(text)
}

/// The text in double quotes, with Go's escapes.
pub(super) fn quoted(heap: &Heap, text: &str) -> Outcome<String> {
    one(heap, "", "q", &Value::Text(text.into()))
}

/// Covers what `gotmpl` leaves out: the precision of an integer, and zeros before a string.
fn padded(heap: &Heap, options: &str, verb: &str, argument: &Value) -> Outcome<String> {
    let options = if verb == "v" {
        &options.replace('+', "")
    } else {
        options
    };
    let (layout, precision) = options.split_once('.').unwrap_or((options, ""));
    let width = layout.trim_start_matches(['-', '+', '#', ' ', '0']);
    let flags = &layout[..layout.len() - width.len()];
    if matches!(argument, Value::Float(_)) && precision.starts_with(|c: char| c.is_ascii_digit()) {
        let digits = precision.parse().unwrap_or(usize::MAX);
        if digits > MAX_FLOAT_PRECISION {
            return Err(format!(
                "a float takes a precision of at most {MAX_FLOAT_PRECISION}"
            ));
        }
        heap.budget.spend(digits * DIGIT_COST)?;
    }
    match (argument, precision.parse::<u16>()) {
        (Value::Int(number), Ok(digits)) if "bdovxX".contains(verb) => {
            let is_signed = *number < 0 || flags.contains(['+', ' ']);
            let least = usize::from(digits) + usize::from(is_signed);
            let with_zeros = format!("{}0{least}", flags.replace('-', ""));
            let text = Value::Text(one(heap, &with_zeros, verb, argument)?.into());
            let side = if flags.contains('-') { "-" } else { "" };
            one(heap, &format!("{side}{width}"), "s", &text)
        }
        (Value::Float(_), Ok(_)) if verb == "v" => one(heap, options, "g", argument),
        (Value::Text(_), _) if flags.contains('0') && !flags.contains('-') => {
            let without_width = format!("{flags}{}", &options[layout.len()..]);
            let text = one(heap, &without_width, verb, argument)?;
            let width = usize::from(width.parse::<u16>().unwrap_or(0));
            heap.budget.spend(width)?;
            Ok(format!("{text:0>width$}"))
        }
        _ => one(heap, options, verb, argument),
    }
}

fn one(heap: &Heap, options: &str, verb: &str, argument: &Value) -> Outcome<String> {
    static PRINTF: LazyLock<Template> = LazyLock::new(|| {
        (Template::new("printf").parse("{{printf .format .argument}}"))
            .expect("the template is well formed")
    });
    let (verb, operand) = match (argument, verb) {
        (Value::Bool(truth), "t" | "v") => (verb, Operand::Bool(*truth)),
        (Value::Int(number), "v") => ("d", Operand::Int(*number)),
        (Value::Int(number), "b" | "c" | "d" | "o" | "q" | "x" | "X" | "U") => {
            (verb, Operand::Int(*number))
        }
        (Value::Float(number), "e" | "E" | "f" | "g" | "G") => (verb, Operand::Float(*number)),
        (Value::Text(text), "s" | "q" | "x" | "X") => (verb, Operand::String((**text).into())),
        (_, "v") | (Value::List(_) | Value::Dict(_) | Value::Time(_), "s") => {
            ("s", Operand::String((*heap.show(argument)?).into()))
        }
        (_, "T") => return Ok(go_type(argument).1.into()),
        (Value::List(_) | Value::Dict(_) | Value::Time(_), _) => {
            return Err(format!("%{verb} cannot format {}", argument.noun()));
        }
        _ => return Ok(format!("%!{verb}({})", typed(heap, argument)?)),
    };
    let size = operand.len().unwrap_or_default();
    let data = tmap! { "format" => format!("%{options}{verb}"), "argument" => operand };
    let text = PRINTF.execute_to_string(&data);
    let text = text.map_err(|_| format!("cannot format %{options}{verb}"))?;
    heap.budget.spend(VERB_COST + size + text.len())?;
    Ok(text)
}

/// How Go shows an argument that does not fit the format.
fn typed(heap: &Heap, value: &Value) -> Outcome<String> {
    let (_, name) = go_type(value);
    Ok(match value {
        Value::Nil => name.into(),
        _ => format!("{name}={}", heap.show(value)?),
    })
}
