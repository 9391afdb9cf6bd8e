//! Who is calling, and whether they may.
//!
//! A [`Guard`] stands before every service. It authenticates a call, checks it against its line in
//! `rules.rs` and against the limits, and logs it if it changes anything. What is left to a handler
//! is to show a tenant's caller only what is theirs, with the call's [`Principal`].

mod admin_tokens;
mod credentials;
mod gate;
mod guard;
mod limits;
mod principal;
mod request;
mod review;
mod rules;
mod user;

pub(crate) use self::user::User;
pub use self::{
    admin_tokens::{AdminToken, AdminTokens},
    credentials::Credentials,
    guard::Guard,
    limits::{MAX_FILTER_BYTES, MAX_REQUEST_BYTES, MAX_STREAMS_PER_CALLER},
    principal::{CLUSTER_TROUBLE, Principal},
    review::TokenReview,
};
