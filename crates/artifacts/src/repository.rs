//! Finds out where a chart of a Helm repository is.

use fleetward_model::artifact::{ChartQuery, Location, OciReference, Request, Url};
use tokio::task::spawn_blocking;

use crate::{http::Session, index, oci};

/// The request for the very version that `query` comes to. The session's is for its repository.
pub(crate) async fn locate(session: &Session<'_>, query: &ChartQuery) -> Result<Request, String> {
    let Request {
        location,
        digest,
        login,
        ..
    } = session.request;
    let (location, listed) = match location {
        Location::Oci(reference) => {
            // A tag cannot have a plus.
            let tag = if query.versions.is_exact() {
                Some(query.versions.to_string())
            } else {
                let tags = oci::tags(session, reference).await?;
                query
                    .versions
                    .highest(tags.iter().map(|it| it.replace('_', "+")), |it| it)
            };
            let tag = tag
                .ok_or_else(|| format!("it has no version {}", query.versions))?
                .replace('+', "_");
            (
                Location::Oci(OciReference {
                    tag: Some(tag),
                    ..reference.clone()
                }),
                None,
            )
        }
        Location::Url(url) => {
            let (body, query) = (
                session.get(url.clone(), "*/*", None).await?.into_reader()?,
                query.clone(),
            );
            let entry = spawn_blocking(move || index::find(body, &query))
                .await
                .map_err(|_| "reading the index panicked")??;
            let location = beside(
                url,
                entry
                    .urls
                    .first()
                    .ok_or("the index gives no URL for that version")?,
            )?;
            session.admit_origin(&location)?;
            // That of an OCI artifact is not its manifest's.
            let listed = entry
                .digest
                .filter(|_| matches!(location, Location::Url(_)));
            (location, listed.and_then(|it| it.parse().ok()))
        }
    };
    Ok(Request {
        location,
        digest: digest.or(listed),
        login: login.clone(),
        chart: None,
    })
}

fn beside(index: &Url, url: &str) -> Result<Location, String> {
    let location = match index.join(url) {
        Ok(url) if url.scheme() == "oci" => Location::parse_oci(url.as_str()).map(|it| it.0),
        Ok(url) => Location::parse_url(url.as_str()),
        Err(error) => Err(format!("is not a URL: {error}")),
    };
    location.map_err(|why| format!("the chart's URL in the index {why}"))
}
