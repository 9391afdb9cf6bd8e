//! The functions that templates can call: Go's own, most of Sprig 2.22's, and `toYaml`.

mod builtins;
mod dates;
mod dicts;
mod encodings;
mod lists;
mod numbers;
mod patterns;
mod printf;
mod random;
mod strings;
mod words;

use std::{collections::BTreeMap, ops::RangeInclusive, sync::LazyLock};

use jiff::Timestamp;

pub(super) use self::random::Random;
use super::{
    budget::ITEM,
    error::Outcome,
    value::{Dict, Heap, Value},
};

/// No upper limit on the number of arguments.
const MANY: usize = usize::MAX;

/// A name, how many arguments it takes, and what it does.
pub(super) struct Function(
    &'static str,
    pub(super) RangeInclusive<usize>,
    fn(&Call<'_>) -> Outcome<Value>,
);

pub(super) static BY_NAME: LazyLock<BTreeMap<&str, &Function>> = LazyLock::new(|| {
    let groups = [
        builtins::FUNCTIONS,
        dates::FUNCTIONS,
        dicts::FUNCTIONS,
        encodings::FUNCTIONS,
        lists::FUNCTIONS,
        numbers::FUNCTIONS,
        patterns::FUNCTIONS,
        random::FUNCTIONS,
        strings::FUNCTIONS,
        words::FUNCTIONS,
    ];
    groups.into_iter().flatten().map(|it| (it.0, it)).collect()
});

pub(super) fn find(name: &str) -> Outcome<&'static Function> {
    (BY_NAME.get(name).copied()).ok_or_else(|| format!("unknown function {name:?}"))
}

impl Function {
    pub(super) fn call(&self, call: &Call<'_>) -> Outcome<Value> {
        let (Self(name, arity, body), given) = (self, call.arguments.len());
        if !arity.contains(&given) {
            let wanted = match (*arity.start(), *arity.end()) {
                (least, MANY) => format!("at least {least}"),
                (least, most) if least == most => least.to_string(),
                (least, most) => format!("{least} to {most}"),
            };

            return Err(format!("{name}: wants {wanted} arguments, and has {given}"));
        }
        let texts = call.arguments.iter().map(|argument| match argument {
            Value::Text(text) => text.len(),
            _ => 0,
        });
        let result = (call.heap.budget.spend(texts.sum())).and_then(|()| body(call));
        result.map_err(|problem| format!("{name}: {problem}"))
    }
}

/// One call of a function. Reading its strings once is paid for already.
pub(super) struct Call<'a> {
    pub arguments: &'a [Value],
    pub heap: &'a Heap,
    pub now: Timestamp,
    pub random: &'a Random,
}

impl<'a> Call<'a> {
    fn mistyped<T>(&self, index: usize, wanted: &str) -> Outcome<T> {
        let (position, found) = (index + 1, self.arguments[index].noun());
        Err(format!("argument {position} must be {wanted}, not {found}"))
    }

    fn text(&self, index: usize) -> Outcome<&'a str> {
        match &self.arguments[index] {
            Value::Text(text) => Ok(text),
            _ => self.mistyped(index, "a string"),
        }
    }

    fn int(&self, index: usize) -> Outcome<i64> {
        match &self.arguments[index] {
            Value::Int(number) => Ok(*number),
            _ => self.mistyped(index, "an integer"),
        }
    }

    fn count(&self, index: usize) -> Outcome<usize> {
        usize::try_from(self.int(index)?)
            .map_err(|_| format!("argument {} must not be negative", index + 1))
    }

    /// A list of which the function looks at an item or two.
    fn list(&self, index: usize) -> Outcome<&'a [Value]> {
        match &self.arguments[index] {
            Value::List(list) => Ok(list),
            _ => self.mistyped(index, "a list"),
        }
    }

    /// A list that the function goes through.
    fn items(&self, index: usize) -> Outcome<&'a [Value]> {
        let list = self.list(index)?;
        self.heap.budget.spend(list.len() * ITEM)?;
        Ok(list)
    }

    fn dict(&self, index: usize) -> Outcome<&'a Dict> {
        match &self.arguments[index] {
            Value::Dict(dict) => Ok(dict),
            _ => self.mistyped(index, "a dictionary"),
        }
    }

    /// The arguments from `first` on, each read with `read`.
    fn rest<T>(&self, first: usize, read: fn(&Self, usize) -> Outcome<T>) -> Outcome<Vec<T>> {
        let indexes = first..self.arguments.len();
        indexes.map(|index| read(self, index)).collect()
    }

    fn new_text(&self, text: impl AsRef<str>) -> Outcome<Value> {
        self.heap.text(text)
    }

    fn new_list<'v>(&self, items: impl IntoIterator<Item = &'v Value>) -> Outcome<Value> {
        self.heap.list(items.into_iter().cloned().map(Ok))
    }

    fn new_texts(&self, texts: impl IntoIterator<Item: AsRef<str>>) -> Outcome<Value> {
        (self.heap).list(texts.into_iter().map(|text| self.new_text(text)))
    }
}

fn length(length: usize) -> Value {
    Value::Int(length.try_into().unwrap_or(i64::MAX))
}
