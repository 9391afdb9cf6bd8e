//! Pulls an artifact's layers, by the OCI distribution protocol.

use std::collections::BTreeMap;

use fleetward_model::artifact::{File, OciReference, Sha256, Url, is_loopback};
use http_auth::ChallengeParser;
use serde::Deserialize;

use crate::http::{MAX_DOWNLOAD_BYTES, Session, verify};

/// With the indexes, so that a registry says what the tag is, and not that there is none.
const MANIFESTS: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.docker.distribution.manifest.v2+json, application/vnd.oci.image.index.v1+json";
const MAX_DOCUMENT_BYTES: usize = 1 << 20;
const MAX_LAYERS: usize = 100;
const MAX_PAGES: usize = 50;
const TAGS_PER_PAGE: usize = 1000;
const TITLE: &str = "org.opencontainers.image.title";

#[derive(Deserialize)]
struct Manifest {
    layers: Vec<Layer>,
}

#[derive(Deserialize)]
struct Layer {
    digest: Sha256,
    size: usize,
    #[serde(default)]
    annotations: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Grant {
    token: Option<String>,
    access_token: Option<String>,
}

struct Repository<'a> {
    session: &'a Session<'a>,
    name: &'a str,
    /// Ends in `/v2/NAME/`.
    url: Url,
    /// The value of `Authorization`, once the registry has asked for a token.
    token: Option<String>,
}

/// The repository's tags.
pub(crate) async fn tags(
    session: &Session<'_>,
    reference: &OciReference,
) -> Result<Vec<String>, String> {
    #[derive(Deserialize)]
    struct Page {
        tags: Option<Vec<String>>,
    }
    let (mut repository, mut tags) = (Repository::new(session, reference)?, Vec::<String>::new());
    // Registries cut pages where they like, so only one that brings nothing new is the last.
    for _ in 0..MAX_PAGES {
        let last = tags
            .last()
            .map(|it| format!("&last={it}"))
            .unwrap_or_default();
        let json = repository
            .get(
                &format!("tags/list?n={TAGS_PER_PAGE}{last}"),
                "application/json",
                MAX_DOCUMENT_BYTES,
            )
            .await?;
        let page: Page =
            serde_json::from_slice(&json).map_err(|_| "its list of tags cannot be read")?;
        let page = page.tags.unwrap_or_default();
        if page.last().is_none_or(|it| tags.contains(it)) {
            return Ok(tags);
        }
        tags.extend(page);
    }
    Err(format!(
        "it has more than {MAX_PAGES} pages of tags; give an exact version"
    ))
}

/// The digest of the artifact's manifest, and its layers.
pub(crate) async fn pull(
    session: &Session<'_>,
    reference: &OciReference,
) -> Result<(Sha256, Vec<File>), String> {
    let (request, mut repository) = (session.request, Repository::new(session, reference)?);
    let pinned = request.digest.map(|it| format!("sha256:{it}"));
    let path = format!(
        "manifests/{}",
        pinned.or(reference.tag.clone()).unwrap_or_default()
    );
    let json = repository.get(&path, MANIFESTS, MAX_DOCUMENT_BYTES).await?;
    let digest = verify(&json, request.digest)?;
    let Manifest { layers } = serde_json::from_slice(&json)
        .map_err(|_| "it is no OCI manifest with layers; an index of several is not supported")?;
    let size = layers.iter().fold(0, |sum, it| it.size.saturating_add(sum));
    if layers.len() > MAX_LAYERS || size > MAX_DOWNLOAD_BYTES {
        return Err(format!(
            "it has more than {MAX_LAYERS} layers or {} MiB",
            MAX_DOWNLOAD_BYTES >> 20
        ));
    }
    let mut files = Vec::new();
    for mut layer in layers {
        let bytes = repository
            .get(&format!("blobs/sha256:{}", layer.digest), "*/*", layer.size)
            .await?;
        verify(&bytes, Some(layer.digest)).map_err(|why| format!("in a layer, {why}"))?;
        files.push(File {
            path: layer.annotations.remove(TITLE),
            bytes,
        });
    }
    Ok((digest, files))
}

impl<'a> Repository<'a> {
    fn new(session: &'a Session<'a>, reference: &'a OciReference) -> Result<Self, String> {
        let host = match session.request.location.host() {
            "docker.io" => "registry-1.docker.io",
            host => host,
        };
        // As Docker and ORAS have it, a registry on this machine needs no TLS.
        let is_plain =
            is_loopback(&reference.registry) && session.request.login.authorities.is_none();
        let (scheme, name) = (
            if is_plain { "http" } else { "https" },
            &reference.repository,
        );
        let url =
            Url::parse(&format!("{scheme}://{host}/v2/{name}/")).map_err(|it| it.to_string())?;
        Ok(Self {
            session,
            name,
            url,
            token: None,
        })
    }

    async fn get(&mut self, path: &str, accept: &str, max_bytes: usize) -> Result<Vec<u8>, String> {
        let url = self.url.join(path).map_err(|it| it.to_string())?;
        let mut answer = self
            .session
            .get(url.clone(), accept, self.token.as_deref())
            .await?;
        if let Some(service) = answer.challenge().and_then(|it| self.token_service(it)) {
            let granted = self.session.get(service, "application/json", None).await?;
            let grant = serde_json::from_slice::<Grant>(&granted.body(MAX_DOCUMENT_BYTES).await?);
            let token = grant.ok().and_then(|it| it.token.or(it.access_token));
            let token = token.ok_or("the registry's token service gave no token")?;
            self.token = Some(format!("Bearer {token}"));
            answer = self.session.get(url, accept, self.token.as_deref()).await?;
        }
        answer.body(max_bytes).await
    }

    /// Where to ask for a token, if the header `challenges` wants one.
    fn token_service(&self, challenges: &str) -> Option<Url> {
        let mut challenges = ChallengeParser::new(challenges).map_while(Result::ok);
        let bearer = challenges.find(|it| it.scheme.eq_ignore_ascii_case("bearer"))?;
        let parameter = |name| {
            let found = bearer
                .params
                .iter()
                .find(|(key, _)| key.eq_ignore_ascii_case(name));
            found.map(|(_, value)| value.to_unescaped())
        };
        let mut url = Url::parse(&parameter("realm")?).ok()?;
        url.query_pairs_mut()
            .extend_pairs(parameter("service").map(|it| ("service", it)))
            .append_pair("scope", &format!("repository:{}:pull", self.name));
        Some(url)
    }
}
