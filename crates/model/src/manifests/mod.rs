//! Reads Kubernetes objects from YAML or JSON, as kubectl does.

mod compact;

use std::collections::BTreeMap;

use serde_json::{Deserializer, Value, value::RawValue};

use self::compact::{Compact, count_values};
use crate::yaml::{Dialect, Reader};

/// For files that someone names on a command line. A whole fleet's instances may be in one.
pub const FILES: Reader = Reader {
    dialect: Dialect::Kubectl,
    max_values: 5_000_000,
    max_bytes: 64 << 20,
    // Below the 128 levels that `serde_json` reads, with room for an envelope.
    max_depth: 100,
};

const MAX_OBJECTS: usize = 200_000;
/// An API server takes no larger request.
const MAX_OBJECT_MIB: usize = 3;
/// Drivers work on an object as a tree, and on several copies of it.
const MAX_OBJECT_VALUES: usize = 250_000;

/// An object, and where it was found.
#[derive(Debug)]
pub struct Manifest {
    /// Such as `fleet.yaml, document 2, item 1`. Empty documents are not counted.
    pub place: String,
    json: String,
}

/// What is wrong with a file, and where. It never quotes the file, which may hold Secrets.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {problem}")]
pub struct InvalidManifest {
    /// The file, and perhaps the document in it.
    pub place: String,
    /// What is wrong there.
    pub problem: String,
}

fn refuse<T>(place: impl Into<String>, problem: impl Into<String>) -> Result<T, InvalidManifest> {
    let (place, problem) = (place.into(), problem.into());
    Err(InvalidManifest { place, problem })
}

impl Manifest {
    /// How many bytes it has as JSON.
    pub fn size(&self) -> usize {
        self.json.len()
    }

    /// The object as a tree.
    pub fn object(&self) -> Value {
        serde_json::from_str(&self.json).expect("it was written as JSON, within the same depth")
    }
}

/// The objects in `text`, which is from `file`, with lists unpacked.
pub fn parse(file: &str, text: &str) -> Result<Vec<Manifest>, InvalidManifest> {
    parse_within(&FILES, file, text)
}

/// As [`parse`], under the limits of `reader`.
pub fn parse_within(
    reader: &Reader,
    file: &str,
    text: &str,
) -> Result<Vec<Manifest>, InvalidManifest> {
    let documents = json_stream(reader, text).map_or_else(|| reader.documents(text), Ok);
    let mut manifests = Vec::new();
    for (number, Compact(json)) in (1..).zip(documents.or_else(|it| refuse(file, it.to_string()))?)
    {
        let place = format!("{file}, document {number}");
        unpack(place, &json, None, &mut manifests)?;
    }
    Ok(manifests)
}

/// JSON objects may follow each other with nothing between them, which YAML does not allow.
fn json_stream(reader: &Reader, text: &str) -> Option<Vec<Compact>> {
    // Every value but the first follows one of these. YAML's parser makes an exact count.
    if text.bytes().filter(|byte| b"{[,:".contains(byte)).count() > reader.max_values {
        return None;
    }
    let documents = Deserializer::from_str(text).into_iter();
    documents.map(Result::ok).collect()
}

/// `item_type` is the `apiVersion` and `kind` that an API server's `SecretList` leaves out of its items.
fn unpack(
    place: String,
    json: &str,
    item_type: Option<(Option<&str>, &str)>,
    manifests: &mut Vec<Manifest>,
) -> Result<(), InvalidManifest> {
    let Ok(fields) = serde_json::from_str::<BTreeMap<String, &RawValue>>(json) else {
        return refuse(
            place,
            "expected an object with apiVersion, kind and metadata",
        );
    };
    let text = |name| serde_json::from_str::<String>(fields.get(name)?.get()).ok();
    let (api_version, kind) = (text("apiVersion"), text("kind"));
    if let Some(kind) = kind.as_deref().and_then(|kind| kind.strip_suffix("List"))
        && let Some(items) = fields.get("items")
    {
        let Ok(items) = serde_json::from_str::<Option<Vec<&RawValue>>>(items.get()) else {
            return refuse(place, "items: must be a list");
        };
        let item_type = Some((api_version.as_deref(), kind));
        for (number, item) in (1..).zip(items.into_iter().flatten()) {
            let place = format!("{place}, item {number}");
            unpack(place, item.get(), item_type, manifests)?;
        }
        return Ok(());
    }

    if json.len() > MAX_OBJECT_MIB << 20 || count_values(json) > MAX_OBJECT_VALUES {
        let problem =
            format!("one object has more than {MAX_OBJECT_VALUES} values or {MAX_OBJECT_MIB} MiB");
        return refuse(place, problem);
    }
    if manifests.len() >= MAX_OBJECTS {
        return refuse(
            place,
            format!("there are more than {MAX_OBJECTS} objects; split the file"),
        );
    }
    let mut manifest = Manifest {
        place,
        json: json.into(),
    };
    if let Some((api_version, kind)) = item_type.filter(|_| kind.is_none()) {
        let mut object = manifest.object();
        (object["apiVersion"], object["kind"]) = (api_version.into(), kind.into());
        manifest.json = object.to_string();
    }
    manifests.push(manifest);
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn objects(text: &str) -> Vec<Value> {
        let manifests = parse("f", text).unwrap();
        manifests.iter().map(Manifest::object).collect()
    }

    #[test]
    fn documents_streams_and_lists_hold_the_same_objects() {
        for text in [
            "---\n# none\n---\nkind: A\n---\n---\nkind: B\n...\n",
            "{kind: A}\n---\n{\"kind\": \"B\"}",
            "{\n\t\"kind\": \"A\"\n}{\"kind\": \"B\"}",
            "kind: List\nitems: [{kind: A}, {kind: List, items: [{kind: B}]}, {kind: List, items: }]",
        ] {
            assert_eq!(
                objects(text),
                [json!({ "kind": "A" }), json!({ "kind": "B" })],
                "{text}"
            );
        }
        assert_eq!(objects(&"kind: A\n---\n".repeat(2000)).len(), 2000);
    }

    #[test]
    fn one_anchor_may_serve_a_whole_list() {
        let items = "- {<<: *a, kind: B}\n".repeat(11_000);
        let found = objects(&format!("kind: List\nitems:\n- &a {{x: 1}}\n{items}"));
        assert_eq!(found[11_000], json!({ "kind": "B", "x": 1 }));
    }

    #[test]
    fn an_item_has_a_place_and_the_kind_of_its_list() {
        let found = parse(
            "f",
            "kind: A\n---\n{apiVersion: v1, kind: SecretList, items: [{}]}",
        )
        .unwrap();
        assert_eq!(found[1].place, "f, document 2, item 1");
        assert_eq!(
            found[1].object(),
            json!({ "apiVersion": "v1", "kind": "Secret" })
        );
    }

    #[test]
    fn punctuation_in_a_text_counts_as_no_value() {
        let commas = format!(r#"\"{}"#, ",".repeat(MAX_OBJECT_VALUES));
        assert_eq!(objects(&format!(r#"{{"a": "{commas}"}}"#)).len(), 1);
        let zeros = "0,".repeat(MAX_OBJECT_VALUES);
        let error = parse("f", &format!(r#"{{"a": [{zeros}0]}}"#)).unwrap_err();
        assert!(
            error
                .to_string()
                .starts_with("f, document 1: one object has more than")
        );
    }

    #[test]
    fn values_mean_what_they_do_to_kubectl() {
        let text = "a: [yes, off, 0644, 0x10, 1_000, 2.0, 1e3, 0.5, 2024-01-02, 12:30, '1']\n\
                    b: &b {x: 1, z: 1}\nc: {<<: *b, z: 2}\nd: first\nd: last";
        let expected = json!({
            "a": [true, false, 420, 16, 1000, 2, 1000, 0.5, "2024-01-02", "12:30", "1"],
            "b": { "x": 1, "z": 1 }, "c": { "x": 1, "z": 2 }, "d": "last",
        });
        assert_eq!(objects(text), [expected]);
    }

    #[test]
    fn an_error_gives_the_place_and_quotes_nothing() {
        for (text, expected) in [
            (
                "a: 1\npassword: marker: x",
                "f: line 2, column 17: mapping values are not allowed",
            ),
            ("a:\n\tb: marker", "f: line 2, column 2: tabs disallowed"),
            (
                "a:\u{A0}marker\nb: 1",
                "f: line 2, column 2: mapping values are not allowed",
            ),
            ("password: *marker", "f: line 1, column 11: an alias"),
            ("kind: A\n---\nmarker", "f, document 2: expected an object"),
        ] {
            let error = parse("f", text).unwrap_err().to_string();
            assert!(
                error.starts_with(expected) && !error.contains("marker"),
                "{error}"
            );
        }
    }
}
