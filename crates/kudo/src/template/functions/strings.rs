//! Sprig's functions on strings. Positions are in bytes, as in Go.

use std::{collections::BTreeSet, rc::Rc};

use super::{Call, Function, MANY, Outcome, Value, printf};
use crate::template::budget;

pub(super) const FUNCTIONS: &[Function] = &[
    Function("toString", 1..=1, |c| {
        c.heap.show(&c.arguments[0]).map(Value::Text)
    }),
    Function("toStrings", 1..=1, |c| c.new_texts(texts(c, 0)?)),
    Function("trim", 1..=1, |c| c.new_text(c.text(0)?.trim())),
    Function("trimAll", 2..=2, trim_all),
    Function("trimall", 2..=2, trim_all),
    Function("trimPrefix", 2..=2, |c| {
        strip(c, |it, end| it.strip_prefix(end))
    }),
    Function("trimSuffix", 2..=2, |c| {
        strip(c, |it, end| it.strip_suffix(end))
    }),
    Function("nospace", 1..=1, |c| {
        c.new_text(c.text(0)?.replace(char::is_whitespace, ""))
    }),
    Function("contains", 2..=2, |c| test(c, |it, part| it.contains(part))),
    Function("hasPrefix", 2..=2, |c| {
        test(c, |it, part| it.starts_with(part))
    }),
    Function("hasSuffix", 2..=2, |c| {
        test(c, |it, part| it.ends_with(part))
    }),
    Function("repeat", 2..=2, |c| {
        let (count, text) = (c.count(0)?, c.text(1)?);
        budget::fits(count.saturating_mul(text.len()))?;
        c.new_text(text.repeat(count))
    }),
    Function("replace", 3..=3, |c| {
        c.new_text(replace(c.text(2)?, c.text(0)?, c.text(1)?)?)
    }),
    Function("indent", 2..=2, |c| c.new_text(&on_new_line(c)?[1..])),
    Function("nindent", 2..=2, |c| c.new_text(on_new_line(c)?)),
    Function("substr", 3..=3, |c| {
        let (start, end, text) = (c.int(0)?, c.int(1)?, c.text(2)?);
        let end = usize::try_from(end).map_or(text.len(), |end| end.min(text.len()));
        c.new_text(cut(text, start.try_into().unwrap_or(0), end)?)
    }),
    Function("trunc", 2..=2, |c| {
        let (length, text) = (c.int(0)?, c.text(1)?);
        let kept =
            usize::try_from(length.unsigned_abs()).map_or(text.len(), |it| it.min(text.len()));
        let start = if length < 0 { text.len() - kept } else { 0 };
        c.new_text(cut(text, start, start + kept)?)
    }),
    Function("abbrev", 2..=2, |c| abbreviate(c, 0, c.int(0)?, c.text(1)?)),
    Function("abbrevboth", 3..=3, |c| {
        abbreviate(c, c.int(0)?, c.int(1)?, c.text(2)?)
    }),
    Function("quote", 0..=MANY, |c| {
        spaced(c, |it| printf::quoted(c.heap, it))
    }),
    Function("squote", 0..=MANY, |c| {
        spaced(c, |it| Ok(format!("'{it}'")))
    }),
    Function("cat", 0..=MANY, |c| spaced(c, |it| Ok(it.to_owned()))),
    Function("plural", 3..=3, |c| {
        c.new_text(c.text(usize::from(c.int(2)? != 1))?)
    }),
    Function("join", 2..=2, |c| {
        c.new_text(join(c.text(0)?, texts(c, 1)?.into_iter().map(Ok))?)
    }),
    Function("sortAlpha", 1..=1, |c| {
        let mut texts = texts(c, 0)?;
        texts.sort();
        c.new_texts(texts)
    }),
    Function("splitList", 2..=2, |c| {
        c.new_texts(split(c.text(1)?, c.text(0)?, usize::MAX))
    }),
    Function("split", 2..=2, |c| numbered(c, c.text(1)?, usize::MAX)),
    Function("splitn", 3..=3, |c| {
        numbered(c, c.text(2)?, c.int(1)?.try_into().unwrap_or(usize::MAX))
    }),
];

fn test(call: &Call<'_>, holds: fn(&str, &str) -> bool) -> Outcome<Value> {
    Ok(Value::Bool(holds(call.text(1)?, call.text(0)?)))
}

fn strip(call: &Call<'_>, strip: for<'t> fn(&'t str, &str) -> Option<&'t str>) -> Outcome<Value> {
    let text = call.text(1)?;
    call.new_text(strip(text, call.text(0)?).unwrap_or(text))
}

fn trim_all(call: &Call<'_>) -> Outcome<Value> {
    let unwanted: BTreeSet<char> = call.text(0)?.chars().collect();
    call.new_text(call.text(1)?.trim_matches(|c| unwanted.contains(&c)))
}

fn replace(text: &str, old: &str, new: &str) -> Outcome<String> {
    budget::fits(text.matches(old).count().saturating_mul(new.len()))?;
    Ok(text.replace(old, new))
}

fn on_new_line(call: &Call<'_>) -> Outcome<String> {
    let width = call.count(0)?;
    budget::fits(width)?;
    let margin = format!("\n{}", " ".repeat(width));
    let text = replace(call.text(1)?, "\n", &margin)?;
    Ok(margin + &text)
}

fn cut(text: &str, start: usize, end: usize) -> Outcome<&str> {
    (text.get(start..end))
        .ok_or_else(|| "the positions are out of range, or inside a character".into())
}

/// At most `width` bytes that include the one at `offset`, with `...` for what is left out.
fn abbreviate(call: &Call<'_>, offset: i64, width: i64, text: &str) -> Outcome<Value> {
    let [offset, width] = [offset, width].map(|it| usize::try_from(it).unwrap_or(0));
    if width < 4 || offset > 0 && width < 7 || text.len() <= width {
        return call.new_text(text);
    }
    let start = offset.min(text.len() - (width - 3));
    call.new_text(if start <= 4 {
        format!("{}...", cut(text, 0, width - 3)?)
    } else if start + width - 3 < text.len() {
        format!("...{}...", cut(text, start, start + width - 6)?)
    } else {
        format!("...{}", cut(text, start, text.len())?)
    })
}

/// The items of a list, or else the value itself, as strings and without any nil.
fn texts(call: &Call<'_>, index: usize) -> Outcome<Vec<Rc<str>>> {
    let items = match &call.arguments[index] {
        Value::List(_) => call.items(index)?,
        other => std::slice::from_ref(other),
    };
    shown(call, items).collect()
}

fn shown(call: &Call<'_>, values: &[Value]) -> impl Iterator<Item = Outcome<Rc<str>>> {
    let present = values.iter().filter(|value| !matches!(value, Value::Nil));
    present.map(|value| call.heap.show(value))
}

fn spaced(call: &Call<'_>, dress: impl Fn(&str) -> Outcome<String>) -> Outcome<Value> {
    let texts = shown(call, call.arguments).map(|text| dress(&text?));
    call.new_text(join(" ", texts)?)
}

fn join(between: &str, texts: impl Iterator<Item = Outcome<impl AsRef<str>>>) -> Outcome<String> {
    let mut joined = String::new();
    for (index, text) in texts.enumerate() {
        if index > 0 {
            joined.push_str(between);
        }
        budget::append(&mut joined, text?.as_ref())?;
    }
    Ok(joined)
}

/// At most `limit` parts. An empty separator splits between characters.
fn split<'t>(text: &'t str, separator: &str, limit: usize) -> impl Iterator<Item = &'t str> {
    let skipped = usize::from(separator.is_empty());
    let parts = text.splitn(limit.saturating_add(skipped), separator);
    (parts.skip(skipped)).filter(move |part| skipped == 0 || !part.is_empty())
}

fn numbered(call: &Call<'_>, text: &str, limit: usize) -> Outcome<Value> {
    let parts = split(text, call.text(0)?, limit).enumerate();
    (call.heap).dict(parts.map(|(at, part)| Ok((format!("_{at}").into(), call.new_text(part)?))))
}
