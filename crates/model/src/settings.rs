//! What the files of a hub's settings share: their limits, their errors and their globs.

use std::fmt;

use serde::de::DeserializeOwned;
use serde_saphyr::{Location, Spanned};
use wildmatch::WildMatch;

use crate::yaml::{Dialect, Reader};

/// Room for some thousands of tenants and callers. A ConfigMap holds no more either.
pub const MAX_FILE_BYTES: usize = 1 << 20;
const READER: Reader = Reader {
    dialect: Dialect::Strict,
    max_values: MAX_FILE_BYTES / 2,
    max_bytes: MAX_FILE_BYTES,
    // A file needs 4, and one for each merge of a merge. It may be read on any thread's stack.
    max_depth: 24,
};

/// What is wrong with such a file, and where.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct InvalidSettings {
    line: Option<u64>,
    problem: String,
}

impl fmt::Display for InvalidSettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        f.write_str(&self.problem)
    }
}

pub(crate) type Checked<T> = Result<T, InvalidSettings>;

pub(crate) fn refuse<T>(place: Option<Location>, problem: impl Into<String>) -> Checked<T> {
    Err(InvalidSettings {
        line: place.map(|place| place.line()),
        problem: problem.into(),
    })
}

pub(crate) fn refuse_at<T, V>(value: &Spanned<V>, problem: impl Into<String>) -> Checked<T> {
    refuse(Some(value.referenced), problem)
}

/// Reads a file that has at least the key `list`.
pub(crate) fn only_document<File: DeserializeOwned>(text: &str, list: &str) -> Checked<File> {
    if text.len() > MAX_FILE_BYTES {
        return refuse(None, "it is larger than 1 MiB");
    }
    let mut documents = match READER.documents::<Spanned<File>>(text) {
        Ok(documents) => documents.into_iter(),
        Err(error) => return refuse(error.location, error.problem),
    };
    match (documents.next(), documents.next()) {
        (Some(only), None) => Ok(only.value),
        (_, Some(second)) => refuse_at(&second, "a second document; put everything in one"),
        // More likely a file that is being written than a wish to drop every rule.
        (None, None) => refuse(
            None,
            format!("it is empty; write `{list}: []` to have none"),
        ),
    }
}

pub(crate) fn glob(glob: &Spanned<String>) -> Checked<WildMatch> {
    let text = &glob.value;
    if text.is_empty() || text.contains(['[', '{', ',']) {
        return refuse_at(
            glob,
            format!("{text:?} is not a glob; only * and ? are special"),
        );
    }
    as_it_looks(glob).map(WildMatch::new)
}

/// Clusters, users and groups may be named anything, so what comes along with a paste from a
/// document would make a rule that looks right and matches nothing.
pub(crate) fn as_it_looks(name: &Spanned<String>) -> Checked<&str> {
    // YAML allows the last two only as escapes, so workers could not read them back from JSON.
    const INVISIBLE: &str = "\u{AD}\u{200B}\u{2060}\u{FEFF}\u{FFFE}\u{FFFF}";
    let is_unseen =
        |c: char| c.is_control() || (c.is_whitespace() && c != ' ') || INVISIBLE.contains(c);
    let text = name.value.as_str();
    if text.starts_with(['“', '”', '„', '‘', '’']) {
        return refuse_at(name, "typographic quotes do not quote; use straight ones");
    }
    if text.trim() != text || text.contains(is_unseen) {
        let why = "has white space around it, or an invisible character";
        return refuse_at(name, format!("{text:?} {why}"));
    }
    Ok(text)
}
