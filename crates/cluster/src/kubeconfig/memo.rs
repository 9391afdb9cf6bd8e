//! Spares a source that is polled from parsing again what has not changed.

use std::collections::HashMap;

use fleetward_model::digest;

use super::Document;

/// The kubeconfigs that the last reading of a source parsed, by the digest of their text. The files
/// that they name are not remembered, since those rotate on their own.
#[derive(Default)]
pub struct Memo {
    last: HashMap<String, Document>,
    current: HashMap<String, Document>,
}

impl Memo {
    /// Forgets what the reading that has just ended did not meet.
    pub(super) fn end_reading(&mut self) {
        self.last = std::mem::take(&mut self.current);
    }

    pub(super) fn parse(&mut self, text: &str) -> Result<Document, String> {
        let key = digest(text);
        let document = match self.last.remove(&key) {
            Some(document) => document,
            None => Document::parse(text)?,
        };
        self.current.insert(key, document.clone());
        Ok(document)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replaced_kubeconfig_is_forgotten() {
        let mut memo = Memo::default();
        for text in ["current-context: old", "current-context: new"] {
            memo.parse(text).unwrap();
            memo.end_reading();
        }
        let remembered: Vec<_> = memo.last.into_keys().collect();
        assert_eq!(remembered, [digest("current-context: new")]);
    }
}
