//! Writes results to stdout and remarks to stderr, in a form that is safe for a terminal.

use std::{
    fmt::{Display, Write as _},
    io::{self, Write},
};

use anyhow::{Context, Result};
use serde_json::Value;

/// What `-o` chooses.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Table,
    Json,
    Yaml,
}

impl Format {
    /// `value` in this format, or `table` for people.
    pub fn render(self, value: impl FnOnce() -> Value, table: impl FnOnce() -> String) -> String {
        match self {
            Self::Table => table(),
            Self::Json => json(&value()),
            Self::Yaml => yaml(&value()),
        }
    }
}

/// Prints `text`, if there is any, ending its last line. A reader that has left is no error.
pub fn print(text: &str) -> Result<()> {
    print_more(text).map(drop)
}

/// As [`print`], for a command with more to say. Returns `false` once the reader has left.
pub fn print_more(text: &str) -> Result<bool> {
    let end = if text.is_empty() || text.ends_with('\n') {
        ""
    } else {
        "\n"
    };
    match write!(io::stdout(), "{text}{end}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        outcome => outcome.map(|()| true).context("cannot write the output"),
    }
}

/// Prints a line on stderr. Unlike `eprintln!`, it does not panic if that is closed.
pub fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// Prints a warning on stderr, as one line that is safe for a terminal.
pub fn warn(text: impl Display) {
    note(format_args!("warning: {}", printable(&text.to_string())));
}

/// Says on stderr why a command failed.
pub fn report(error: &anyhow::Error) {
    note(format_args!("error: {}", explain(error)));
}

/// `value` as indented JSON.
pub fn json(value: &Value) -> String {
    escaped(&format!("{value:#}"))
}

/// `value` as one line of JSON.
pub fn json_line(value: &Value) -> String {
    escaped(&value.to_string()) + "\n"
}

/// JSON needs only ASCII's controls escaped, but terminals obey others too.
fn escaped(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if c != '\n' && steers(c) {
            let _ = write!(escaped, "\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// `value` as one of several YAML documents.
pub fn yaml_document(value: &Value) -> String {
    format!("---\n{}", yaml(value))
}

/// `value` as one YAML document, quoted so that kubectl's YAML 1.1 reads the same value back.
pub fn yaml(value: &Value) -> String {
    let options = serde_saphyr::ser_options! {
        // Folded lines would be harder to search and to compare.
        folded_wrap_chars: usize::MAX,
        // kubectl rejects a block of text that opens with a tab.
        prefer_block_scalars: !has_leading_tab(value),
    };
    serde_saphyr::to_string_with_options(value, options).expect("JSON can be written as YAML")
}

fn has_leading_tab(value: &Value) -> bool {
    match value {
        Value::String(text) => text.trim_start_matches(['\n', ' ']).starts_with('\t'),
        Value::Array(items) => items.iter().any(has_leading_tab),
        Value::Object(fields) => fields.values().any(has_leading_tab),
        _ => false,
    }
}

/// `text` on one line, without the characters that could steer a terminal or reorder a row.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_whitespace() { ' ' } else { c })
        .filter(|&c| !steers(c))
        .collect()
}

fn steers(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// `error` and its causes, each once: some errors repeat their cause in their own text.
pub fn explain(error: &anyhow::Error) -> String {
    let mut message = error.to_string();
    for cause in error.chain().skip(1).map(ToString::to_string) {
        if !message.contains(&cause) {
            message = format!("{message}: {cause}");
        }
    }
    // A server that fails to start is reported with the last lines of its log.
    message
        .lines()
        .map(printable)
        .collect::<Vec<_>>()
        .join("\n")
}

/// `1 slot`, `2 slots`.
pub fn count<N: Display + PartialEq + From<u8>>(number: &N, noun: &str) -> String {
    let plural = if *number == N::from(1) { "" } else { "s" };
    format!("{number} {noun}{plural}")
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;
    use serde_json::json;

    use super::*;

    #[test]
    fn yaml_quotes_the_strings_that_kubectl_would_take_for_something_else() {
        for text in ["true", "on", "N", "1e3", "012", "0x1F", "1_000", "~", ""] {
            let written = yaml(&json!({ text: text }));
            assert_eq!(written, format!("\"{text}\": \"{text}\"\n"));
        }
    }

    #[test]
    fn yaml_has_blocks_of_text_where_kubectl_can_read_them() {
        assert_eq!(yaml(&json!({ "a": "x\n\ty\n" })), "a: |\n  x\n  \ty\n");
        assert_eq!(yaml(&json!({ "a": "\tx\ny" })), "a: \"\\tx\\ny\"\n");
    }

    #[test]
    fn text_from_a_cluster_cannot_steer_the_terminal() {
        assert_eq!(printable("a\x1b[2J\u{9b}\u{202E}b\nc\té"), "a[2Jb c é");
    }

    #[test]
    fn json_and_yaml_escape_controls_and_keep_the_value() {
        for control in ['\x1b', '\x7f', '\u{9b}', '\r'] {
            let value = json!({ "a": format!("x{control}y"), "b": format!("x\n{control}y\n") });
            for text in [json(&value), json_line(&value), yaml(&value)] {
                assert!(!text.contains(control), "{text:?}");
                assert_eq!(serde_saphyr::from_str::<Value>(&text).unwrap(), value);
            }
        }
    }

    #[test]
    fn a_cause_is_given_once() {
        let error = anyhow!("refused")
            .context("cannot connect: refused")
            .context("worker-1");
        assert_eq!(explain(&error), "worker-1: cannot connect: refused");
    }
}
