//! Keeps the place in a list that is read page by page.

use fleetward_model::{Cause, Object};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use percent_encoding::utf8_percent_encode;
use serde::Deserialize;

use super::call::ESCAPED;

const PAGE_SIZE: usize = 250;
const MAX_OBJECTS: usize = 1_000_000;

#[derive(Deserialize)]
pub(crate) struct List {
    metadata: ListMeta,
    items: Option<Vec<Object>>,
}

pub(crate) struct Pages {
    size: usize,
    token: String,
    /// A short page counts as full, so that a list of empty pages ends too.
    counted: usize,
    /// The list's resourceVersion, once its last page has come.
    pub version: Option<String>,
}

impl Pages {
    pub fn new() -> Self {
        Self {
            size: PAGE_SIZE,
            token: String::new(),
            counted: 0,
            version: None,
        }
    }

    /// The parameters that ask for the next page.
    pub fn query(&self) -> String {
        let token = utf8_percent_encode(&self.token, ESCAPED);
        format!("limit={}&continue={token}", self.size)
    }

    /// The objects in the answer to [`Self::query`]. A page that was too large gives none, and is
    /// asked for again with fewer.
    pub fn advance(&mut self, answer: Result<List, Cause>) -> Result<Vec<Object>, Cause> {
        let List { metadata, items } = match answer {
            Err(Cause::TooLarge(_)) if self.size > 1 => {
                self.size = self.size.div_ceil(16);
                return Ok(Vec::new());
            }
            answer => answer?,
        };
        let items = items.unwrap_or_default();
        self.counted += items.len().max(self.size);
        if self.counted > MAX_OBJECTS {
            let problem = format!("the list does not end within {MAX_OBJECTS} objects");
            return Err(Cause::TooLarge(problem));
        }
        self.size = (self.size * 2).min(PAGE_SIZE);
        self.token = metadata.continue_.unwrap_or_default();
        if self.token.is_empty() {
            self.version = Some(metadata.resource_version.unwrap_or_default());
        }
        Ok(items)
    }
}
