//! Where an artifact is.

use std::fmt;

use url::{Host, Position, Url};

use super::Sha256;

/// A file's URL, or an artifact in a registry.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Location {
    /// With the scheme `https` or `http`.
    Url(Url),
    /// In an OCI registry.
    Oci(OciReference),
}

/// Names an artifact in an OCI registry.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct OciReference {
    /// The registry's host and port, as an `https` URL.
    pub registry: Url,
    /// Such as `team/agent`.
    pub repository: String,
    /// It counts only where no digest is given.
    pub tag: Option<String>,
}

impl Location {
    /// Reads a URL. Errors do not quote it, since its query may hold a signature.
    pub fn parse_url(text: &str) -> Result<Self, String> {
        let url = Url::parse(text).map_err(|error| format!("is not a URL: {error}"))?;
        if !matches!(url.scheme(), "https" | "http") {
            return Err("must start with https:// or http://".into());
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(
                "must not hold a login; put that in a Secret, and name it in secretRef".into(),
            );
        }
        Ok(Self::Url(url))
    }

    /// Reads `REGISTRY/REPOSITORY[:TAG][@sha256:DIGEST]`, which may start with `oci://`.
    pub fn parse_oci(text: &str) -> Result<(Self, Option<Sha256>), String> {
        const FORM: &str =
            "must be like registry.example.com/team/name:1.0, or end in @sha256:DIGEST";
        let text = text.strip_prefix("oci://").unwrap_or(text);
        let (host, rest) = text.split_once('/').ok_or(FORM)?;
        let (name, digest) = match rest.split_once('@') {
            Some((name, digest)) => (name, Some(digest.parse().map_err(|_| FORM)?)),
            None => (rest, None),
        };
        let (repository, tag) = name
            .split_once(':')
            .map_or((name, None), |(it, tag)| (it, Some(tag)));
        let is_word = |word: &str, is_letter: fn(&char) -> bool| {
            let is_allowed = |c: char| is_letter(&c) || c.is_ascii_digit() || "._-".contains(c);
            !word.is_empty() && !word.starts_with(['.', '-']) && word.chars().all(is_allowed)
        };
        // A short name would have to mean some default registry.
        let is_host = (host.contains(['.', ':']) || host == "localhost")
            && !host.contains(['@', '?', '#', '\\']);
        let is_valid = is_host
            && repository
                .split('/')
                .all(|it| is_word(it, char::is_ascii_lowercase))
            && tag.map_or(digest.is_some(), |it| {
                is_word(it, char::is_ascii_alphabetic)
            });
        let registry = Url::parse(&format!("https://{host}"))
            .ok()
            .filter(|_| is_valid);
        let reference = OciReference {
            registry: registry.ok_or(FORM)?,
            repository: repository.into(),
            tag: tag.map(Into::into),
        };
        Ok((Self::Oci(reference), digest))
    }

    /// The host and port that it names.
    pub fn host(&self) -> &str {
        match self {
            Self::Url(url) | Self::Oci(OciReference { registry: url, .. }) => host_of(url),
        }
    }

    /// Whether it names the machine itself.
    pub fn is_loopback(&self) -> bool {
        let (Self::Url(url) | Self::Oci(OciReference { registry: url, .. })) = self;
        is_loopback(url)
    }
}

/// The host of `url`, with its port unless that is the scheme's own.
pub(super) fn host_of(url: &Url) -> &str {
    &url[Position::BeforeHost..Position::AfterPort]
}

/// Whether `url` names the machine itself.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        None => false,
    }
}

/// Leaves a URL's query out, since it may hold a signature.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Url(url) => write!(f, "{}://{}{}", url.scheme(), self.host(), url.path()),
            Self::Oci(OciReference {
                repository, tag, ..
            }) => {
                write!(f, "oci://{}/{repository}", self.host())?;
                tag.iter().try_for_each(|tag| write!(f, ":{tag}"))
            }
        }
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_oci_reference_needs_a_registry_and_a_tag_or_a_digest() {
        let digest = Sha256::of("x");
        let (location, pinned) =
            Location::parse_oci(&format!("oci://R.example:5000/a/b:v1@sha256:{digest}")).unwrap();
        assert_eq!(
            (&*location.to_string(), pinned),
            ("oci://r.example:5000/a/b:v1", Some(digest))
        );
        for text in [
            "agent:1",
            "team/agent:1",
            "r.example/agent",
            "r.example/../x:1",
            "r.example/a:1/2",
            "u:p@r.example/a:1",
            "r.example/a@sha256:12",
            "r.example/a?b:1",
        ] {
            assert!(Location::parse_oci(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_url_shows_no_query_and_takes_no_login() {
        let location = Location::parse_url("https://example.test/a.yaml?signature=marker").unwrap();
        assert_eq!(
            format!("{location} {location:?}"),
            "https://example.test/a.yaml https://example.test/a.yaml"
        );
        for text in [
            "https://me:marker@example.test/",
            "file:///marker",
            "marker",
        ] {
            assert!(!Location::parse_url(text).unwrap_err().contains("marker"));
        }
    }
}
