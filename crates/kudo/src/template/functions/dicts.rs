//! Sprig's functions on dictionaries. Where Go's order is random, this one is by key.

use std::collections::BTreeSet;

use super::{Call, Dict, Function, Heap, MANY, Outcome, Value};
use crate::template::value::deeper;

pub(super) const FUNCTIONS: &[Function] = &[
    Function("dict", 0..=MANY, |c| {
        c.heap.dict(c.arguments.chunks(2).map(|pair| {
            let value = pair.get(1).cloned().unwrap_or(Value::Text("".into()));
            Ok((c.heap.show(&pair[0])?, value))
        }))
    }),
    Function("set", 3..=3, |c| {
        (c.heap).insert(c.dict(0)?, c.text(1)?.into(), c.arguments[2].clone())?;
        Ok(c.arguments[0].clone())
    }),
    Function("unset", 2..=2, |c| {
        c.dict(0)?.borrow_mut().remove(c.text(1)?);
        Ok(c.arguments[0].clone())
    }),
    Function("hasKey", 2..=2, |c| {
        let key = c.text(1)?;
        Ok(Value::Bool(readable(c, 0)?.borrow().contains_key(key)))
    }),
    Function("pluck", 1..=MANY, |c| {
        let (key, dicts) = (c.text(0)?, c.rest(1, readable)?);
        c.heap.budget.spend(key.len() * dicts.len())?;
        let found = dicts.iter().filter_map(|it| it.borrow().get(key).cloned());
        c.heap.list(found.map(Ok))
    }),
    Function("keys", 0..=MANY, |c| {
        let dicts = c.rest(0, |c, index| c.heap.entries(&readable(c, index)?))?;
        let keys = dicts.into_iter().flatten().map(|(key, _)| Value::Text(key));
        c.heap.list(keys.map(Ok))
    }),
    Function("values", 1..=1, |c| {
        c.new_list(readable(c, 0)?.borrow().values())
    }),
    Function("pick", 1..=MANY, |c| select(c, true)),
    Function("omit", 1..=MANY, |c| select(c, false)),
    Function("merge", 1..=MANY, |c| merge_all(c, false)),
    Function("mergeOverwrite", 1..=MANY, |c| merge_all(c, true)),
];

/// Nil reads as an empty dictionary. It is the value of a `map` parameter that is not set.
fn readable(call: &Call<'_>, index: usize) -> Outcome<Dict> {
    match call.arguments[index] {
        Value::Nil => Ok(Dict::default()),
        _ => call.dict(index).cloned(),
    }
}

fn select(call: &Call<'_>, keeps_named: bool) -> Outcome<Value> {
    let named = BTreeSet::from_iter(call.rest(1, Call::text)?);
    let entries = call.heap.entries(&readable(call, 0)?)?.into_iter();
    let kept = entries.filter(|(key, _)| named.contains(&**key) == keeps_named);
    call.heap.dict(kept.map(Ok))
}

fn merge_all(call: &Call<'_>, overwrites: bool) -> Outcome<Value> {
    let target = match &call.arguments[0] {
        Value::Nil => call.heap.dict([])?,
        given => given.clone(),
    };
    let Value::Dict(dict) = &target else {
        return call.mistyped(0, "a dictionary");
    };
    for source in call.rest(1, readable)? {
        merge(call.heap, dict, &source, overwrites, 0)?;
    }
    Ok(target)
}

/// Without `overwrites`, only what is missing or empty in `target` is filled in.
fn merge(heap: &Heap, target: &Dict, source: &Dict, overwrites: bool, depth: usize) -> Outcome<()> {
    for (key, new) in heap.entries(source)? {
        let old = target.borrow().get(&key).cloned();
        match (old, new) {
            (Some(Value::Dict(old)), Value::Dict(new)) => {
                merge(heap, &old, &new, overwrites, deeper(depth)?)?;
            }
            (_, Value::Nil) if !overwrites => {}
            (Some(old), _) if old.is_true() && !overwrites => {}
            (_, new) => heap.insert(target, key, new)?,
        }
    }
    Ok(())
}
