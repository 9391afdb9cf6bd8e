//! A first pass over a template's actions, which makes it safe to hand to `gotmpl`'s parser.
//!
//! That parser recurses without limit on `else if`, copies the body of each `block`, accepts a
//! missing `end`, drops all that follows a stray one, and trims both sides of `{{- /* */}}`.

use super::error::{Outcome, TemplateError};

const MAX_TEXT: usize = 2 << 20;
/// Of the text inside actions, whose tree is some hundred times as large.
const MAX_CODE: usize = 256 << 10;
/// Each `else if` is a level. Unoptimised, the parser takes 15 KiB of stack for one.
const MAX_NESTING: usize = 64;

/// An action that awaits its `end`.
struct Open<'a> {
    keyword: &'a str,
    line: usize,
    levels: usize,
    takes_else: bool,
}

#[derive(Default)]
struct Outline<'a> {
    open: Vec<Open<'a>>,
    code: usize,
}

/// Checks the size and the nesting of `text`, and returns what to parse, with the same lines.
pub(super) fn prepare(text: &str) -> Result<String, TemplateError> {
    if text.len() > MAX_TEXT {
        let problem = format!("is larger than {} MiB", MAX_TEXT >> 20);
        return Err(TemplateError::new(1, problem));
    }
    let mut prepared = String::with_capacity(text.len());
    let mut outline = Outline::default();
    let (mut rest, mut line) = (text, 1);
    while let Some((before, inside)) = rest.split_once("{{") {
        line += before.matches('\n').count();
        let length = action_length(inside).map_err(|problem| TemplateError::new(line, problem))?;
        let action = &inside[..length];
        let newlines = action.matches('\n').count();
        prepared.extend([before, "{{"]);
        // A comment costs the parser as much as an empty action.
        let is_comment = code(action).starts_with("/*");
        let taken = outline.take(if is_comment { "" } else { code(action) }, line);
        taken.map_err(|problem| TemplateError::new(line, problem))?;
        if is_comment && action.starts_with('-') && action.ends_with("*/") {
            prepared.extend(["- ``", &"\n".repeat(newlines)]);
        } else {
            prepared.push_str(action);
        }
        prepared.push_str("}}");
        line += newlines;
        rest = &inside[length + 2..];
    }
    match outline.open.pop() {
        Some(Open { keyword, line, .. }) => {
            Err(TemplateError::new(line, format!("{keyword} has no end")))
        }
        None => Ok(prepared + rest),
    }
}

impl<'a> Outline<'a> {
    fn take(&mut self, code: &'a str, line: usize) -> Outcome<()> {
        let (keyword, rest) = first_word(code);
        match keyword {
            "if" | "range" | "with" | "define" | "block" => self.open.push(Open {
                keyword,
                line,
                levels: 1,
                takes_else: !matches!(keyword, "define" | "block"),
            }),
            "else" => {
                let open = self.open.last_mut().filter(|open| open.takes_else);
                let open = open.ok_or("else belongs to no if, range or with")?;
                open.takes_else = matches!(first_word(rest).0, "if" | "with");
                open.levels += usize::from(open.takes_else);
            }
            "end" => {
                self.open.pop().ok_or("end has nothing to close")?;
            }
            "break" | "continue" if !self.open.iter().any(|open| open.keyword == "range") => {
                return Err(format!("{keyword} is outside a range"));
            }
            _ => {}
        }
        let blocks = self.open.iter().filter(|open| open.keyword == "block");
        self.code += (code.len() + 4) * (1 + blocks.count());
        if self.code > MAX_CODE {
            return Err(format!("has more than {} KiB of actions", MAX_CODE >> 10));
        }
        if self.open.iter().map(|open| open.levels).sum::<usize>() > MAX_NESTING {
            return Err(format!("is nested more than {MAX_NESTING} levels deep"));
        }
        Ok(())
    }
}

/// An action from its first token on.
fn code(action: &str) -> &str {
    let trimmed = action.strip_prefix('-');
    let trimmed = trimmed.filter(|rest| rest.starts_with([' ', '\t', '\r', '\n']));
    trimmed.unwrap_or(action).trim_start()
}

fn first_word(code: &str) -> (&str, &str) {
    let code = code.trim_start();
    let end = code.find(|c: char| !c.is_alphanumeric() && c != '_');
    code.split_at(end.unwrap_or(code.len()))
}

/// How far it is to the `}}` that closes the action, past any in a comment or in quotes.
/// Wherever the parser accepts an action, it must end it here too, or the limits would not hold.
fn action_length(text: &str) -> Result<usize, &'static str> {
    const UNCLOSED: &str = "an action is never closed";
    if let Some(comment) = code(text).strip_prefix("/*") {
        let after = comment.split_once("*/").ok_or(UNCLOSED)?.1;
        return Ok(text.len() - after.len() + after.find("}}").ok_or(UNCLOSED)?);
    }
    let mut quote = None;
    let mut bytes = text.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match (quote, byte) {
            (None, b'}') if text[at..].starts_with("}}") => return Ok(at),
            // Go refuses it too. The parser would read three quotes as one character.
            (None, b'\'') if text[at..].starts_with("''") => {
                return Err("a character constant is empty");
            }
            (None, b'"' | b'\'' | b'`') => quote = Some(byte),
            (Some(b'"' | b'\''), b'\\') => drop(bytes.next()),
            (Some(open), _) if open == byte => quote = None,
            _ => {}
        }
    }
    Err(UNCLOSED)
}

#[cfg(test)]
mod tests {
    use gotmpl::parse::Parser;

    use super::*;

    #[test]
    fn no_quoting_hides_an_action_from_the_outline() {
        let pieces = ["'", "\"", "`", "\\", "a", "}}", "/*", "*/", "- "];
        let mut actions = vec![String::new()];
        let mut shorter = 0;
        for _ in 0..4 {
            let longer: Vec<_> = (actions[shorter..].iter())
                .flat_map(|action| pieces.map(|piece| format!("{action}{piece}")))
                .collect();
            shorter = actions.len();
            actions.extend(longer);
        }
        let chain = "{{else if 0}}".repeat(MAX_NESTING);
        for action in actions {
            let text = format!("{{{{if 0}}}}{{{{{action}}}}}{chain}{{{{{action}}}}}{{{{end}}}}");
            let Ok(prepared) = prepare(&text) else {
                continue;
            };
            let parsed = Parser::new(&prepared, "{{", "}}").and_then(Parser::parse);
            let tree = format!("{:?}", parsed.ok());
            assert!(tree.matches("If(").count() <= MAX_NESTING, "{action}");
        }
    }
}
