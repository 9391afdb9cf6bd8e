//! Sprig's regular expressions.

use regex_lite::{Captures, Regex, RegexBuilder};

use super::{Call, Function, Outcome, Value};
use crate::template::budget;

/// The sizes that a compiled pattern may have. The first that fits sets the price of a search.
const SIZES: [usize; 5] = [1 << 9, 1 << 11, 1 << 13, 1 << 15, 1 << 17];
/// Roughly the bytes of one state of a compiled pattern.
const STATE: usize = 32;

pub(super) const FUNCTIONS: &[Function] = &[
    Function("regexMatch", 2..=2, |c| {
        Ok(Value::Bool(!matches(c, 1)?.is_empty()))
    }),
    Function("regexFind", 2..=2, |c| {
        c.new_text(matches(c, 1)?.first().map_or("", |found| &found[0]))
    }),
    Function("regexFindAll", 3..=3, |c| {
        c.new_texts(matches(c, limit(c)?)?.iter().map(|found| &found[0]))
    }),
    Function("regexReplaceAll", 3..=3, |c| replace(c, true)),
    Function("regexReplaceAllLiteral", 3..=3, |c| replace(c, false)),
    Function("regexSplit", 3..=3, split),
];

/// A negative limit is none.
fn limit(call: &Call<'_>) -> Outcome<usize> {
    Ok(call.int(2)?.try_into().unwrap_or(usize::MAX))
}

/// The pattern, and what it costs for each byte that it searches.
fn compile(call: &Call<'_>) -> Outcome<(Regex, usize)> {
    let pattern = call.text(0)?;
    let mut problem = String::new();
    for size in SIZES {
        call.heap.budget.spend(size + pattern.len() * STATE)?;
        match RegexBuilder::new(pattern).size_limit(size).build() {
            Ok(regex) => {
                let price = size / STATE * regex.captures_len();
                return Ok((regex, price));
            }
            Err(error) => problem = error.to_string(),
        }
    }
    Err(format!("cannot use the pattern: {problem}"))
}

/// The first `limit` matches in the second argument.
fn matches<'a>(call: &Call<'a>, limit: usize) -> Outcome<Vec<Captures<'a>>> {
    let ((regex, price), text) = (compile(call)?, call.text(1)?);
    // A search begins by making room for every group in every state.
    call.heap.budget.spend(price * STATE)?;
    let mut search = regex.captures_iter(text);
    let mut found = Vec::new();
    while found.len() < limit {
        // Any search may read all the text that is left.
        let left = text.len() - found.last().map_or(0, |last| span(last).end);
        call.heap.budget.spend(price.saturating_mul(left + STATE))?;
        let Some(next) = search.next() else { break };
        found.push(next);
    }
    Ok(found)
}

fn span(found: &Captures<'_>) -> std::ops::Range<usize> {
    found.get(0).map_or(0..0, |whole| whole.range())
}

fn replace(call: &Call<'_>, expands: bool) -> Outcome<Value> {
    let (text, replacement) = (call.text(1)?, call.text(2)?);
    let groups = replacement.matches('$').count();
    let (mut replaced, mut copied) = (String::new(), 0);
    for found in matches(call, usize::MAX)? {
        call.heap.budget.spend(replacement.len())?;
        replaced.push_str(&text[copied..span(&found).start]);
        if expands {
            budget::fits(replaced.len() + groups * span(&found).len())?;
            found.expand(replacement, &mut replaced);
        } else {
            budget::append(&mut replaced, replacement)?;
        }
        copied = span(&found).end;
    }
    call.new_text(replaced + &text[copied..])
}

fn split(call: &Call<'_>) -> Outcome<Value> {
    let (text, limit) = (call.text(1)?, limit(call)?);
    let mut parts = Vec::new();
    let mut separator = 0..0;
    for found in matches(call, limit)? {
        if parts.len() + 1 == limit {
            break;
        }
        if span(&found).end > 0 {
            parts.push(&text[separator.end..span(&found).start]);
        }
        separator = span(&found);
    }
    if limit > 0 && (separator.start < text.len() || text.is_empty() && !call.text(0)?.is_empty()) {
        parts.push(&text[separator.end..]);
    }
    call.new_texts(parts)
}
