//! Optional strings, as Go has them.

use fleetward_driver::Invalid;
use serde::{Deserialize, Serialize};

/// A string field. Empty means unset, and specs that the operator rewrote spell it both ways.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(from = "String")]
pub struct Text(Option<String>);

impl Text {
    pub fn get(&self) -> Option<&str> {
        self.0.as_deref()
    }

    pub fn or<'a>(&'a self, default: &'a str) -> &'a str {
        self.get().unwrap_or(default)
    }

    /// The text of the field at `path`, which must be one of `choices`. The first is the default.
    pub fn one_of(&self, path: &str, choices: &[&'static str]) -> Result<&'static str, Invalid> {
        let text = self.or(choices[0]);
        let choice = choices.iter().find(|choice| **choice == text);
        choice.copied().ok_or_else(|| {
            let problem = format!("{text:?} is not one of {}", choices.join(", "));
            Invalid::new(path, problem)
        })
    }

    pub fn cloned(&self) -> Option<String> {
        self.0.clone()
    }

    /// This text if it is set, else `fallback`.
    pub fn over(&self, fallback: &Self) -> Self {
        Self(self.cloned().or_else(|| fallback.cloned()))
    }
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self(Some(text).filter(|text| !text.is_empty()))
    }
}
