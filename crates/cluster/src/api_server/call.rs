//! Describes one request: its path, its query and its body.

use std::fmt::Write;

use fleetward_model::{Cause, FIELD_MANAGER, Resource, to_json};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::error::invalid;

pub(crate) const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// One request, before it is sent.
pub(super) struct Call<'a> {
    pub verb: &'static str,

    pub resource: &'a Resource,
    pub namespace: Option<&'a str>,
    pub name: Option<&'a str>,
    pub subresource: Option<&'a str>,
    pub query: String,
    /// Its media type and JSON.
    pub body: Option<(&'static str, Vec<u8>)>,
}

impl<'a> Call<'a> {
    pub fn new(
        verb: &'static str,

        resource: &'a Resource,
        namespace: Option<&'a str>,
        name: Option<&'a str>,
    ) -> Self {
        Self {
            verb,
            resource,
            namespace,
            name,
            subresource: None,
            query: String::new(),
            body: None,
        }
    }

    pub fn carrying(self, content_type: &'static str, body: &Value) -> Self {
        let body = Some((content_type, to_json(body).into_bytes()));
        Self { body, ..self }
    }

    pub fn writing(self, content_type: &'static str, body: &Value) -> Self {
        Self {
            query: format!("fieldManager={FIELD_MANAGER}"),
            ..self.carrying(content_type, body)
        }
    }

    /// A server-side apply that takes over the fields that it sets.
    pub fn applying(self, manifest: &Value) -> Self {
        let body = as_yaml(to_json(manifest)).into_bytes();
        Self {
            query: format!("fieldManager={FIELD_MANAGER}&force=true"),
            body: Some(("application/apply-patch+yaml", body)),
            ..self
        }
    }

    pub fn describe(&self) -> String {
        let kind = self.resource.kind.clone();
        let what = match self.name {
            Some(name) => kind.object(self.namespace, name).to_string(),
            None => self.resource.qualified_name(),
        };
        match self.subresource {
            Some(subresource) => format!("{} the {subresource} of {what}", self.verb),
            None => format!("{} {what}", self.verb),
        }
    }

    pub fn path(&self) -> Result<String, Cause> {
        let resource = self.resource;
        match (resource.namespaced, self.namespace, self.name) {
            (true, None, Some(_)) => return Err(invalid("it needs a namespace")),
            (false, Some(_), _) => return Err(invalid("its kind has no namespaces")),
            _ => {}
        }
        let mut segments = api_root(&resource.kind.group, &resource.version);
        if let Some(namespace) = self.namespace {
            segments.extend(["namespaces", namespace]);
        }
        segments.push(&resource.plural);
        segments.extend(self.name.into_iter().chain(self.subresource));
        path_of(&segments)
    }
}

/// The segments of the path under which a version of an API group is served.
pub(crate) fn api_root<'a>(group: &'a str, version: &'a str) -> Vec<&'a str> {
    match group {
        "" => vec!["api", version],
        _ => vec!["apis", group, version],
    }
}

/// Names come from users, so none may reach beyond its own segment.
pub(crate) fn path_of(segments: &[&str]) -> Result<String, Cause> {
    segments.iter().try_fold(String::new(), |path, segment| {
        if matches!(*segment, "" | "." | "..") || segment.contains(['/', '%']) {
            return Err(invalid(format!("{segment:?} is not a valid name")));
        }
        Ok(format!("{path}/{}", utf8_percent_encode(segment, ESCAPED)))
    })
}

/// The server reads an apply as YAML, which refuses some characters that JSON has bare, and takes
/// others for line breaks.
fn as_yaml(json: String) -> String {
    let needs_escape = |it| {
        matches!(
            it,
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        )
    };
    if !json.contains(needs_escape) {
        return json;
    }
    let mut yaml = String::with_capacity(json.len());
    for character in json.chars() {
        if needs_escape(character) {
            write!(yaml, "\\u{:04x}", u32::from(character)).expect("a string takes any write");
        } else {
            yaml.push(character);
        }
    }
    yaml
}

#[cfg(test)]
mod tests {
    use fleetward_model::GroupKind;

    use super::*;

    const ROLES: Resource = Resource::namespaced(
        GroupKind::new("rbac.authorization.k8s.io", "Role"),
        "v1",
        "roles",
    );

    fn path(namespace: Option<&str>, name: &str) -> Result<String, Cause> {
        Call::new("get", &ROLES, namespace, Some(name)).path()
    }

    #[test]
    fn a_name_stays_inside_its_path_segment() {
        let expected = "/apis/rbac.authorization.k8s.io/v1/namespaces/shop/roles/a%3Ab%3Fwatch%3D1";
        assert_eq!(path(Some("shop"), "a:b?watch=1").unwrap(), expected);
        for name in ["", "..", "../secrets", "%2e%2e"] {
            assert!(path(Some("shop"), name).is_err(), "{name}");
            assert!(path(Some(name), "reader").is_err(), "{name}");
        }
        assert!(path(None, "reader").is_err());
    }
}
