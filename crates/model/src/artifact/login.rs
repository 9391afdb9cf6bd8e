//! What a Secret gives for fetching: logins, each for one host, and a private authority.

use std::{collections::BTreeMap, fmt};

use data_encoding::BASE64;
use serde::Deserialize;
use url::Url;

use super::{Location, location::host_of};

const DOCKER_CONFIG: &str = ".dockerconfigjson";
/// The hosts of Docker Hub, whose logins Docker stores under the first.
const DOCKER_HUB: [&str; 4] = [
    "index.docker.io",
    "docker.io",
    "registry-1.docker.io",
    "auth.docker.io",
];

/// Logins, and whom to trust. By default there is neither.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Login {
    /// The value of `Authorization`, by the host and port that it was given for.
    by_host: BTreeMap<String, String>,
    /// Authorities in PEM, which are trusted besides the system's.
    pub authorities: Option<Vec<u8>>,
}

#[derive(Deserialize)]
struct DockerConfig {
    auths: BTreeMap<String, DockerLogin>,
}

#[derive(Deserialize)]
struct DockerLogin {
    auth: Option<String>,
    username: Option<String>,
    password: Option<String>,
}

impl Login {
    /// Reads the entries of a Secret that was named for `location`. Errors quote no value.
    pub fn read(entries: &BTreeMap<String, Vec<u8>>, location: &Location) -> Result<Self, String> {
        let text = |key: &str| {
            let decoded = entries.get(key).map(|bytes| crate::text::decode(bytes));
            let decoded = decoded
                .transpose()
                .map_err(|error| format!("key {key}: {error}"))?;
            Ok::<_, String>(decoded.map(|it| it.trim_end_matches('\n').to_owned()))
        };
        let basic =
            |user: &str, password: &str| BASE64.encode(format!("{user}:{password}").as_bytes());
        let mut login = Self {
            by_host: BTreeMap::new(),
            authorities: text("ca.crt")?.map(String::into_bytes),
        };
        if let Some(json) = text(DOCKER_CONFIG)? {
            let config: DockerConfig = serde_json::from_str(&json).map_err(|_| {
                format!("key {DOCKER_CONFIG}: expected JSON with `auths`, as Docker writes it")
            })?;
            for (
                server,
                DockerLogin {
                    auth,
                    username,
                    password,
                },
            ) in config.auths
            {
                let given = username
                    .zip(password)
                    .map(|(user, password)| basic(&user, &password));
                if let Some(encoded) = auth.filter(|it| !it.is_empty()).or(given) {
                    login.add(&server, format!("Basic {encoded}"));
                }
            }
        }
        match (text("username")?, text("password")?, text("token")?) {
            (Some(user), Some(password), _) => login.add(
                location.host(),
                format!("Basic {}", basic(&user, &password)),
            ),
            (None, None, Some(token)) => login.add(location.host(), format!("Bearer {token}")),
            (None, None, None) if login != Self::default() => {}
            _ => {
                return Err(format!(
                    "it needs the keys username and password, or token, {DOCKER_CONFIG} or ca.crt"
                ));
            }
        }
        Ok(login)
    }

    fn add(&mut self, server: &str, authorization: String) {
        let address = server.split_once("://").map_or(server, |(_, rest)| rest);
        let host = address.split('/').next().unwrap_or_default().to_lowercase();
        self.by_host.insert(canonical(&host).into(), authorization);
    }

    /// The value of `Authorization` that was given for the host of `url`.
    pub fn authorization(&self, url: &Url) -> Option<&str> {
        self.by_host
            .get(canonical(host_of(url)))
            .map(String::as_str)
    }
}

fn canonical(host: &str) -> &str {
    let host = host.strip_suffix(":443").unwrap_or(host);
    if DOCKER_HUB.contains(&host) {
        DOCKER_HUB[0]
    } else {
        host
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Login").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(entries: &[(&str, &str)]) -> Result<Login, String> {
        let entries = entries
            .iter()
            .map(|(key, value)| (key.to_string(), value.as_bytes().to_vec()));
        Login::read(
            &entries.collect(),
            &Location::parse_url("https://a.test/x").unwrap(),
        )
    }

    fn sent_to<'a>(login: &'a Login, url: &str) -> Option<&'a str> {
        login.authorization(&url.parse().unwrap())
    }

    #[test]
    fn a_login_is_for_one_host_and_port() {
        let login = read(&[("username", "me"), ("password", "pw\r\n")]).unwrap();
        assert_eq!(sent_to(&login, "https://a.test/y"), Some("Basic bWU6cHc="));
        for other in [
            "https://a.test:8443/x",
            "https://a.test.evil/x",
            "https://b.a.test/x",
        ] {
            assert_eq!(sent_to(&login, other), None);
        }
    }

    #[test]
    fn dockers_file_names_its_own_hosts() {
        let json = r#"{"auths": {"https://index.docker.io/v1/": {"auth": "eA=="}, "b.test": {"username": "me", "password": "pw"}}}"#;
        let login = read(&[(DOCKER_CONFIG, json)]).unwrap();
        assert_eq!(
            sent_to(&login, "https://auth.docker.io/token"),
            Some("Basic eA==")
        );
        assert_eq!(sent_to(&login, "https://b.test/v2"), Some("Basic bWU6cHc="));
        assert_eq!(sent_to(&login, "https://a.test/x"), None);
    }

    #[test]
    fn a_secret_that_holds_no_login_is_refused_without_its_values() {
        for entries in [
            [("password", "marker")],
            [(DOCKER_CONFIG, "marker")],
            [("other", "marker")],
        ] {
            assert!(!read(&entries).unwrap_err().contains("marker"));
        }
    }
}
