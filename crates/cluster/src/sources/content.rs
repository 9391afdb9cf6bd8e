//! What a Secret holds.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use serde::Deserialize;

use crate::{
    kubeconfig::{Contexts, Document, Profile},
    text,
};

#[derive(Deserialize)]
pub(super) struct Content {
    #[serde(default)]
    pub r#type: String,
    #[serde(default)]
    pub data: BTreeMap<String, ByteString>,
}

impl Content {
    /// The text under `key`.
    pub fn text(&self, key: &str) -> Result<String, String> {
        let bytes = self.data.get(key);
        let bytes = bytes.ok_or_else(|| format!("it has no key {key}"))?;
        text::decode(&bytes.0).map_err(|error| format!("key {key}: {error}"))
    }

    pub fn kubeconfig(&self, key: &str) -> Result<Profile, String> {
        let text = self.text(key)?;
        let current = || {
            let document = Document::parse(&text)?;
            document.context(&document.choose(&Contexts::Current)?[0])
        };
        current().map_err(|problem| format!("key {key}: {problem}"))
    }
}
