//! Keeps other sites from reading the page, framing it or making it act.
//!
//! A browser adds a visitor's password or certificate to any site's requests, and on loopback
//! there may be no need for either. So knowing the caller is not enough.

use std::net::{Ipv4Addr, Ipv6Addr};

use axum::{
    extract::Request,
    http::{
        HeaderMap, HeaderValue,
        header::{HOST, ORIGIN},
        uri::Authority,
    },
    middleware::Next,
    response::Response,
};
use fleetward_api::web::{Refusal, Visitor};
use tonic::Status;

/// Another origin can send this only after a CORS preflight, which is never granted.
const PAGE_HEADER: &str = "fleetward-page";

/// With trusted types required and none allowed, no script can turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

/// Tells the browser to allow no more than the page needs.
pub(crate) async fn add_headers(mut response: Response) -> Response {
    for (name, value) in [
        ("content-security-policy", POLICY),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
        ("referrer-policy", "same-origin"),
        ("cache-control", "no-store"),
    ] {
        let value = HeaderValue::from_static(value);
        response.headers_mut().insert(name, value);
    }
    response
}

/// Refuses DNS rebinding, by which a site points its own name here and so becomes the same origin.
/// Callers are safe from it, since a browser keeps their credentials for the real name.
pub(crate) async fn own_host_only(
    visitor: Visitor,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    if visitor.principal.is_anonymous() && !has_fixed_host(request.headers()) {
        return Err(Refusal(Status::permission_denied(
            "without callers (--tenants), the page answers only at an IP address or at localhost",
        )));
    }
    Ok(next.run(request).await)
}

/// Refuses what the page's own scripts did not send.
pub(crate) async fn own_scripts_only(request: Request, next: Next) -> Result<Response, Refusal> {
    let headers = request.headers();
    if !headers.contains_key(PAGE_HEADER) || !is_same_origin(headers) {
        return Err(Refusal(Status::permission_denied(
            "only the status page may make this call; programs use the gRPC API",
        )));
    }
    Ok(next.run(request).await)
}

/// Whether the request names a host whose meaning no DNS server decides.
fn has_fixed_host(headers: &HeaderMap) -> bool {
    let authority = headers.get(HOST).map(HeaderValue::as_bytes);
    let Some(Ok(authority)) = authority.map(Authority::try_from) else {
        return false;
    };
    let host = authority.host();
    host.eq_ignore_ascii_case("localhost")
        || host.parse::<Ipv4Addr>().is_ok()
        || host.trim_matches(['[', ']']).parse::<Ipv6Addr>().is_ok()
}

/// The browser's own answer comes first, since it holds behind a proxy that rewrites `Host`.
/// Browsers give it only over HTTPS and on loopback.
fn is_same_origin(headers: &HeaderMap) -> bool {
    if let Some(site) = headers.get("sec-fetch-site") {
        return site == "same-origin";
    }
    headers.get(ORIGIN).is_none_or(|origin| {
        let parts = origin.to_str().ok().and_then(|it| it.split_once("://"));
        parts.is_some_and(|(_, host)| headers.get(HOST).is_some_and(|own| own == host))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
        let mut headers = HeaderMap::new();
        for (name, value) in pairs {
            headers.insert(*name, value.parse().unwrap());
        }
        headers
    }

    #[test]
    fn only_addresses_and_localhost_cannot_be_rebound() {
        for host in ["127.0.0.1:7401", "192.0.2.1", "[::1]:1", "LocalHost:1"] {
            assert!(has_fixed_host(&headers(&[("host", host)])), "{host}");
        }
        for host in ["a.test:1", "localhost.a.test", "127.0.0.1.a.test", "[", ""] {
            assert!(!has_fixed_host(&headers(&[("host", host)])), "{host}");
        }
        assert!(!has_fixed_host(&HeaderMap::new()));
    }

    #[test]
    fn another_origin_is_known_by_either_header() {
        for (header, expected) in [
            (("sec-fetch-site", "same-origin"), true),
            (("sec-fetch-site", "same-site"), false),
            (("sec-fetch-site", "cross-site"), false),
            (("sec-fetch-site", "none"), false),
            (("origin", "http://hub.test:1"), true),
            (("origin", "http://hub.test:2"), false),
            (("origin", "http://hub.test:1.a.test"), false),
            (("origin", "null"), false),
        ] {
            let headers = headers(&[("host", "hub.test:1"), header]);
            assert_eq!(is_same_origin(&headers), expected, "{header:?}");
        }
    }
}
