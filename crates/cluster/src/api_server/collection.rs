//! Lists and watches the objects of a kind that are in a scope.

use std::{sync::Arc, time::Duration};

use fleetward_model::{ApiError, Cause, Object, Resource, Scope};
use futures::{StreamExt, stream::BoxStream};
use http::{Request, Response, header};
use kube::client::Body;
use percent_encoding::utf8_percent_encode;

use super::{Answer, ApiServer, Call, DEADLINE, ESCAPED, JSON, Pages, USER_AGENT};
use crate::{
    error::{unanswered, within},
    transport::Connection,
};

const PAGE_DEADLINE: Duration = Duration::from_mins(1);
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

/// A part of a list.
pub struct Page {
    /// Its objects.
    pub objects: Vec<Object>,
    /// On the last page: the list's resourceVersion.
    pub version: Option<String>,
}

pub(super) struct Collection {
    pub api: ApiServer,
    connection: Arc<Connection>,
    pub resource: Resource,
    pub scope: Scope,
}

impl ApiServer {
    /// Lists a kind once, page by page. It ends after the last page, or the first error.
    pub fn pages(
        &self,
        resource: Resource,
        scope: Scope,
    ) -> BoxStream<'static, Result<Page, ApiError>> {
        let start = (Collection::new(self, resource, scope), Pages::new());
        let next = async |(collection, mut pages): (Collection, Pages)| {
            if pages.version.is_some() {
                return Ok(None);
            }
            let request = format!("list {}", collection.resource.qualified_name());
            let objects = collection.page(&mut pages).await;
            let objects = objects.map_err(|cause| ApiError::new(request, cause))?;
            let version = pages.version.clone();
            Ok(Some((Page { objects, version }, (collection, pages))))
        };
        futures::stream::try_unfold(start, next).boxed()
    }
}

impl Collection {
    pub fn new(api: &ApiServer, resource: Resource, scope: Scope) -> Self {
        Self {
            api: api.clone(),
            connection: api.watch_streams.reserve(),
            resource,
            scope,
        }
    }

    /// The objects of the next of `pages`.
    pub async fn page(&self, pages: &mut Pages) -> Result<Vec<Object>, Cause> {
        let query = pages.query();
        let page = async { self.ask("list", &query).await?.decode().await };
        // Boxed, or every watch would keep the room for a request while it only waits for events.
        pages.advance(Box::pin(within(PAGE_DEADLINE, page)).await)
    }

    /// Opens a watch of what has happened since `version`, which the server ends after `term`.
    pub async fn events(&self, version: &str, term: Duration) -> Result<Answer, Cause> {
        let query = format!(
            "watch=true&timeoutSeconds={}&allowWatchBookmarks=true&resourceVersion={}",
            term.as_secs(),
            utf8_percent_encode(version, ESCAPED)
        );
        Box::pin(within(DEADLINE, self.ask("watch", &query))).await
    }

    async fn ask(&self, verb: &'static str, query: &str) -> Result<Answer, Cause> {
        let Self { api, scope, .. } = self;
        let namespace = scope.namespace.as_deref();
        let path = Call::new(verb, &self.resource, namespace, None).path()?;
        let name = scope.name.as_ref().map(|it| format!("metadata.name={it}"));
        let mut parameters = vec![query.to_owned()];
        for (key, selector) in [("labelSelector", &scope.labels), ("fieldSelector", &name)] {
            let escaped = selector.as_ref().map(|it| utf8_percent_encode(it, ESCAPED));
            parameters.extend(escaped.map(|it| format!("{key}={it}")));
        }
        let accept = match (scope.metadata_only, verb) {
            (false, _) => JSON,
            (true, "watch") => METADATA,
            (true, _) => METADATA_LIST,
        };
        let request = Request::get(format!("{path}?{}", parameters.join("&")))
            .header(header::ACCEPT, accept)
            .header(header::USER_AGENT, USER_AGENT)
            .extension(*self.connection)
            .body(Body::empty())
            .map_err(unanswered)?;
        let response = api.client.send(request).await;
        let code = response.as_ref().ok().map(Response::status);
        api.requests.count(verb, &self.resource.plural, code);
        let answer = Answer::new(response.map_err(unanswered)?, &api.large_watch_answers);
        answer.accepted().await
    }
}
