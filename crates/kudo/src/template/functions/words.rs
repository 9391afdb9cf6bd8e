//! Sprig's functions on the case of letters, and on words.

use super::{Call, Function, Outcome, Value};
use crate::template::budget;

pub(super) const FUNCTIONS: &[Function] = &[
    Function("upper", 1..=1, |c| recase(c, |_| true, upper)),
    Function("lower", 1..=1, |c| recase(c, |_| true, lower)),
    Function("swapcase", 1..=1, |c| recase(c, |_| true, swap)),
    Function("title", 1..=1, |c| recase(c, is_separator, upper)),
    Function("untitle", 1..=1, |c| recase(c, char::is_whitespace, lower)),
    Function("initials", 1..=1, |c| {
        let words = c.text(0)?.split_whitespace();
        c.new_text(words.filter_map(|it| it.chars().next()).collect::<String>())
    }),
    Function("snakecase", 1..=1, |c| c.new_text(connect(c.text(0)?, '_'))),
    Function("kebabcase", 1..=1, |c| c.new_text(connect(c.text(0)?, '-'))),
    Function("camelcase", 1..=1, |c| c.new_text(camel_case(c.text(0)?))),
    Function("wrap", 2..=2, |c| wrap(c, c.text(1)?, "\n", false)),
    Function("wrapWith", 3..=3, |c| wrap(c, c.text(2)?, c.text(1)?, true)),
];

/// Go maps one character to one, so `ß` stays as it is.
fn upper(letter: char) -> char {
    let mut mapped = letter.to_uppercase();
    (mapped.next().filter(|_| mapped.len() == 0)).unwrap_or(letter)
}

fn lower(letter: char) -> char {
    letter.to_lowercase().next().unwrap_or(letter)
}

fn swap(letter: char) -> char {
    let map = if letter.is_uppercase() { lower } else { upper };
    map(letter)
}

/// Maps each character that comes `after` one of a kind. The first counts as coming after a space.
fn recase(call: &Call<'_>, after: fn(char) -> bool, map: fn(char) -> char) -> Outcome<Value> {
    let text = call.text(0)?;
    let pairs = std::iter::once(' ').chain(text.chars()).zip(text.chars());
    let mapped = pairs.map(|(before, it)| if after(before) { map(it) } else { it });
    call.new_text(mapped.collect::<String>())
}

fn is_separator(c: char) -> bool {
    c.is_whitespace() || c.is_ascii() && !c.is_alphanumeric() && c != '_'
}

fn is_connector(c: char) -> bool {
    c == '-' || c == '_' || c.is_whitespace()
}

/// `HTTPServer2Go` becomes `http_server2_go`, and `http2xx` becomes `http_2xx`.
fn connect(text: &str, connector: char) -> String {
    let mut connected = String::new();
    let (mut before, mut in_number) = (' ', false);
    for (at, c) in text.char_indices() {
        let mut after = text[at + c.len_utf8()..].chars();
        let starts_word = if c.is_uppercase() {
            before.is_lowercase()
                || before.is_numeric()
                || before.is_uppercase() && after.next().is_some_and(char::is_lowercase)
        } else {
            c.is_numeric()
                && before.is_alphabetic()
                && !in_number
                && after
                    .find(|it| !it.is_numeric())
                    .is_some_and(char::is_lowercase)
        };
        if starts_word {
            connected.push(connector);
        }
        connected.push(if is_connector(c) { connector } else { lower(c) });
        in_number = c.is_numeric() || in_number && c.is_lowercase();
        before = c;
    }
    connected
}

/// A connector between two words goes. Any others stay.
fn camel_case(text: &str) -> String {
    let words = text.trim_start_matches(is_connector);
    let mut joined = text[..text.len() - words.len()].to_owned();
    let mut before = None;
    for c in words.chars() {
        let starts_word = !is_connector(c) && before.is_none_or(is_connector);
        if starts_word && before.is_some() {
            joined.pop();
        }
        joined.push(if starts_word { upper(c) } else { lower(c) });
        before = Some(c);
    }
    joined
}

/// Breaks lines at spaces, and inside a word that is too long if `splits_words`.
fn wrap(call: &Call<'_>, text: &str, newline: &str, splits_words: bool) -> Outcome<Value> {
    let width = usize::try_from(call.int(0)?).unwrap_or(0).max(1);
    let newline = if newline.is_empty() { "\n" } else { newline };
    let (mut wrapped, mut rest) = (String::new(), text);
    while rest.len() > width {
        if let Some(trimmed) = rest.strip_prefix(' ') {
            rest = trimmed;
            continue;
        }
        let last_space = rest.as_bytes()[..=width].iter().rposition(|&it| it == b' ');
        let (end, skipped) = match last_space {
            Some(space) => (space, 1),
            None if splits_words => (rest.ceil_char_boundary(width), 0),
            None => match rest.find(' ') {
                Some(space) => (space, 1),
                None => break,
            },
        };
        wrapped.push_str(&rest[..end]);
        budget::append(&mut wrapped, newline)?;
        rest = &rest[end + skipped..];
    }
    call.new_text(wrapped + rest)
}
