//! Go's own functions, and Sprig's for defaults and types.

use std::cmp::Ordering;

use super::{Call, Function, MANY, Outcome, Value, length, printf};
use crate::template::{budget, value::go_type};

pub(super) const FUNCTIONS: &[Function] = &[
    // An argument that decides `and` or `or` ends the call before it gets here.
    Function("and", 1..=MANY, last_argument),
    Function("or", 1..=MANY, last_argument),
    Function("not", 1..=1, is_empty),
    Function("eq", 2..=MANY, |c| is_among(c).map(Value::Bool)),
    Function("ne", 2..=2, |c| Ok(Value::Bool(!is_among(c)?))),
    Function("lt", 2..=2, |c| compare(c, Ordering::is_lt)),
    Function("le", 2..=2, |c| compare(c, Ordering::is_le)),
    Function("gt", 2..=2, |c| compare(c, Ordering::is_gt)),
    Function("ge", 2..=2, |c| compare(c, Ordering::is_ge)),
    Function("len", 1..=1, len),
    Function("index", 1..=MANY, index),
    Function("print", 0..=MANY, |c| c.new_text(print(c, false)?)),
    Function("println", 0..=MANY, |c| c.new_text(print(c, true)? + "\n")),
    Function("printf", 1..=MANY, |c| {
        c.new_text(printf::format(c.heap, c.text(0)?, &c.arguments[1..])?)
    }),
    Function("html", 0..=MANY, |c| escape(c, gotmpl::html_escape)),
    Function("js", 0..=MANY, |c| escape(c, gotmpl::js_escape)),
    Function("urlquery", 0..=MANY, |c| escape(c, gotmpl::url_encode)),
    Function("default", 1..=MANY, |c| {
        let given = c.arguments.get(1).filter(|it| it.is_true());
        Ok(given.unwrap_or(&c.arguments[0]).clone())
    }),
    Function("empty", 1..=1, is_empty),
    Function("coalesce", 0..=MANY, |c| {
        let found = c.arguments.iter().find(|it| it.is_true());
        Ok(found.cloned().unwrap_or(Value::Nil))
    }),
    Function("ternary", 3..=3, |c| match c.arguments[2] {
        Value::Bool(truth) => Ok(c.arguments[usize::from(!truth)].clone()),
        _ => c.mistyped(2, "a boolean"),
    }),
    Function("fail", 1..=1, |c| Err(c.text(0)?.to_owned())),
    Function("kindOf", 1..=1, |c| c.new_text(go_type(&c.arguments[0]).0)),
    Function("kindIs", 2..=2, |c| {
        Ok(Value::Bool(c.text(0)? == go_type(&c.arguments[1]).0))
    }),
    Function("typeOf", 1..=1, |c| c.new_text(go_type(&c.arguments[0]).1)),
    Function("typeIs", 2..=2, type_is),
    Function("typeIsLike", 2..=2, type_is),
    Function("deepEqual", 2..=2, |c| {
        let export = |index| c.heap.export(&c.arguments[index]);
        Ok(Value::Bool(export(0)? == export(1)?))
    }),
    Function("deepCopy", 1..=1, |c| {
        c.heap.import(&c.heap.export(&c.arguments[0])?)
    }),
];

fn last_argument(call: &Call<'_>) -> Outcome<Value> {
    (call.arguments.last().cloned()).ok_or_else(|| "wants an argument".into())
}

fn is_empty(call: &Call<'_>) -> Outcome<Value> {
    Ok(Value::Bool(!last_argument(call)?.is_true()))
}

fn is_among(call: &Call<'_>) -> Outcome<bool> {
    for other in &call.arguments[1..] {
        let equal = match (&call.arguments[0], other) {
            (Value::Nil, Value::Nil) => true,
            (Value::Nil, _) | (_, Value::Nil) => false,
            (Value::Bool(a), Value::Bool(b)) => a == b,
            (a, b) => order(a, b)? == Some(Ordering::Equal),
        };
        if equal {
            return Ok(true);
        }
    }
    Ok(false)
}

fn compare(call: &Call<'_>, holds: fn(Ordering) -> bool) -> Outcome<Value> {
    let order = order(&call.arguments[0], &call.arguments[1])?;
    Ok(Value::Bool(order.is_some_and(holds)))
}

fn order(a: &Value, b: &Value) -> Outcome<Option<Ordering>> {
    match (a, b) {
        (Value::Int(a), Value::Int(b)) => Ok(a.partial_cmp(b)),
        (Value::Float(a), Value::Float(b)) => Ok(a.partial_cmp(b)),
        (Value::Text(a), Value::Text(b)) => Ok(a.partial_cmp(b)),
        _ => Err(format!("cannot compare {} with {}", a.noun(), b.noun())),
    }
}

fn len(call: &Call<'_>) -> Outcome<Value> {
    match &call.arguments[0] {
        Value::Text(text) => Ok(length(text.len())),
        Value::List(list) => Ok(length(list.len())),
        Value::Dict(dict) => Ok(length(dict.borrow().len())),
        other => Err(format!("{} has no length", other.noun())),
    }
}

fn index(call: &Call<'_>) -> Outcome<Value> {
    let mut keys = call.arguments[1..].iter();
    keys.try_fold(call.arguments[0].clone(), |value, key| {
        let position = |at: &i64| usize::try_from(*at).unwrap_or(usize::MAX);
        let found = match (&value, key) {
            (Value::Dict(dict), Value::Text(key)) => {
                Some(dict.borrow().get(key).cloned().unwrap_or(Value::Nil))
            }
            (Value::List(list), Value::Int(at)) => list.get(position(at)).cloned(),
            (Value::Text(text), Value::Int(at)) => {
                (text.as_bytes().get(position(at))).map(|&byte| Value::Int(byte.into()))
            }
            _ => return Err(format!("cannot index {} with {}", value.noun(), key.noun())),
        };
        found.ok_or_else(|| "the index is out of range".into())
    })
}

/// Unless `always_spaced`, a space goes only between two arguments that are not strings.
fn print(call: &Call<'_>, always_spaced: bool) -> Outcome<String> {
    let is_text = |index: usize| matches!(call.arguments[index], Value::Text(_));
    let mut text = String::new();
    for (index, argument) in call.arguments.iter().enumerate() {
        if index > 0 && (always_spaced || !is_text(index - 1) && !is_text(index)) {
            text.push(' ');
        }
        budget::append(&mut text, &call.heap.show(argument)?)?;
    }
    Ok(text)
}

fn escape(call: &Call<'_>, escape: fn(&str) -> String) -> Outcome<Value> {
    call.new_text(escape(&print(call, false)?))
}

fn type_is(call: &Call<'_>) -> Outcome<Value> {
    Ok(Value::Bool(call.text(0)? == go_type(&call.arguments[1]).1))
}
