//! Text on its way through two expansions: the kubelet's `$(NAME)` and the Collector's `${...}`.
//! Both read `$$` as one dollar sign.

use std::collections::BTreeSet;

/// Whether the Collector would change a variable's `value`, which it expands like the file itself.
pub fn needs_escaping(value: &str) -> bool {
    let reference = value.split_once("${");
    value.contains("$$") || reference.is_some_and(|(_, rest)| rest.contains('}'))
}

/// What the Collector expands to `text`.
pub fn escape(text: &str) -> String {
    text.replace('$', "$$")
}

/// An option's value as Jaeger 1 saw it, with holes where the kubelet put a variable's value.
#[derive(Clone, Default)]
pub struct Text(Vec<Piece>);

#[derive(Clone)]
enum Piece {
    Literal(String),
    Variable(String),
}

impl Text {
    pub fn of_variable(name: &str) -> Self {
        Self(vec![Piece::Variable(name.into())])
    }

    /// Reads an argument as the kubelet does, which leaves a reference to no variable as it is.
    pub fn of_argument(argument: &str, variables: &BTreeSet<String>) -> Self {
        let mut text = Self::default();
        let mut rest = argument;
        // In this many bytes at the end, each search for a parenthesis would be in vain.
        let unclosed = argument.rsplit(')').next().map_or(0, str::len);
        while let Some((before, after)) = rest.split_once('$') {
            text.push(before);
            let reference = after
                .strip_prefix('(')
                .filter(|inner| inner.len() > unclosed)
                .and_then(|inner| inner.split_once(')'));
            rest = match reference {
                Some((name, tail)) if variables.contains(name) => {
                    text.0.push(Piece::Variable(name.into()));
                    tail
                }
                Some((name, tail)) => {
                    text.push(&format!("$({name})"));
                    tail
                }
                None => {
                    text.push("$");
                    after.strip_prefix('$').unwrap_or(after)
                }
            };
        }
        text.push(rest);
        text
    }

    pub fn of_literal(literal: &str) -> Self {
        let mut text = Self::default();
        text.push(literal);
        text
    }

    pub fn push(&mut self, literal: &str) {
        match self.0.last_mut() {
            _ if literal.is_empty() => {}
            Some(Piece::Literal(last)) => last.push_str(literal),
            _ => self.0.push(Piece::Literal(literal.into())),
        }
    }

    /// The whole text, unless a variable gives some of it.
    pub fn known(&self) -> Option<&str> {
        match self.0.as_slice() {
            [] => Some(""),
            [Piece::Literal(literal)] => Some(literal),
            _ => None,
        }
    }

    pub fn ends_with(&self, end: char) -> bool {
        matches!(self.0.last(), Some(Piece::Literal(last)) if last.ends_with(end))
    }

    pub fn literals(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Literal(literal) => Some(literal.as_str()),
            Piece::Variable(_) => None,
        })
    }

    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|piece| match piece {
            Piece::Literal(_) => None,
            Piece::Variable(name) => Some(name.as_str()),
        })
    }

    /// The text for the configuration file, if the Collector can put it together. It refuses a
    /// variable whose name is no identifier, and expands nothing after an escaped `${...}`.
    pub fn for_file(&self) -> Option<String> {
        let is_identifier = |name: &str| {
            name.starts_with(|c: char| !c.is_ascii_digit())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        };
        let expandable = self.known().is_some()
            || (self.variables().all(is_identifier)
                && !self.literals().any(|literal| literal.contains("${")));
        expandable.then(|| self.write("$$", |name| format!("${{env:{name}}}")))
    }

    /// The text for a variable that the file refers to. The Collector expands a variable's value
    /// too, after the kubelet has.
    pub fn for_variable(&self) -> String {
        self.write("$$$$", |name| format!("$({name})"))
    }

    fn write(&self, dollar: &str, reference: impl Fn(&str) -> String) -> String {
        let pieces = self.0.iter().map(|piece| match piece {
            Piece::Literal(literal) => literal.replace('$', dollar),
            Piece::Variable(name) => reference(name),
        });
        pieces.collect()
    }
}
