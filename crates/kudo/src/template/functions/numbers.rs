//! Sprig's arithmetic. Any value passes for a number, as zero if need be, and integers wrap.

use std::iter::successors;

use super::{Call, Function, MANY, Outcome, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("int", 1..=1, |c| Ok(Value::Int(int(&c.arguments[0])))),
    Function("int64", 1..=1, |c| Ok(Value::Int(int(&c.arguments[0])))),
    Function("atoi", 1..=1, |c| {
        Ok(Value::Int(c.text(0)?.parse().unwrap_or(0)))
    }),
    Function("float64", 1..=1, |c| Ok(as_float(c, |it| it))),
    Function("toDecimal", 1..=1, |c| {
        let octal = c.heap.show(&c.arguments[0])?;
        Ok(Value::Int(i64::from_str_radix(&octal, 8).unwrap_or(0)))
    }),
    Function("add1", 1..=1, |c| {
        Ok(Value::Int(int(&c.arguments[0]).wrapping_add(1)))
    }),
    Function("add", 0..=MANY, |c| Ok(fold(c, i64::wrapping_add))),
    Function("sub", 2..=2, |c| Ok(fold(c, i64::wrapping_sub))),
    Function("mul", 1..=MANY, |c| Ok(fold(c, i64::wrapping_mul))),
    Function("div", 2..=2, |c| divide(c, i64::wrapping_div)),
    Function("mod", 2..=2, |c| divide(c, i64::wrapping_rem)),
    Function("min", 1..=MANY, |c| Ok(fold(c, i64::min))),
    Function("max", 1..=MANY, |c| Ok(fold(c, i64::max))),
    Function("biggest", 1..=MANY, |c| Ok(fold(c, i64::max))),
    Function("floor", 1..=1, |c| Ok(as_float(c, f64::floor))),
    Function("ceil", 1..=1, |c| Ok(as_float(c, f64::ceil))),
    Function("round", 2..=3, round),
    Function("until", 1..=1, |c| {
        sequence(c, 0, c.int(0)?, c.int(0)?.signum())
    }),
    Function("untilStep", 3..=3, |c| {
        sequence(c, c.int(0)?, c.int(1)?, c.int(2)?)
    }),
];

#[expect(clippy::cast_possible_truncation, reason = "Go truncates too")]
fn int(value: &Value) -> i64 {
    match value {
        Value::Int(number) => *number,
        Value::Float(number) => *number as i64,
        Value::Text(text) => text.parse().unwrap_or(0),
        Value::Bool(truth) => (*truth).into(),
        _ => 0,
    }
}

#[expect(clippy::cast_precision_loss, reason = "Go rounds too")]
fn float(value: &Value) -> f64 {
    match value {
        Value::Float(number) => *number,
        Value::Text(text) => text.parse().unwrap_or(0.0),
        other => int(other) as f64,
    }
}

fn as_float(call: &Call<'_>, map: fn(f64) -> f64) -> Value {
    Value::Float(map(float(&call.arguments[0])))
}

fn fold(call: &Call<'_>, combine: fn(i64, i64) -> i64) -> Value {
    Value::Int(call.arguments.iter().map(int).reduce(combine).unwrap_or(0))
}

fn divide(call: &Call<'_>, divide: fn(i64, i64) -> i64) -> Outcome<Value> {
    if int(&call.arguments[1]) == 0 {
        return Err("division by zero".into());
    }
    Ok(fold(call, divide))
}

/// The fraction of a negative number is below any threshold, so it always rounds down.
fn round(call: &Call<'_>) -> Outcome<Value> {
    let scale = 10_f64.powf(float(&Value::Int(call.int(1)?)));
    let scaled = float(&call.arguments[0]) * scale;
    let up = scaled.fract() >= call.arguments.get(2).map_or(0.5, float);
    let rounded = if up { scaled.ceil() } else { scaled.floor() };
    Ok(Value::Float(rounded / scale))
}

fn sequence(call: &Call<'_>, start: i64, stop: i64, step: i64) -> Outcome<Value> {
    let numbers = successors(Some(start), |number| number.checked_add(step));
    let numbers = numbers.take_while(|number| step != 0 && stop.cmp(number) == step.cmp(&0));
    call.heap.list(numbers.map(|number| Ok(Value::Int(number))))
}
