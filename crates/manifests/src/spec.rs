//! A set's spec.

use fleetward_driver::{
    GroupKind, Invalid, ObjectRef, Resource,
    artifact::{Location, Sha256},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::kinds::{CONFIG_MAPS, SECRETS};

/// Of `resources`, as JSON.
pub const MAX_INLINE_BYTES: usize = 1 << 20;
/// How many sources a set may have.
pub const MAX_SOURCES: usize = 32;

/// An API server reads deeper JSON than Fleetward's stores could, which add levels of their own.
const MAX_DEPTH: usize = 100;

/// How many bytes `value` takes in an API server, which escapes what is special to HTML.
pub fn stored_size(value: &Value) -> usize {
    let json = value.to_string();
    json.len() + json.matches(['<', '>', '&']).count() * (r"\u003c".len() - 1)
}

/// Refuses a `value`, which is at `field`, that is nested too deeply to be stored.
pub fn check_depth(field: &str, value: &Value) -> Result<(), Invalid> {
    fn depth(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
            Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
            _ => 0,
        }
    }
    (depth(value) <= MAX_DEPTH).then_some(()).ok_or_else(|| {
        Invalid::new(
            field,
            format!("it is nested more than {MAX_DEPTH} levels deep"),
        )
    })
}

/// `spec`, as the CRD describes it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "the CRD describes each field")]
pub struct Spec {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<Source>,
    #[serde(flatten)]
    pub rules: Rules,
    pub on_delete: OnDelete,
}

/// How a set's objects are judged and kept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[expect(missing_docs, reason = "the CRD describes each field")]
pub struct Rules {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub health: Vec<HealthRule>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ignore: Vec<IgnoreRule>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub adopt: bool,
}

/// What becomes of a deleted set's objects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnDelete {
    /// They go, apart from those that hold data.
    #[default]
    Delete,
    /// They stay.
    Keep,
}

/// One entry of `sources`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[expect(missing_docs, reason = "the CRD describes each field")]
pub struct Source {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sha256: Option<Sha256>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oci: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}

/// Names a Secret in the same namespace.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecretRef {
    /// Its name.
    pub name: String,
}

/// Where a source's objects are.
pub enum Origin<'a> {
    /// In an artifact, which may have to have this digest.
    Remote(Location, Option<Sha256>),
    /// In the entries of the object of this kind and name, in the same namespace.
    Local(Resource, &'a str),
}

impl Source {
    /// The path of the source at `index`.
    pub fn field(index: usize) -> String {
        format!("spec.sources[{index}]")
    }

    /// Where its objects are. It is the source at `index`.
    pub fn origin(&self, index: usize) -> Result<Origin<'_>, Invalid> {
        let field = Self::field(index);
        let invalid = |name, problem: String| Invalid::new(name, problem).within(&field);
        match (&self.url, &self.oci, &self.config_map, &self.secret) {
            (Some(url), None, None, None) => {
                let location = Location::parse_url(url).map_err(|it| invalid("url", it))?;
                Ok(Origin::Remote(location, self.sha256))
            }
            _ if self.sha256.is_some() => Err(invalid("sha256", "goes only with url".into())),
            (None, Some(oci), None, None) => {
                let (location, digest) =
                    Location::parse_oci(oci).map_err(|it| invalid("oci", it))?;
                Ok(Origin::Remote(location, digest))
            }
            (None, None, Some(name), None) => Ok(Origin::Local(CONFIG_MAPS, name)),
            (None, None, None, Some(name)) => Ok(Origin::Local(SECRETS, name)),
            _ => Err(Invalid::new(
                field,
                "give exactly one of url, oci, configMap and secret",
            )),
        }
    }

    /// The same source, which can give nothing but what has `digest`.
    #[must_use]
    pub fn pinned(mut self, digest: Sha256) -> Self {
        match &mut self.oci {
            Some(oci) if !oci.contains('@') => *oci = format!("{oci}@sha256:{digest}"),
            Some(_) => {}
            None => self.sha256 = Some(digest),
        }
        self
    }
}

/// One entry of `health`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HealthRule {
    pub(crate) kind: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) condition: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pointer: Option<String>,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub(crate) value: Value,
}

/// One entry of `ignore`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IgnoreRule {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) name: Option<String>,
    pub(crate) paths: Vec<String>,
}

/// Whether `object` is of `kind`, which is `Kind` or `Kind.group`, and has `name`. `None` is any.
pub fn matches(kind: Option<&str>, name: Option<&str>, object: &ObjectRef) -> bool {
    let is_kind = |text: &str| match text.split_once('.') {
        Some((kind, group)) => object.kind == GroupKind::named(group, kind),
        None => object.kind.kind == text,
    };
    kind.is_none_or(is_kind) && name.is_none_or(|it| it == object.name)
}

impl Rules {
    /// Checks each rule.
    pub fn check(&self) -> Result<(), Invalid> {
        for (index, rule) in self.health.iter().enumerate() {
            let has_pointer = rule.pointer.as_ref().is_some_and(|it| it.starts_with('/'));
            if rule.condition.is_some() == has_pointer || has_pointer == rule.value.is_null() {
                let problem = "give either condition, or a pointer that starts with / and a value";
                return Err(Invalid::new(format!("spec.health[{index}]"), problem));
            }
        }
        for (index, rule) in self.ignore.iter().enumerate() {
            if !rule.paths.iter().all(|it| may_be_ignored(it)) {
                let problem = "each must be a JSON pointer, and not to what names the object";
                return Err(Invalid::new(format!("spec.ignore[{index}].paths"), problem));
            }
        }
        Ok(())
    }

    pub(crate) fn health_of(&self, object: &ObjectRef) -> Option<&HealthRule> {
        (self.health.iter()).find(|it| matches(Some(&it.kind), it.name.as_deref(), object))
    }

    pub(crate) fn ignored_in(&self, object: &ObjectRef) -> impl Iterator<Item = &String> {
        let rules = self.ignore.iter();
        rules
            .filter(|it| matches(it.kind.as_deref(), it.name.as_deref(), object))
            .flat_map(|it| &it.paths)
    }
}

impl Spec {
    /// Checks what can be checked without the sources' content.
    pub fn check(&self) -> Result<(), Invalid> {
        if self.resources.is_empty() && self.sources.is_empty() {
            return Err(Invalid::new(
                "spec",
                "list at least one object in resources, or one source",
            ));
        }
        if self.resources.iter().map(stored_size).sum::<usize>() > MAX_INLINE_BYTES {
            return Err(Invalid::new(
                "spec.resources",
                "they are larger than 1 MiB; move some to a source",
            ));
        }
        if self.sources.len() > MAX_SOURCES {
            return Err(Invalid::new(
                "spec.sources",
                format!("there are more than {MAX_SOURCES}"),
            ));
        }
        self.rules.check()
    }
}

fn may_be_ignored(pointer: &str) -> bool {
    let names = [
        "/*",
        "/apiVersion",
        "/kind",
        "/metadata",
        "/metadata/*",
        "/metadata/name",
        "/metadata/namespace",
    ];
    pointer.starts_with('/') && !pointer.starts_with("/*/") && !names.contains(&pointer)
}
