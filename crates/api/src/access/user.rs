//! A user, as Kubernetes understands one.

/// Someone whom a certificate authority or an API server vouches for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct User {
    pub name: String,
    pub groups: Vec<String>,
}
