//! Decides from the `OTEL_*` variables whether spans are exported, and how.

use std::{fs::File, io::Read, time::Duration};

use reqwest::Url;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};

use crate::{
    Result,
    variables::{MAX_NUMBER, Variable, Variables},
};

const GRPC_PORT: u16 = 4317;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_PEM_BYTES: u64 = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Transport {
    Grpc,
    Http,
}

/// How to reach the collector. The exporter reads the headers itself.
pub(super) struct Destination {
    pub(super) url: Url,
    pub(super) transport: Transport,
    pub(super) timeout: Duration,
    pub(super) tls: Option<Tls>,
}

/// The contents of PEM files.
pub(super) struct Tls {
    /// Trusted instead of the system's roots.
    pub(super) authority: Option<Vec<u8>>,
    pub(super) client: Option<ClientIdentity>,
}

pub(super) struct ClientIdentity {
    pub(super) certificate: Vec<u8>,
    pub(super) key: Vec<u8>,
}

impl Destination {
    /// An error is about the endpoint or its TLS files. Those have no default to fall back on:
    /// spans would go to another place than was meant, or with less protection.
    pub(super) fn choose(variables: &Variables) -> Result<Option<Self>> {
        if !is_enabled(variables) {
            return Ok(None);
        }
        let Some(endpoint) = variables.otlp("ENDPOINT").next() else {
            return Ok(None);
        };

        let has_scheme = endpoint.value.contains("://");
        let mut url = parse(endpoint, has_scheme, variables)?;
        let transport = match chosen_transport(variables) {
            Some(transport) => transport,
            // The specified default is HTTP, but on gRPC's own port that could only fail.
            None if url.port() == Some(GRPC_PORT) => Transport::Grpc,
            None => Transport::Http,
        };
        if transport == Transport::Http && !has_scheme {
            return Err(endpoint.invalid(EXPECTED_URL));
        }
        if transport == Transport::Http && !endpoint.name.contains("TRACES") {
            url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/')));
        }

        Ok(Some(Self {
            transport,
            timeout: timeout(variables),
            tls: (url.scheme() == "https")
                .then(|| tls(variables))
                .transpose()?,
            url,
        }))
    }
}

const EXPECTED_URL: &str = "expected a URL that starts with http:// or https://";

fn is_enabled(variables: &Variables) -> bool {
    let disabled = variables.get("OTEL_SDK_DISABLED");
    if variables.first_valid(disabled, Variable::boolean) == Some(true) {
        return false;
    }
    let Some(list) = variables.get("OTEL_TRACES_EXPORTER") else {
        return true;
    };
    let uses_otlp = |value: &str| {
        let value = value.trim();
        variables.first_valid([Variable { value, ..list }], |it| {
            if it.is("otlp") || it.is("none") {
                Ok(it.is("otlp"))
            } else {
                Err(it.invalid("expected otlp or none"))
            }
        })
    };
    let exporters = list.value.split_terminator(',').filter_map(uses_otlp);
    exporters.max().unwrap_or(true)
}

fn chosen_transport(variables: &Variables) -> Option<Transport> {
    variables.first_valid(variables.otlp("PROTOCOL"), |protocol| {
        let refusal = protocol.invalid("expected grpc or http/protobuf");
        match &*protocol.value.to_ascii_lowercase() {
            "grpc" => Ok(Transport::Grpc),
            "http/protobuf" => Ok(Transport::Http),
            // A collector takes both encodings at one address.
            "http/json" => {
                variables.warn(format!("{refusal}; http/protobuf is used"));
                Ok(Transport::Http)
            }
            _ => Err(refusal),
        }
    })
}

/// gRPC allows a bare `host:port`, which means TLS unless the `INSECURE` variable says otherwise.
fn parse(endpoint: Variable<'_>, has_scheme: bool, variables: &Variables) -> Result<Url> {
    let insecure = variables.first_valid(variables.otlp("INSECURE"), Variable::boolean);
    let implied_scheme = match insecure {
        _ if has_scheme => "",
        Some(true) => "http://",
        _ => "https://",
    };
    match Url::parse(&format!("{implied_scheme}{}", endpoint.value)) {
        Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
        Ok(_) => Err(endpoint.invalid(EXPECTED_URL)),
        Err(error) => Err(endpoint.invalid(error)),
    }
}

/// Zero would mean no limit, and one export that hangs would then be the last.
fn timeout(variables: &Variables) -> Duration {
    let given = variables.first_valid(variables.otlp("TIMEOUT"), |it| {
        it.number(1..=MAX_NUMBER, "milliseconds")
    });
    given.map_or(DEFAULT_TIMEOUT, |it| Duration::from_millis(it.into()))
}

fn tls(variables: &Variables) -> Result<Tls> {
    let client = match (
        variables.otlp("CLIENT_CERTIFICATE").next(),
        variables.otlp("CLIENT_KEY").next(),
    ) {
        (Some(certificate), Some(key)) => Some(ClientIdentity {
            certificate: read_pem::<CertificateDer>(certificate)?,
            key: read_pem::<PrivateKeyDer>(key)?,
        }),
        (Some(alone), None) | (None, Some(alone)) => {
            return Err(alone.invalid("a client certificate and its key must both be set"));
        }
        (None, None) => None,
    };
    let authority = variables
        .otlp("CERTIFICATE")
        .next()
        .map(read_pem::<CertificateDer>);
    Ok(Tls {
        authority: authority.transpose()?,
        client,
    })
}

/// Reads the file that `path` names, which must hold a `T`.
fn read_pem<T: PemObject>(path: Variable<'_>) -> Result<Vec<u8>> {
    let mut pem = Vec::new();
    let length = File::open(path.value)
        .and_then(|file| file.take(MAX_PEM_BYTES + 1).read_to_end(&mut pem))
        .map_err(|error| path.invalid(error))?;
    if length as u64 > MAX_PEM_BYTES {
        return Err(path.invalid(format!("it is larger than {} MiB", MAX_PEM_BYTES >> 20)));
    }
    T::from_pem_slice(&pem).map_err(|_| path.invalid("expected a PEM file"))?;
    Ok(pem)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ENDPOINT: &str = "OTEL_EXPORTER_OTLP_ENDPOINT";
    const PROTOCOL: &str = "OTEL_EXPORTER_OTLP_PROTOCOL";

    fn transport(pairs: &[(&str, &str)]) -> Result<Option<Transport>> {
        Ok(Destination::choose(&Variables::of(pairs))?.map(|it| it.transport))
    }

    #[test]
    fn nothing_is_exported_without_an_endpoint_or_when_switched_off() {
        let endpoint = (ENDPOINT, "http://localhost:4318");
        for pairs in [
            &[(PROTOCOL, "grpc")][..],
            &[(ENDPOINT, "")],
            &[endpoint, ("OTEL_SDK_DISABLED", "TRUE")],
            &[endpoint, ("OTEL_TRACES_EXPORTER", "none")],
            &[endpoint, ("OTEL_TRACES_EXPORTER", "console, None")],
        ] {
            assert_eq!(transport(pairs).unwrap(), None, "{pairs:?}");
        }
    }

    #[test]
    fn the_protocol_follows_its_variable_and_otherwise_the_port() {
        let grpc_port = (ENDPOINT, "http://localhost:4317");
        let for_traces = (
            "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
            "http://localhost/v1/traces",
        );
        for (pairs, expected) in [
            (&[grpc_port][..], Transport::Grpc),
            (&[(ENDPOINT, "localhost:4317")], Transport::Grpc),
            (&[(ENDPOINT, "https://localhost")], Transport::Http),
            (&[grpc_port, (PROTOCOL, "http/protobuf")], Transport::Http),
            (&[grpc_port, (PROTOCOL, "http/json")], Transport::Http),
            (&[grpc_port, (PROTOCOL, "thrift")], Transport::Grpc),
            (&[grpc_port, for_traces], Transport::Http),
            (&[for_traces, (PROTOCOL, "grpc")], Transport::Grpc),
        ] {
            assert_eq!(transport(pairs).unwrap(), Some(expected), "{pairs:?}");
        }
    }

    #[test]
    fn a_bad_address_or_file_is_reported_with_its_variable() {
        for (name, value) in [
            (ENDPOINT, "localhost:4318"),
            (ENDPOINT, "ftp://localhost"),
            (ENDPOINT, "http://localhost:port"),
            ("OTEL_EXPORTER_OTLP_CERTIFICATE", "absent.pem"),
            ("OTEL_EXPORTER_OTLP_CERTIFICATE", "Cargo.toml"),
            ("OTEL_EXPORTER_OTLP_CLIENT_KEY", "alone.pem"),
        ] {
            let error = transport(&[(ENDPOINT, "https://localhost"), (name, value)]).unwrap_err();
            let expected = format!("cannot use {name}={value:?}: ");
            assert!(error.to_string().starts_with(&expected), "{error}");
        }
    }
}
