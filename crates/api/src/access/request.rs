//! Reads a call's one message ahead of its handler, to check its size and to log it.

use std::time::Duration;

use axum::body::{Body, Bytes};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use prost_reflect::{DynamicMessage, MethodDescriptor};
use tokio::time::timeout;
use tonic::Status;

use super::{MAX_FILTER_BYTES, MAX_REQUEST_BYTES};

const DEADLINE: Duration = Duration::from_secs(10);
/// A flag for compression, and a length.
const PREFIX_BYTES: usize = 5;
/// The field that holds a whole object. It may be large, and hold Secrets.
const MANIFEST: &str = "manifest";
const MAX_MANIFEST_BYTES: usize = 2 << 20;

/// The method that a rule calls `Service/Method`.
pub(super) fn method(call: &str) -> Option<MethodDescriptor> {
    let (service, method) = call.split_once('/')?;
    let service = crate::descriptors().get_service_by_name(&format!("fleetward.v1.{service}"))?;
    service.methods().find(|it| it.name() == method)
}

/// All of `body`, and the message in it as a log may show it.
pub(super) async fn read(
    method: &MethodDescriptor,
    body: Body,
) -> Result<(Bytes, DynamicMessage), Status> {
    let manifest = method.input().get_field_by_name(MANIFEST);
    let limit = manifest
        .as_ref()
        .map_or(MAX_REQUEST_BYTES, |_| MAX_MANIFEST_BYTES);
    let reading = Limited::new(body, PREFIX_BYTES + limit).collect();
    let cut_short = || Status::deadline_exceeded("the request did not arrive whole");
    let bytes = match timeout(DEADLINE, reading).await.map_err(|_| cut_short())? {
        Ok(collected) => collected.to_bytes(),
        Err(error) if error.is::<LengthLimitError>() => {
            let problem = format!("the request is larger than {} KiB", limit >> 10);
            return Err(Status::resource_exhausted(problem));
        }
        Err(_) => return Err(cut_short()),
    };
    let message = match bytes.split_first_chunk::<PREFIX_BYTES>() {
        Some(([0, length @ ..], rest)) if u32::from_be_bytes(*length) as usize == rest.len() => {
            DynamicMessage::decode(method.input(), rest).ok()
        }
        Some(([1, ..], _)) => return Err(Status::unimplemented("requests must not be compressed")),
        _ => None,
    };
    let mut message = message.ok_or_else(|| {
        Status::invalid_argument(format!("the request is not one {}", method.input().name()))
    })?;
    manifest.inspect(|it| message.clear_field(it));
    check_lengths(&message)?;
    Ok((bytes, message))
}

fn check_lengths(message: &DynamicMessage) -> Result<(), Status> {
    for (field, value) in message.fields() {
        let is_long = value.as_str().is_some_and(|it| it.len() > MAX_FILTER_BYTES);
        // A page token holds several names, and is the server's own making.
        if is_long && field.name() != "page_token" {
            let name = field.name();
            return Err(Status::invalid_argument(format!(
                "{name} is longer than {MAX_FILTER_BYTES} bytes"
            )));
        }
    }
    Ok(())
}
