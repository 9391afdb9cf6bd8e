//! The rows of the tables that say which option becomes which key, and the values that they take.

use serde_json::Value;

use super::text::escape;
use crate::spec::GoDuration;

/// An option's name after its prefix, the dotted path of its key, and the key's type.
pub type Row = (&'static str, &'static str, Kind);

#[derive(Clone, Copy)]
pub enum Kind {
    /// Any text, even none.
    Text,
    /// Text that must stay out of the file.
    Password,
    /// Text that must stay out of the file if it has credentials.
    Url,
    /// Comma-separated text.
    List,
    /// Comma-separated text that must stay out of the file if it has credentials.
    Urls,
    Switch,
    Count,
    Integer,
    Duration,
    /// One of these words, in any case.
    OneOf(&'static [&'static str]),
}

impl Kind {
    /// The value of the key for `text`, or what is wrong with it.
    pub fn parse(self, text: &str) -> Result<Value, String> {
        match self {
            Self::Text | Self::Password | Self::Url => Ok(escape(text).into()),
            Self::List | Self::Urls => {
                let items = text.split(',').map(str::trim);
                Ok(items.filter(|item| !item.is_empty()).map(escape).collect())
            }
            Self::Switch => switch(text).map(Value::from),
            Self::Count => count(text).map(Value::from),
            Self::Integer => {
                (text.parse::<i32>().map(Value::from)).map_err(|_| "must be a whole number".into())
            }
            Self::Duration => Ok(GoDuration::try_from(text.to_owned()).map(|_| text.into())?),
            Self::OneOf(words) => {
                choice(text, words.iter().map(|&word| (word, word))).map(Value::from)
            }
        }
    }

    /// Whether a value with this text in it is a secret.
    pub fn conceals(self, literal: &str) -> bool {
        match self {
            Self::Password => true,
            Self::Url | Self::Urls => literal.contains('@'),
            _ => false,
        }
    }
}

/// Reads a boolean as Go does.
pub fn switch(text: &str) -> Result<bool, String> {
    match text {
        "1" | "t" | "T" | "true" | "True" | "TRUE" => Ok(true),
        "0" | "f" | "F" | "false" | "False" | "FALSE" => Ok(false),
        _ => Err("must be true or false".into()),
    }
}

pub fn count(text: &str) -> Result<u32, String> {
    text.parse()
        .map_err(|_| format!("must be a whole number from 0 to {}", u32::MAX))
}

/// The meaning of the word that `text` is.
pub fn choice<T>(
    text: &str,
    meanings: impl IntoIterator<Item = (&'static str, T)>,
) -> Result<T, String> {
    let mut words = Vec::new();
    for (word, meaning) in meanings {
        if word.eq_ignore_ascii_case(text) {
            return Ok(meaning);
        }
        words.push(word);
    }
    Err(format!("must be one of {}", words.join(", ")))
}

/// The place at a dotted path, which is made if it is missing.
pub fn at<'a>(block: &'a mut Value, path: &str) -> &'a mut Value {
    path.split('.').fold(block, |block, key| &mut block[key])
}
