//! Filters and pages for `ListInstances`, which the hub and the workers answer alike.
//!
//! A page token names the last instance sent, so paging needs no state on the server, and an
//! instance that exists throughout is listed exactly once.

use std::ops::Bound;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use fleetward_model::{InstanceKey, Row, Selector, State, WorkerName};
use tonic::Status;

use crate::v1;

const DEFAULT_PAGE_SIZE: usize = 500;
/// The most instances in one page.
pub const MAX_PAGE_SIZE: u16 = 1000;
/// Ends a page early, well inside the 4 MiB that gRPC clients accept by default.
const MAX_PAGE_BYTES: usize = 2 << 20;

/// A valid `ListInstancesRequest`.
#[derive(Debug)]
pub struct PageRequest {
    selector: Selector,
    worker: String,
    state: Option<State>,
    size: usize,
    after: Option<InstanceKey>,
}

impl TryFrom<v1::ListInstancesRequest> for PageRequest {
    type Error = Status;

    fn try_from(request: v1::ListInstancesRequest) -> Result<Self, Status> {
        let size = match usize::try_from(request.page_size) {
            Ok(0) => DEFAULT_PAGE_SIZE,
            Ok(size) => size.min(MAX_PAGE_SIZE.into()),
            Err(_) => return Err(Status::invalid_argument("page_size must not be negative")),
        };
        let unknown = |_| Status::invalid_argument(format!("state {} is unknown", request.state));
        let state = match v1::State::try_from(request.state).map_err(unknown)? {
            v1::State::Unspecified => None,
            state => Some(state.into()),
        };
        let after = match request.page_token.as_str() {
            "" => None,
            token => Some(decode_token(token).ok_or_else(|| {
                Status::invalid_argument("page_token is not from an earlier reply")
            })?),
        };
        Ok(Self {
            selector: Selector::from(&request),
            worker: request.worker,
            state,
            size,
            after,
        })
    }
}

impl PageRequest {
    /// `request`, with the selector that `resolve` makes of its own.
    pub fn new(
        request: v1::ListInstancesRequest,
        resolve: impl FnOnce(Selector) -> Result<Selector, Status>,
    ) -> Result<Self, Status> {
        let mut request = Self::try_from(request)?;
        request.selector = resolve(request.selector)?;
        Ok(request)
    }

    /// Which instances are asked for, by their keys and tenant.
    pub fn selector(&self) -> &Selector {
        &self.selector
    }

    /// Where the page starts. Rows before this may be left out.
    pub fn start(&self) -> Bound<&InstanceKey> {
        self.after
            .as_ref()
            .map_or(Bound::Unbounded, Bound::Excluded)
    }

    /// The page out of `rows`, which are in the order of their keys.
    pub fn answer<'a>(&self, rows: impl Iterator<Item = Row<'a>>) -> v1::ListInstancesResponse {
        let matching = rows.filter(|row| {
            let worker = row.worker.map_or("", WorkerName::as_str);
            self.after.as_ref().is_none_or(|after| row.key > after)
                && self.selector.matches(row.key, row.tenant)
                && self.state.is_none_or(|state| state == row.summary.state)
                && (self.worker.is_empty() || worker == self.worker)
        });
        let mut page = v1::ListInstancesResponse::default();
        let mut bytes = 0;
        for row in matching {
            if page.instances.len() == self.size || bytes > MAX_PAGE_BYTES {
                page.next_page_token = page.instances.last().map(encode_token).unwrap_or_default();
                break;
            }
            let instance = v1::Instance::from(row);
            bytes += prost::Message::encoded_len(&instance);
            page.instances.push(instance);
        }
        page
    }
}

fn encode_token(last: &v1::Instance) -> String {
    URL_SAFE_NO_PAD.encode([&*last.cluster, &last.kind, &last.namespace, &last.name].join("\0"))
}

fn decode_token(token: &str) -> Option<InstanceKey> {
    let text = String::from_utf8(URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
    let [cluster, kind, namespace, name] = text.split('\0').collect::<Vec<_>>()[..] else {
        return None;
    };
    Some(InstanceKey::new(cluster.into(), kind, namespace, name))
}

#[cfg(test)]
mod tests {
    use fleetward_model::Summary;
    use jiff::Timestamp;

    use super::*;

    fn list(request: v1::ListInstancesRequest) -> Result<(Vec<String>, String), Status> {
        let row = |(name, state)| {
            let summary = Summary {
                state,
                ..Summary::queued(Timestamp::UNIX_EPOCH)
            };
            (
                InstanceKey::new("east".into(), "Jaeger", "shop", name),
                summary,
            )
        };
        let rows = [
            ("a", State::Ready),
            ("b", State::Failed),
            ("c", State::Ready),
            ("d", State::Ready),
        ]
        .map(row);
        let tenant = &"default".into();
        let page = PageRequest::try_from(request)?.answer(rows.iter().map(|(key, summary)| Row {
            key,
            tenant,
            worker: None,
            summary,
        }));
        Ok((
            page.instances
                .into_iter()
                .map(|instance| instance.name)
                .collect(),
            page.next_page_token,
        ))
    }

    #[test]
    fn pages_cover_the_matches_once_and_the_last_has_no_token() {
        let request = v1::ListInstancesRequest {
            state: v1::State::Ready.into(),
            page_size: 2,
            ..Default::default()
        };
        let (first, page_token) = list(request.clone()).unwrap();
        let (second, end) = list(v1::ListInstancesRequest {
            page_token,
            ..request
        })
        .unwrap();
        assert_eq!(
            (first, second, end),
            (
                vec!["a".into(), "c".into()],
                vec!["d".into()],
                String::new()
            )
        );
    }

    #[test]
    fn a_bad_request_is_refused_with_its_field() {
        let refusal = |request| list(request).unwrap_err().message().to_owned();
        let default = v1::ListInstancesRequest::default;
        assert!(
            refusal(v1::ListInstancesRequest {
                page_size: -1,
                ..default()
            })
            .contains("page_size")
        );
        assert!(
            refusal(v1::ListInstancesRequest {
                page_token: "abc".into(),
                ..default()
            })
            .contains("page_token")
        );
        assert!(
            refusal(v1::ListInstancesRequest {
                state: 99,
                ..default()
            })
            .contains("state")
        );
    }
}
