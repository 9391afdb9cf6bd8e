//! The places from which a confined tenant may fetch.

use std::{str::FromStr, sync::Arc};

use url::Url;

use super::{Location, location::host_of};

/// A URL and all that is beneath it, or the same of a registry.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Prefix(Url);

/// From where something may fetch.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// From anywhere.
    Anywhere,
    /// Only from beneath these.
    Within(Arc<[Prefix]>),
}

impl FromStr for Prefix {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_prefix = |url: &Url| {
            matches!(url.scheme(), "https" | "http" | "oci")
                && url.has_host()
                && url.username().is_empty()
                && url.password().or(url.query()).or(url.fragment()).is_none()
                && !text.contains('*')
        };
        let url = Url::parse(text).ok().filter(is_prefix);
        url.map(Self).ok_or("a source is a URL prefix with no wildcard, such as https://example.com/team/ or oci://registry.example.com/team")
    }
}

impl Prefix {
    fn covers(&self, scheme: &str, host: &str, path: &str) -> bool {
        let rest = path.strip_prefix(self.0.path().trim_end_matches('/'));
        // Some servers decode these, or drop a segment's parameters, before they resolve `..`.
        let may_climb = |rest: &str| {
            ["%2f", "%5c", "%2e", "/.."]
                .iter()
                .any(|it| rest.to_lowercase().contains(it))
        };
        self.0.scheme() == scheme
            && host_of(&self.0).eq_ignore_ascii_case(host)
            && rest
                .is_some_and(|rest| (rest.is_empty() || rest.starts_with('/')) && !may_climb(rest))
    }
}

impl Reach {
    /// Whether it includes `location`.
    pub fn includes(&self, location: &Location) -> bool {
        let Self::Within(prefixes) = self else {
            return true;
        };
        prefixes.iter().any(|prefix| match location {
            Location::Url(url) => prefix.covers(url.scheme(), location.host(), url.path()),
            Location::Oci(it) => {
                prefix.covers("oci", location.host(), &format!("/{}", it.repository))
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_ends_at_a_host_or_a_segment() {
        let prefixes = [
            "https://a.test/team",
            "https://b.test",
            "oci://r.test/team/",
        ];
        let reach = Reach::Within(prefixes.map(|it| it.parse().unwrap()).into());
        let has_url = |text| reach.includes(&Location::parse_url(text).unwrap());
        assert!(has_url("https://a.test/team/x.yaml") && has_url("https://B.test:443/y"));
        for outside in [
            "https://a.test/teamwork/x",
            "https://a.test/team/../x",
            "https://a.test/team/%2e%2e/x",
            "https://a.test/team/..%2Fx",
            "https://a.test/team/..;/x",
            "http://a.test/team/x",
            "https://b.test.evil/x",
            "https://b.test:8443/x",
            "https://r.test/team/x",
        ] {
            assert!(!has_url(outside), "{outside}");
        }
        let has_oci = |text| reach.includes(&Location::parse_oci(text).unwrap().0);
        assert!(has_oci("r.test/team/agent:1") && !has_oci("r.test/teams/agent:1"));
    }
}
