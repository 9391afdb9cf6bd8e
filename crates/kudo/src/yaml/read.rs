//! Builds a JSON value from the parser's events, within limits.

use std::{borrow::Cow, collections::BTreeMap};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{ErrorKind, Event, Options, Parser, ScalarStyle, ScanError, Tag};

use super::{
    YamlError,
    scalar::{self, Plain},
    weight,
};

/// Below the 128 levels that `serde_json` reads, with room for an envelope.
const MAX_DEPTH: usize = 100;
const MAX_VALUES: usize = 500_000;
const MAX_BYTES: usize = 16 << 20;
/// Each one reads the document again.
const MAX_REPAIRS: usize = 32;
const MAX_BYTES_READ_AGAIN: usize = 8 << 20;

/// What a value takes, with its aliases expanded.
#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    bytes: usize,
    depth: usize,
}

#[derive(Clone)]
struct Node {
    value: Value,
    size: Size,
}

enum Key {
    Named(String),
    Merge,
}

/// A list or a mapping whose end has not been reached.
struct Open {
    node: Node,
    anchor: usize,
    key: Option<Key>,
}

#[derive(Default)]
pub(super) struct Reader {
    open: Vec<Open>,
    anchors: BTreeMap<usize, Node>,
    root: Value,
    values: usize,
    bytes: usize,
    /// The values that anchors and aliases have copied in this document.
    copied: usize,
    bytes_read_again: usize,
}

impl Reader {
    /// Reads `text`, which starts on that `line` of what the user wrote.
    pub(super) fn document(&mut self, text: &str, line: usize) -> Result<Value, YamlError> {
        let refusal = |problem| Err(YamlError { line, problem });
        if text.len() > MAX_BYTES {
            return refusal(format!("larger than {} MiB", MAX_BYTES >> 20));
        }
        self.copied = 0;
        let mut text = Cow::Borrowed(text);
        let mut outcome = self.attempt(&text, line);
        for _ in 0..MAX_REPAIRS {
            let index = outcome.as_ref().err().map(|error| error.line - line);
            let Some(repaired) = index.and_then(|index| indent_block_header(&text, index)) else {
                break;
            };
            self.bytes_read_again += text.len();
            if self.bytes_read_again > MAX_BYTES_READ_AGAIN {
                break;
            }
            text = repaired.into();
            outcome = self.attempt(&text, line);
        }
        let document = outcome?;
        // Callers pay for the text and for the result, so neither may hide much work.
        if self.copied > 0 && self.copied > 16 * text.len() + weight(&document) / 4 {
            return refusal("its aliases expand to far more than it keeps".into());
        }
        Ok(document)
    }

    fn attempt(&mut self, text: &str, first_line: usize) -> Result<Value, YamlError> {
        let at = |line: usize, problem| YamlError {
            line: first_line + line.saturating_sub(1),
            problem,
        };
        let mut options = Options::default();
        options.block_scalar_eof_without_line_feed = true;
        options.set_emit_comments(false);
        self.anchors.clear();
        self.open.clear();
        self.root = Value::Null;
        for event in Parser::new_from_str_with_options(text, options) {
            let (event, span) = event.map_err(|it| at(it.marker().line(), describe(&it)))?;
            self.take(event)
                .map_err(|problem| at(span.start.line(), problem))?;
        }
        Ok(self.root.take())
    }

    fn take(&mut self, event: Event<'_>) -> Result<(), String> {
        match event {
            Event::Scalar(text, style, anchor, tag) => {
                let size = self.charge(Size {
                    values: 1,
                    bytes: text.len(),
                    depth: 0,
                })?;
                if let Some(open) = self.open.last_mut()
                    && open.node.value.is_object()
                    && open.key.is_none()
                    && (&*text, style) == ("<<", ScalarStyle::Plain)
                {
                    open.key = Some(Key::Merge);
                    return Ok(());
                }
                let value = scalar_value(&text, style, tag.as_deref())?;
                self.place(Node { value, size }, anchor)
            }
            Event::SequenceStart(_, anchor, _) => self.begin(Value::Array(Vec::new()), anchor),
            Event::MappingStart(_, anchor, _) => self.begin(Value::Object(Map::new()), anchor),
            Event::SequenceEnd | Event::MappingEnd => match self.open.pop() {
                Some(open) => self.place(open.node, open.anchor),
                None => Ok(()),
            },
            Event::Alias(anchor) => {
                let node = self.anchors.get(&anchor);
                let size = node.ok_or("an anchor contains itself")?.size;
                self.copied += self.charge(size)?.values;
                self.place(self.anchors[&anchor].clone(), 0)
            }
            _ => Ok(()),
        }
    }

    fn begin(&mut self, value: Value, anchor: usize) -> Result<(), String> {
        let size = self.charge(Size {
            // A mapping takes as much memory as several scalars.
            values: 4,
            bytes: 0,
            depth: 1,
        })?;
        self.open.push(Open {
            node: Node { value, size },
            anchor,
            key: None,
        });
        Ok(())
    }

    /// Puts a finished value into whatever contains it.
    fn place(&mut self, node: Node, anchor: usize) -> Result<(), String> {
        if anchor != 0 {
            self.copied += self.charge(node.size)?.values;
            self.anchors.insert(anchor, node.clone());
        }
        let Some(open) = self.open.last_mut() else {
            return self.finish(node.value);
        };
        let (parent, key) = (&mut open.node, &mut open.key);
        parent.size.values += node.size.values;
        parent.size.bytes += node.size.bytes;
        parent.size.depth = parent.size.depth.max(node.size.depth + 1);
        match (&mut parent.value, key.take()) {
            (Value::Array(items), _) => items.push(node.value),
            (Value::Object(fields), Some(Key::Named(name))) => {
                fields.insert(name, node.value);
            }
            (Value::Object(fields), Some(Key::Merge)) => merge(fields, node.value)?,
            _ => *key = Some(Key::Named(key_text(node.value)?)),
        }
        Ok(())
    }

    fn finish(&mut self, document: Value) -> Result<(), String> {
        if self.root.is_null() {
            self.root = document;
        } else if !document.is_null() {
            return Err("a second document, where one is expected".into());
        }
        Ok(())
    }

    fn charge(&mut self, size: Size) -> Result<Size, String> {
        self.values += size.values;
        self.bytes += size.bytes;
        if self.open.len() + size.depth > MAX_DEPTH {
            Err(too_deep())
        } else if self.values > MAX_VALUES || self.bytes > MAX_BYTES {
            Err(format!(
                "more than {MAX_VALUES} values or {} MiB, with aliases expanded",
                MAX_BYTES >> 20
            ))
        } else {
            Ok(size)
        }
    }
}

/// Go accepts a `|` on a line of its own right below its key, where `toYaml | nindent` puts the
/// one of a string. The standard wants it further in. `index` counts lines from zero.
fn indent_block_header(text: &str, index: usize) -> Option<String> {
    let mut lines = text.split_inclusive('\n');
    let start: usize = lines.by_ref().take(index).map(str::len).sum();
    let indicators = lines.next()?.trim().strip_prefix(['|', '>'])?;
    let is_header = indicators.chars().all(|c| "+-123456789".contains(c));
    is_header.then(|| format!("{} {}", &text[..start], &text[start..]))
}

fn too_deep() -> String {
    format!("nested more than {MAX_DEPTH} levels deep")
}

fn describe(error: &ScanError) -> String {
    match error.kind() {
        ErrorKind::UnexpectedCharacter { .. } => "unexpected character".into(),
        ErrorKind::RecursionLimitExceeded => too_deep(),
        kind => kind.to_string(),
    }
}

fn scalar_value(text: &str, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, String> {
    let core = tag.and_then(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:"));
    match (core.as_deref(), scalar::resolve(text)) {
        (Some("binary"), _) => {
            let compact: String = text.split_ascii_whitespace().collect();
            let bytes = BASE64_STANDARD.decode(compact);
            let bytes = bytes.map_err(|_| "a !!binary value is not base64")?;
            Ok(String::from_utf8_lossy(&bytes).into())
        }
        (Some("null"), plain @ Plain::Null)
        | (Some("bool"), plain @ Plain::Bool(_))
        | (Some("int" | "float"), plain @ Plain::Integer(_))
        | (Some("float"), plain @ Plain::Float(_)) => plain_value(plain, text),
        (Some(name @ ("null" | "bool" | "int" | "float")), _) => {
            Err(format!("the value does not fit its tag !!{name}"))
        }
        (_, plain) if tag.is_none() && style == ScalarStyle::Plain => plain_value(plain, text),
        _ => Ok(text.into()),
    }
}

fn plain_value(plain: Plain, text: &str) -> Result<Value, String> {
    Ok(match plain {
        Plain::Null => Value::Null,
        Plain::Bool(truth) => truth.into(),
        Plain::Integer(integer) => integer.into(),
        Plain::Float(float) => scalar::number(float).ok_or("JSON cannot hold infinity or NaN")?,
        Plain::Text => text.into(),
    })
}

fn key_text(key: Value) -> Result<String, String> {
    match key {
        Value::String(text) => Ok(text),
        Value::Bool(_) | Value::Number(_) => Ok(key.to_string()),
        _ => Err("a key must be a string, a number or a boolean".into()),
    }
}

/// Applies `<<`. As in Go, and unlike the standard, it overrides the keys written above it.
fn merge(fields: &mut Map<String, Value>, sources: Value) -> Result<(), String> {
    let sources = match sources {
        Value::Array(sources) => sources,
        source => vec![source],
    };
    for source in sources.into_iter().rev() {
        let Value::Object(source) = source else {
            return Err("<< takes a mapping or a list of mappings".into());
        };
        fields.extend(source);
    }
    Ok(())
}
