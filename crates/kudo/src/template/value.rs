//! The values that templates handle. As in Go, a dictionary is shared, and changed in place.

use std::{cell::RefCell, collections::BTreeMap, ops::Deref, rc::Rc};

use jiff::Timestamp;
use serde_json::Value as Json;

use super::{
    budget::{self, Budget, ITEM},
    error::Outcome,
};
use crate::yaml;

const MAX_NESTING: usize = 100;

pub(super) type Entries = BTreeMap<Rc<str>, Value>;
pub(super) type Dict = Rc<RefCell<Entries>>;

#[derive(Clone)]
pub(super) enum Value {
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Rc<str>),
    Time(Timestamp),
    List(Rc<List>),
    Dict(Dict),
}

pub(super) struct List {
    items: Vec<Value>,
    /// Of lists directly in lists, which are dropped by recursion.
    nesting: usize,
}

impl Deref for List {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.items
    }
}

impl Value {
    pub(super) fn is_true(&self) -> bool {
        match self {
            Self::Nil => false,
            Self::Bool(truth) => *truth,
            Self::Int(number) => *number != 0,
            Self::Float(number) => *number != 0.0,
            Self::Text(text) => !text.is_empty(),
            Self::Time(_) => true,
            Self::List(list) => !list.is_empty(),
            Self::Dict(dict) => !dict.borrow().is_empty(),
        }
    }

    /// What it is, for messages, which never show a value.
    pub(super) fn noun(&self) -> &'static str {
        match self {
            Self::Nil => "nil",
            Self::Bool(_) => "a boolean",
            Self::Int(_) => "an integer",
            Self::Float(_) => "a float",
            Self::Text(_) => "a string",
            Self::Time(_) => "a time",
            Self::List(_) => "a list",
            Self::Dict(_) => "a dictionary",
        }
    }
}

/// Makes and reads the values of one rendering, and charges them to its budget.
#[derive(Default)]
pub(super) struct Heap {
    pub(super) budget: Budget,
    dicts: RefCell<Vec<Dict>>,
}

impl Drop for Heap {
    /// Dictionaries can form cycles, which would leak, and chains, which would overflow the stack.
    fn drop(&mut self) {
        for dict in self.dicts.get_mut() {
            dict.take();
        }
    }
}

impl Heap {
    pub(super) fn text(&self, text: impl AsRef<str>) -> Outcome<Value> {
        self.budget.make(text.as_ref().len() + ITEM)?;
        Ok(Value::Text(text.as_ref().into()))
    }

    pub(super) fn list(&self, source: impl IntoIterator<Item = Outcome<Value>>) -> Outcome<Value> {
        self.budget.spend(2 * ITEM)?;
        let (mut items, mut nesting) = (Vec::new(), 1);
        for item in source {
            let item = item?;
            if let Value::List(inner) = &item {
                nesting = nesting.max(deeper(inner.nesting)?);
            }
            items.push(item);
            budget::fits(items.len() * ITEM)?;
            self.budget.spend(ITEM)?;
        }
        Ok(Value::List(Rc::new(List { items, nesting })))
    }

    pub(super) fn dict(
        &self,
        source: impl IntoIterator<Item = Outcome<(Rc<str>, Value)>>,
    ) -> Outcome<Value> {
        // A tree's first node has room for many entries.
        self.budget.spend(16 * ITEM)?;
        let dict = Dict::default();
        self.dicts.borrow_mut().push(Rc::clone(&dict));
        for entry in source {
            let (key, value) = entry?;
            self.insert(&dict, key, value)?;
        }
        Ok(Value::Dict(dict))
    }

    pub(super) fn insert(&self, dict: &Dict, key: Rc<str>, value: Value) -> Outcome<()> {
        self.budget.spend(2 * ITEM + key.len())?;
        dict.borrow_mut().insert(key, value);
        Ok(())
    }

    /// A copy of the entries, which the dictionary's later changes leave alone.
    pub(super) fn entries(&self, dict: &Dict) -> Outcome<Entries> {
        let entries = dict.borrow();
        let size = entries.keys().map(|key| 2 * ITEM + key.len()).sum();
        self.budget.spend(size)?;
        Ok(entries.clone())
    }

    pub(super) fn import(&self, json: &Json) -> Outcome<Value> {
        match json {
            Json::Null => Ok(Value::Nil),
            Json::Bool(truth) => Ok(Value::Bool(*truth)),
            Json::Number(number) => Ok(number.as_i64().map_or_else(
                || Value::Float(number.as_f64().unwrap_or_default()),
                Value::Int,
            )),
            Json::String(text) => self.text(text),
            Json::Array(items) => self.list(items.iter().map(|item| self.import(item))),
            Json::Object(fields) => self.dict(
                (fields.iter()).map(|(key, value)| Ok((key.as_str().into(), self.import(value)?))),
            ),
        }
    }

    /// The value as a plain tree. What it holds twice counts twice, and a cycle is an error.
    pub(super) fn export(&self, value: &Value) -> Outcome<Json> {
        self.unfold(value, 0, &mut 0)
    }

    fn unfold(&self, value: &Value, depth: usize, size: &mut usize) -> Outcome<Json> {
        let own_size = match value {
            Value::Text(text) => text.len(),
            Value::Dict(dict) => 4 * ITEM + dict.borrow().keys().map(|it| it.len()).sum::<usize>(),
            _ => 0,
        };
        *size += ITEM + own_size;
        budget::fits(*size)?;
        self.budget.spend(ITEM + own_size)?;
        let mut inner = |value| self.unfold(value, deeper(depth)?, size);
        Ok(match value {
            Value::Nil => Json::Null,
            Value::Bool(truth) => (*truth).into(),
            Value::Int(number) => (*number).into(),
            Value::Float(number) if number.is_finite() => (*number).into(),
            Value::Float(_) => return Err("cannot write infinity or NaN here".into()),
            Value::Text(text) => (**text).into(),
            Value::Time(time) => time.to_string().into(),
            Value::List(list) => list.iter().map(inner).collect::<Outcome<_>>()?,
            Value::Dict(dict) => (dict.borrow().iter())
                .map(|(key, value)| Ok((key.to_string(), inner(value)?)))
                .collect::<Outcome<_>>()?,
        })
    }

    /// The value as Go's `%v` prints it.
    pub(super) fn show(&self, value: &Value) -> Outcome<Rc<str>> {
        let text = match value {
            Value::Text(text) => {
                self.budget.spend(text.len())?;
                return Ok(Rc::clone(text));
            }
            Value::Float(number) => yaml::float_text(*number),
            Value::Time(time) => time.strftime("%F %T%.f +0000 UTC").to_string(),
            other => go_text(&self.export(other)?),
        };
        self.budget.make(text.len())?;
        Ok(text.into())
    }
}

/// The depth of what a value at `depth` holds.
pub(super) fn deeper(depth: usize) -> Outcome<usize> {
    if depth >= MAX_NESTING {
        return Err(format!(
            "a value contains itself, or is nested more than {MAX_NESTING} levels deep"
        ));
    }
    Ok(depth + 1)
}

/// A JSON value as Go's `%v` prints it.
pub fn go_text(json: &Json) -> String {
    match json {
        Json::Null => "<nil>".into(),
        Json::String(text) => text.clone(),
        Json::Number(number) if number.is_f64() => {
            yaml::float_text(number.as_f64().unwrap_or_default())
        }
        Json::Array(items) => {
            let items: Vec<_> = items.iter().map(go_text).collect();
            format!("[{}]", items.join(" "))
        }
        Json::Object(fields) => {
            let sorted: BTreeMap<_, _> = fields.iter().collect();
            let fields: Vec<_> = (sorted.iter())
                .map(|(key, value)| format!("{key}:{}", go_text(value)))
                .collect();
            format!("map[{}]", fields.join(" "))
        }
        other => other.to_string(),
    }
}

/// The kind and the type that Go reports.
pub fn go_type(value: &Value) -> (&'static str, &'static str) {
    match value {
        Value::Nil => ("invalid", "<nil>"),
        Value::Bool(_) => ("bool", "bool"),
        Value::Int(_) => ("int", "int"),
        Value::Float(_) => ("float64", "float64"),
        Value::Text(_) => ("string", "string"),
        Value::Time(_) => ("struct", "time.Time"),
        Value::List(_) => ("slice", "[]interface {}"),
        Value::Dict(_) => ("map", "map[string]interface {}"),
    }
}
