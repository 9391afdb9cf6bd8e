//! Writes block YAML with the layout, quoting and folding of Go's `yaml.v2`.

use serde_json::{Number, Value};

use super::{key_order, scalar};

/// A line is folded at the first space past this column.
const WIDTH: usize = 80;
const INDENT: usize = 2;
/// A longer key is introduced by `?`.
const MAX_SIMPLE_KEY: usize = 128;

/// The text that Go's `toYaml` gives, with its final newline.
pub fn to_yaml(value: &Value) -> String {
    let mut writer = Writer::default();
    writer.value(value, None, false);
    writer.start_line(0);
    writer.text
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Plain,
    SingleQuoted,
    DoubleQuoted,
    Literal,
}

#[derive(Default)]
struct Writer {
    text: String,
    column: usize,
    /// The line holds more than indentation and the markers `-`, `?` and `:`.
    has_content: bool,
}

impl Writer {
    /// `parent` is the indentation of the collection that holds the value.
    fn value(&mut self, value: &Value, parent: Option<usize>, after_key: bool) {
        let indent = parent.map_or(0, |parent| parent + INDENT);
        match value {
            Value::Array(items) if !items.is_empty() => {
                let indent = if after_key { indent - INDENT } else { indent };
                for item in items {
                    self.marker('-', indent);
                    self.value(item, Some(indent), false);
                }
            }
            Value::Object(fields) if !fields.is_empty() => {
                for (key, value) in key_order::sorted(fields) {
                    self.field(key, value, indent);
                }
            }
            scalar => {
                self.separate();
                match scalar {
                    Value::String(text) => self.string(text, indent.max(INDENT), true),
                    Value::Number(number) => self.push_str(&number_text(number)),
                    other => self.push_str(&other.to_string()),
                }
            }
        }
    }

    fn field(&mut self, key: &str, value: &Value, indent: usize) {
        let simple = key.len() <= MAX_SIMPLE_KEY && !key.contains(is_break);
        if simple {
            self.start_line(indent);
            self.string(key, indent + INDENT, false);
            self.push(':');
        } else {
            self.marker('?', indent);
            self.separate();
            self.string(key, indent + INDENT, true);
            self.marker(':', indent);
        }
        self.value(value, Some(indent), simple);
    }

    fn string(&mut self, text: &str, indent: usize, fold: bool) {
        let style = style(text);
        let quote = match style {
            Style::Literal => return self.literal(text, indent),
            Style::Plain => "",
            Style::SingleQuoted => "'",
            Style::DoubleQuoted => "\"",
        };
        let double = style == Style::DoubleQuoted;
        // Go looks for the byte order mark at the start of the string, whichever character it writes.
        let escape_all = text.starts_with('\u{feff}');
        self.push_str(quote);
        for (at, c) in text.char_indices() {
            let (before, after) = (&text[..at], &text[at + c.len_utf8()..]);
            if double && (escape_all || !is_printable(c) || is_break(c) || "\"\\".contains(c)) {
                self.push_str(&escape(c));
            } else if c == ' '
                && fold
                && self.column > WIDTH
                && !(before.is_empty() || after.is_empty() || before.ends_with(' '))
                && (double || !after.starts_with(' '))
            {
                self.start_line(indent);
                if after.starts_with(' ') {
                    self.push('\\');
                }
            } else {
                self.push_indented(c, indent, !before.is_empty());
                if c == '\'' && style == Style::SingleQuoted {
                    self.push(c);
                }
            }
        }
        self.push_str(quote);
    }

    fn literal(&mut self, text: &str, indent: usize) {
        self.push('|');
        if text.starts_with(|c| c == ' ' || is_break(c)) {
            self.push_str(&INDENT.to_string());
        }
        match text.strip_suffix(is_break) {
            None => self.push('-'),
            Some(rest) if rest.is_empty() || rest.ends_with(is_break) => self.push('+'),
            Some(_) => {}
        }
        self.push('\n');
        for c in text.chars() {
            self.push_indented(c, indent, true);
        }
    }

    /// Writes a character of a string, indenting it first if it continues on a new line.
    fn push_indented(&mut self, c: char, indent: usize, continues: bool) {
        if continues && self.column == 0 && !is_break(c) {
            self.start_line(indent);
        }
        self.push(c);
    }

    fn marker(&mut self, marker: char, indent: usize) {
        self.start_line(indent);
        self.push(marker);
        self.has_content = false;
    }

    /// Moves to column `indent`, on this line if only markers come before it.
    fn start_line(&mut self, indent: usize) {
        if self.has_content || self.column > indent {
            self.push('\n');
        }
        self.text.push_str(&" ".repeat(indent - self.column));
        self.column = indent;
    }

    fn separate(&mut self) {
        if self.column > 0 {
            self.push(' ');
        }
    }

    fn push_str(&mut self, text: &str) {
        text.chars().for_each(|c| self.push(c));
    }

    fn push(&mut self, c: char) {
        self.text.push(c);
        self.has_content = !is_break(c);
        self.column = if is_break(c) { 0 } else { self.column + 1 };
    }
}

fn number_text(number: &Number) -> String {
    let float = number.as_f64().filter(|_| number.is_f64());
    match float.map(|float| (float, scalar::number(float))) {
        Some((_, Some(whole))) if !whole.is_f64() => whole.to_string(),
        Some((float, _)) => scalar::float_text(float),
        None => number.to_string(),
    }
}

fn style(text: &str) -> Style {
    let pairs = || text.chars().zip(text.chars().skip(1));
    if !text.chars().all(is_printable) || pairs().any(|(a, b)| a == ' ' && is_break(b)) {
        Style::DoubleQuoted
    } else if text.contains('\n') {
        if text.ends_with(' ') {
            Style::DoubleQuoted
        } else {
            Style::Literal
        }
    } else if scalar::needs_quotes(text) || pairs().any(|(a, b)| is_break(a) && b == ' ') {
        Style::DoubleQuoted
    } else if looks_like_syntax(text) {
        Style::SingleQuoted
    } else {
        Style::Plain
    }
}

fn looks_like_syntax(text: &str) -> bool {
    text.starts_with(|c| " #,[]{}&*!|>'\"%@`".contains(c))
        || ["---", "...", "- ", "? "]
            .iter()
            .any(|start| text.starts_with(start))
        || matches!(text, "-" | "?")
        || text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #")
        || text.contains(is_break)
}

fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

/// Narrower than the standard: Go escapes tabs, and everything beyond 16 bits.
fn is_printable(c: char) -> bool {
    matches!(c, '\n' | ' '..='~' | '\u{a0}'..='\u{fffd}') && c != '\u{feff}'
}

fn escape(c: char) -> String {
    let letter = match c {
        '\0' => '0',
        '\x07' => 'a',
        '\x08' => 'b',
        '\t' => 't',
        '\n' => 'n',
        '\x0b' => 'v',
        '\x0c' => 'f',
        '\r' => 'r',
        '\x1b' => 'e',
        '"' | '\\' => c,
        '\u{85}' => 'N',
        '\u{a0}' => '_',
        '\u{2028}' => 'L',
        '\u{2029}' => 'P',
        ..='\u{ff}' => return format!("\\x{:02X}", u32::from(c)),
        '\u{100}'..='\u{ffff}' => return format!("\\u{:04X}", u32::from(c)),
        _ => return format!("\\U{:08X}", u32::from(c)),
    };
    format!("\\{letter}")
}
