//! Sprig's functions on lists. None changes its argument.

use std::collections::HashSet;

use super::{Call, Function, MANY, Outcome, Value};

pub(super) const FUNCTIONS: &[Function] = &[
    Function("list", 0..=MANY, |c| c.new_list(c.arguments)),
    Function("tuple", 0..=MANY, |c| c.new_list(c.arguments)),
    Function("append", 2..=2, append),
    Function("push", 2..=2, append),
    Function("prepend", 2..=2, |c| {
        c.new_list(c.arguments[1..].iter().chain(c.list(0)?))
    }),
    Function("concat", 0..=MANY, |c| {
        c.new_list(c.rest(0, Call::list)?.into_iter().flatten())
    }),
    Function("first", 1..=1, |c| {
        Ok(c.list(0)?.first().cloned().unwrap_or(Value::Nil))
    }),
    Function("last", 1..=1, |c| {
        Ok(c.list(0)?.last().cloned().unwrap_or(Value::Nil))
    }),
    Function("rest", 1..=1, |c| c.new_list(c.list(0)?.iter().skip(1))),
    Function("initial", 1..=1, |c| {
        c.new_list(c.list(0)?.iter().rev().skip(1).rev())
    }),
    Function("reverse", 1..=1, |c| c.new_list(c.list(0)?.iter().rev())),
    Function("compact", 1..=1, |c| {
        c.new_list(c.items(0)?.iter().filter(|it| it.is_true()))
    }),
    Function("uniq", 1..=1, |c| {
        let mut seen = HashSet::new();
        keep(c, |item| seen.insert(item))
    }),
    Function("without", 1..=MANY, |c| {
        let unwanted = c.arguments[1..].iter().map(|it| c.heap.export(it));
        let unwanted = unwanted.collect::<Outcome<HashSet<_>>>()?;
        keep(c, |item| !unwanted.contains(&item))
    }),
    Function("has", 2..=2, has),
    Function("slice", 1..=3, slice),
];

fn append(call: &Call<'_>) -> Outcome<Value> {
    call.new_list(call.list(0)?.iter().chain(&call.arguments[1..]))
}

/// The items of the first argument whose content is `wanted`.
fn keep(call: &Call<'_>, mut wanted: impl FnMut(serde_json::Value) -> bool) -> Outcome<Value> {
    call.heap.list(call.list(0)?.iter().filter_map(|item| {
        let kept = call.heap.export(item).map(&mut wanted);
        kept.map(|kept| kept.then(|| item.clone())).transpose()
    }))
}

fn has(call: &Call<'_>) -> Outcome<Value> {
    if matches!(call.arguments[1], Value::Nil) {
        return Ok(Value::Bool(false));
    }
    let wanted = call.heap.export(&call.arguments[0])?;
    for item in call.list(1)? {
        if call.heap.export(item)? == wanted {
            return Ok(Value::Bool(true));
        }
    }
    Ok(Value::Bool(false))
}

/// Sprig's, which hides Go's function of the same name.
fn slice(call: &Call<'_>) -> Outcome<Value> {
    let list = call.list(0)?;
    if list.is_empty() {
        return Ok(Value::Nil);
    }
    let bounds = call.rest(1, Call::count)?;
    let range = *bounds.first().unwrap_or(&0)..*bounds.get(1).unwrap_or(&list.len());
    call.new_list(list.get(range).ok_or("the positions are out of range")?)
}
