//! A Kubernetes object of any kind, kept as the JSON that the server sent.
//!
//! Only its metadata is decoded on arrival. An object whose body is malformed, or nested deeper
//! than the JSON parser allows, therefore fails by itself and not with the list that it came in.

use std::{collections::BTreeMap, fmt};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::value::RawValue;

/// An object of any kind.
#[derive(Clone)]
pub struct Object {
    /// Its metadata, without managed fields.
    pub metadata: ObjectMeta,
    json: Box<RawValue>,
}

/// JSON that does not have the expected shape.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct DecodeError {
    /// The path of the field at fault, such as `spec.collector.replicas`.
    pub field: String,
    /// What is wrong with it.
    pub problem: String,
}

/// Decodes `json`, naming the field at fault if that fails.
pub fn decode<'a, T: Deserialize<'a>>(json: &'a str) -> Result<T, DecodeError> {
    // Keeping track of the path costs a copy of each key, so only a second attempt does.
    if let Ok(decoded) = serde_json::from_str(json) {
        return Ok(decoded);
    }
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(
        |error| {
            // Users never saw this JSON, so its line and column would only mislead them.
            let message = error.inner().to_string();
            let problem = message
                .rsplit_once(" at line ")
                .map_or(&*message, |(problem, _)| problem);
            let field = error.path().to_string().chars().take(200).collect();
            DecodeError {
                field,
                problem: problem.into(),
            }
        },
    )
}

/// Whether resourceVersion `a` is from before `b`. Versions of one kind of object are numbers that
/// grow, except on some aggregated servers, where neither is taken to be older.
pub fn is_older(a: &str, b: &str) -> bool {
    matches!((a.parse::<u64>(), b.parse::<u64>()), (Ok(a), Ok(b)) if a < b)
}

impl Object {
    /// Decodes the whole object.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, DecodeError> {
        decode(self.json())
    }

    /// The object as JSON text. Items of a list may lack `apiVersion` and `kind`.
    pub fn json(&self) -> &str {
        self.json.get()
    }

    /// The object's name.
    pub fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    /// `None` for a cluster-scoped object.
    pub fn namespace(&self) -> Option<&str> {
        self.metadata
            .namespace
            .as_deref()
            .filter(|namespace| !namespace.is_empty())
    }

    /// Tells the object from earlier and later ones of the same name.
    pub fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    /// Changes with every write.
    pub fn resource_version(&self) -> &str {
        self.metadata
            .resource_version
            .as_deref()
            .unwrap_or_default()
    }

    /// Whether the object has been deleted and only waits for its finalizers.
    pub fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// The value of a label.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.metadata.labels.as_ref()?.get(key).map(String::as_str)
    }

    /// The value of an annotation.
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata
            .annotations
            .as_ref()?
            .get(key)
            .map(String::as_str)
    }

    /// The object's owner references.
    pub fn owners(&self) -> &[OwnerReference] {
        self.metadata
            .owner_references
            .as_deref()
            .unwrap_or_default()
    }

    /// The one of them that is its controller.
    pub fn controller(&self) -> Option<&OwnerReference> {
        self.owners().iter().find(|it| it.controller == Some(true))
    }

    /// The entries of a Secret or a ConfigMap, whichever `kind` is.
    pub fn entries(&self, kind: &crate::GroupKind) -> BTreeMap<String, Vec<u8>> {
        #[derive(Default, Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        struct Body {
            data: BTreeMap<String, String>,
            binary_data: BTreeMap<String, String>,
        }
        let Body { data, binary_data } = self.decode().unwrap_or_default();
        let (plain, encoded) = if kind.kind == "Secret" {
            (binary_data, data)
        } else {
            (data, binary_data)
        };
        let decode = |(key, text): (String, String)| {
            Some((key, data_encoding::BASE64.decode(text.as_bytes()).ok()?))
        };
        let plain = plain
            .into_iter()
            .map(|(key, text)| (key, text.into_bytes()));
        plain
            .chain(encoded.into_iter().filter_map(decode))
            .collect()
    }

    /// The object's finalizers.
    pub fn finalizers(&self) -> &[String] {
        self.metadata.finalizers.as_deref().unwrap_or_default()
    }
}

/// Only names the object, since its body may be a secret.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Object")
            .field("namespace", &self.namespace())
            .field("name", &self.name())
            .finish_non_exhaustive()
    }
}

#[derive(Deserialize)]
struct Envelope {
    metadata: ShallowMeta,
}

/// [`ObjectMeta`] without managed fields, which nest as deep as the object itself.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ShallowMeta {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    generation: Option<i64>,
    creation_timestamp: Option<Time>,
    deletion_timestamp: Option<Time>,
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<BTreeMap<String, String>>,
    finalizers: Option<Vec<String>>,
    owner_references: Option<Vec<OwnerReference>>,
}

impl From<Object> for Box<RawValue> {
    fn from(object: Object) -> Self {
        object.json
    }
}

impl TryFrom<Box<RawValue>> for Object {
    type Error = DecodeError;

    fn try_from(json: Box<RawValue>) -> Result<Self, DecodeError> {
        let meta = decode::<Envelope>(json.get())?.metadata;
        let metadata = ObjectMeta {
            name: meta.name,
            namespace: meta.namespace,
            uid: meta.uid,
            resource_version: meta.resource_version,
            generation: meta.generation,
            creation_timestamp: meta.creation_timestamp,
            deletion_timestamp: meta.deletion_timestamp,
            labels: meta.labels,
            annotations: meta.annotations,
            finalizers: meta.finalizers,
            owner_references: meta.owner_references,
            ..ObjectMeta::default()
        };
        Ok(Self { metadata, json })
    }
}

impl TryFrom<&serde_json::Value> for Object {
    type Error = DecodeError;

    fn try_from(value: &serde_json::Value) -> Result<Self, DecodeError> {
        serde_json::value::to_raw_value(value)
            .expect("a JSON value serializes")
            .try_into()
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(deserializer)?
            .try_into()
            .map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn an_object_nested_too_deep_fails_alone() {
        let deep = format!("{}1{}", r#"{"a":"#.repeat(300), "}".repeat(300));
        let list = format!(
            r#"[{{"metadata":{{"name":"deep","managedFields":[{{"fieldsV1":{deep}}}]}},"spec":{deep}}},
                {{"metadata":{{"name":"plain"}}}}]"#
        );
        let objects: Vec<Object> = serde_json::from_str(&list).unwrap();
        assert_eq!(objects[0].name(), "deep");
        assert_eq!(
            objects[0].decode::<Value>().unwrap_err().problem,
            "recursion limit exceeded"
        );
        assert!(objects[1].decode::<Value>().is_ok());
    }

    #[test]
    fn a_decode_error_names_the_field() {
        let error = decode::<BTreeMap<String, Vec<u8>>>(r#"{"ports":[1,true]}"#).unwrap_err();
        assert_eq!(
            error.to_string(),
            "ports[1]: invalid type: boolean `true`, expected u8"
        );
    }
}
