//! Finds a chart in a Helm repository's `index.yaml`. That can be a hundred MiB, so it is parsed as it
//! arrives, and only the chart's own versions are kept.

use std::{fmt, io::Read, marker::PhantomData};

use fleetward_model::artifact::ChartQuery;
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor},
};
use serde_saphyr::DuplicateKeyPolicy;

pub(crate) const MAX_INDEX_BYTES: usize = 256 << 20;
/// What an anchor stands for stays in memory. Helm writes none.
const MAX_ANCHORED_BYTES: usize = 1 << 20;

/// One version of a chart.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Entry {
    version: String,
    /// Absolute, or relative to the index.
    pub urls: Vec<String>,
    pub digest: Option<String>,
}

/// The version that `query` asks for.
pub(crate) fn find(index: impl Read, query: &ChartQuery) -> Result<Entry, String> {
    let options = serde_saphyr::options! {
        // The other policies remember every key.
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_reader_input_bytes: Some(MAX_INDEX_BYTES),
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_total_scalar_bytes: MAX_INDEX_BYTES,
            max_recorded_anchor_bytes: MAX_ANCHORED_BYTES,
        },
    };
    let seed = Field("entries", Field(&query.name, PhantomData::<Vec<Entry>>));
    let found = serde_saphyr::with_deserializer_from_reader_with_options(index, options, |it| {
        seed.deserialize(it)
    });
    let ChartQuery { name, versions } = query;
    // The parser's message could quote what the server sent.
    let entries = found.map_err(|error| {
        let line = error.location().map(|it| format!(" at line {}", it.line()));
        format!(
            "the index cannot be read{}: it must be a Helm repository's, of at most {} MiB",
            line.unwrap_or_default(),
            MAX_INDEX_BYTES >> 20
        )
    })?;
    let entries = entries
        .flatten()
        .ok_or_else(|| format!("the index has no chart {name}"))?;
    (versions.highest(entries, |it| &it.version))
        .ok_or_else(|| format!("the index has no version {versions} of {name}"))
}

/// Reads one field of a map with the seed, and skips the others.
#[derive(Clone, Copy)]
struct Field<'a, Seed>(&'a str, Seed);

impl<'de, Seed: DeserializeSeed<'de> + Copy> DeserializeSeed<'de> for Field<'_, Seed> {
    type Value = Option<Seed::Value>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de, Seed: DeserializeSeed<'de> + Copy> Visitor<'de> for Field<'_, Seed> {
    type Value = Option<Seed::Value>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some(key) = map.next_key::<String>()? {
            if key == self.0 {
                found = Some(map.next_value_seed(self.1)?);
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find_in(index: &str, name: &str, versions: &str) -> Result<Vec<String>, String> {
        let query = ChartQuery {
            name: name.into(),
            versions: versions.parse().unwrap(),
        };
        find(index.as_bytes(), &query).map(|it| it.urls)
    }

    #[test]
    fn an_index_is_read_in_every_form_that_it_is_served_in() {
        let yaml = "apiVersion: v1\nentries:\n  other:\n  - {version: 9.0.0, urls: [x]}\n  app:\n  - version: 1.0.0\n    urls: [old]\n  - version: 1.1.0\n    annotations: {a: [1]}\n    urls:\n    - new\n";
        let json = r#"{"entries":{"app":[{"version":"1.1.0","urls":["new"]}]},"generated":"now"}"#;
        for index in [
            yaml,
            json,
            &format!("\u{feff}{}", yaml.replace('\n', "\r\n")),
        ] {
            assert_eq!(find_in(index, "app", "1.x"), Ok(vec!["new".into()]));
        }
        assert_eq!(
            find_in(yaml, "app", "2.x").unwrap_err(),
            "the index has no version 2.x of app"
        );
        assert_eq!(
            find_in(yaml, "absent", "*").unwrap_err(),
            "the index has no chart absent"
        );
        assert!(
            !find_in("<html>marker</html>", "app", "*")
                .unwrap_err()
                .contains("marker")
        );
    }
}
