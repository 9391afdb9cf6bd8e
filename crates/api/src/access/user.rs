//! A user, as Kubernetes understands one.

/// Someone whom a certificate authority or an API server vouches for.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(default)]
pub(crate) struct User {
    #[serde(rename = "username")]
    pub name: String,
    pub groups: Vec<String>,
}
