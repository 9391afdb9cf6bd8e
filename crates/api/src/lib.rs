//! Fleetward's gRPC API, generated from `proto/`, with a small client.
//!
//! Protobuf types stay at the edge: [`convert`] turns them into the types of `fleetward-model`.

pub mod access;
mod address;
pub mod client;
pub mod convert;
pub mod coverage;
mod listener;
pub mod paging;
mod protocol;
mod relay;
pub mod server;
mod sockets;
pub mod tls;
pub mod web;

use std::{fmt, sync::LazyLock};

use prost_reflect::{DescriptorPool, DynamicMessage, SerializeOptions};

pub use self::listener::{Listener, Security};

/// The package `fleetward.v1`.
#[allow(
    clippy::pedantic,
    clippy::large_enum_variant,
    missing_docs,
    reason = "generated code"
)]
pub mod v1 {
    tonic::include_proto!("fleetward.v1");
}

const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

/// The services and messages of the API.
pub fn descriptors() -> &'static DescriptorPool {
    static POOL: LazyLock<DescriptorPool> = LazyLock::new(|| {
        DescriptorPool::decode(DESCRIPTORS).expect("the build wrote valid descriptors")
    });
    &POOL
}

/// The protobuf JSON of `message`. Fields at their default are included, so that scripts can count
/// on an empty list or a zero being there.
pub fn to_json<M: prost::Name>(message: &M) -> serde_json::Value {
    let descriptor = descriptors().get_message_by_name(&M::full_name());
    let descriptor = descriptor.expect("a message of this API");
    let options = SerializeOptions::new().skip_default_fields(false);
    DynamicMessage::decode(descriptor, &*message.encode_to_vec())
        .expect("a message fits its descriptor")
        .serialize_with_options(serde_json::value::Serializer, &options)
        .expect("a message of this API has a JSON form")
}

impl fmt::Debug for v1::Orders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Orders")
            .field("cluster", &self.cluster)
            .field("account", &self.account)
            .finish_non_exhaustive()
    }
}

/// Gives messages that carry credentials a `Debug` that shows only their name.
macro_rules! opaque {
    ($($message:ident),*) => {$(
        impl fmt::Debug for v1::$message {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($message)).finish_non_exhaustive()
            }
        }
    )*};
}

opaque!(Endpoint, Tenants, Inquiry, PlanRolloutRequest);

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn json_follows_the_protobuf_mapping() {
        let instance = v1::Instance {
            state: v1::State::Ready.into(),
            observed_generation: 3,
            ..Default::default()
        };
        let json = to_json(&instance);
        assert_eq!(
            (&json["state"], &json["observedGeneration"]),
            (&json!("STATE_READY"), &json!("3"))
        );
        assert_eq!(
            to_json(&v1::ListWorkersResponse::default()),
            json!({ "workers": [] })
        );
    }

    #[test]
    fn orders_keep_their_token_out_of_logs() {
        let orders = v1::Orders {
            token: "marker".into(),
            ..Default::default()
        };
        let message = v1::JoinResponse {
            message: Some(v1::join_response::Message::Orders(orders)),
        };
        assert!(!format!("{message:?}").contains("marker"));
    }
}
