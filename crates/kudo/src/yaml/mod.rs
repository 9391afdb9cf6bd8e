//! YAML as `sigs.k8s.io/yaml` reads and writes it.
//!
//! Packages were written against that library, which follows YAML 1.1 with quirks of its own, and
//! the dependency hash is a digest of its exact output.

mod key_order;
mod read;
mod scalar;
#[cfg(test)]
mod tests;
mod write;

pub use scalar::{float_text, integer, number};
use serde_json::Value;
pub use write::to_yaml;

/// Why a text is not YAML. It never quotes the text, which may be a Secret's.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {problem}")]
pub struct YamlError {
    line: usize,
    problem: String,
}

/// Roughly the bytes that `value` takes, in memory or written by [`to_yaml`]. Aliases and
/// indentation can make that far more than its text has.
pub fn weight(value: &Value) -> usize {
    weight_at(value, 0)
}

fn weight_at(value: &Value, margin: usize) -> usize {
    let of_text = |text: &str| {
        // A line may end at any white space, but only once in a run of spaces.
        let pairs = text.chars().zip(text.chars().skip(1));
        let breaks = pairs.filter(|(before, c)| c.is_whitespace() && *before != ' ');
        text.len() + margin * breaks.count()
    };
    let of_item = |item| weight_at(item, margin + 2);
    let inner = match value {
        Value::String(text) => of_text(text),
        Value::Array(items) => items.iter().map(of_item).sum(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, it)| of_text(key) + of_item(it))
            .sum(),
        _ => 0,
    };
    margin.max(32) + inner
}

/// Reads one document. A blank text is null.
pub fn parse(text: &str) -> Result<Value, YamlError> {
    read::Reader::default().document(text, 1)
}

/// Reads the documents between lines that begin with `---`, leaving out the empty ones.
pub fn documents(text: &str) -> Result<Vec<Value>, YamlError> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    // One reader, so that its limits hold for the whole text.
    let mut reader = read::Reader::default();
    let mut documents = Vec::new();
    let (mut start, mut first_line, mut offset) = (0, 1, 0);
    for (index, line) in text.split_inclusive('\n').enumerate() {
        if line.starts_with("---") {
            documents.push(reader.document(&text[start..offset], first_line)?);
            start = offset + line.len() - line.trim_start_matches('-').len();
            first_line = index + 1;
        }
        offset += line.len();
    }
    documents.push(reader.document(&text[start..], first_line)?);
    documents.retain(|document| !document.is_null());
    Ok(documents)
}
