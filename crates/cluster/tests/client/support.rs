//! An HTTPS server whose answers a test chooses, and kubeconfigs that lead to it.

use std::{fs, io, sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use fleetward_cluster::{ApiServer, kubeconfig::Credentials};
use fleetward_model::{GroupKind, Resource};
use futures::{Stream, StreamExt, stream};
use http::{Request, Response, request::Parts};
use http_body_util::{BodyExt, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    body::{Frame, Incoming},
    service::service_fn,
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use rcgen::{CertifiedKey, KeyPair};
use rustls::{
    DigitallySignedStruct, DistinguishedName, ServerConfig, SignatureScheme,
    client::danger::HandshakeSignatureValid,
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, UnixTime},
    server::danger::{ClientCertVerified, ClientCertVerifier},
    sign::{self, SingleCertAndKey},
};
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

pub const SECRETS: Resource = Resource::namespaced(GroupKind::new("", "Secret"), "v1", "secrets");
/// Only a failing test waits for this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

pub type Reply = Response<UnsyncBoxBody<Bytes, io::Error>>;

pub fn streaming(
    status: u16,
    chunks: impl Stream<Item = io::Result<Bytes>> + Send + 'static,
) -> Reply {
    let body = StreamBody::new(chunks.map(|chunk| chunk.map(Frame::data)));
    let response = Response::builder().status(status);
    response.body(body.boxed_unsync()).unwrap()
}

pub fn reply(status: u16, json: &Value) -> Reply {
    streaming(status, stream::iter([Ok(json.to_string().into())]))
}

pub fn empty_list() -> Reply {
    reply(200, &json!({ "metadata": { "resourceVersion": "1" } }))
}

pub struct Asked {
    pub head: Parts,
    pub body: String,
    /// The client's certificate, in DER.
    pub certificate: Option<Vec<u8>>,
}

impl Asked {
    pub fn parameter(&self, name: &str) -> Option<&str> {
        let mut parameters = self.head.uri.query()?.split('&');
        parameters.find_map(|it| it.strip_prefix(name)?.strip_prefix('='))
    }

    pub fn is_watch(&self) -> bool {
        self.parameter("watch").is_some()
    }
}

pub fn identity() -> CertifiedKey<KeyPair> {
    rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap()
}

/// It serves until the test's runtime ends. Like an API server, it allows 100 streams on a
/// connection, and leaves a client's certificate to be judged at each request.
pub struct Server {
    pub url: String,
    /// The authority to trust for it, in PEM.
    pub authority: String,
}

impl Server {
    pub async fn start(answer: impl Fn(Asked) -> Reply + Send + Sync + 'static) -> Self {
        let CertifiedKey { cert, signing_key } = identity();
        Self::showing(&cert, &signing_key, answer).await
    }

    pub async fn showing(
        certificate: &rcgen::Certificate,
        key: &KeyPair,
        answer: impl Fn(Asked) -> Reply + Send + Sync + 'static,
    ) -> Self {
        let key = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
        let key = provider().key_provider.load_private_key(key).unwrap();
        let shown = sign::CertifiedKey::new(vec![certificate.der().clone()], key);
        let mut tls = ServerConfig::builder_with_provider(provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(Arc::new(AnyCertificate))
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(shown)));
        tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        let (tls, answer) = (TlsAcceptor::from(Arc::new(tls)), Arc::new(answer));

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                let (accepting, answer) = (tls.accept(socket), answer.clone());
                tokio::spawn(async move {
                    let stream = accepting.await.ok()?;
                    let chain = stream.get_ref().1.peer_certificates();
                    let certificate = chain.map(|chain| chain[0].to_vec());
                    let service = service_fn(move |request: Request<Incoming>| {
                        let (answer, certificate) = (answer.clone(), certificate.clone());
                        async move {
                            let (head, body) = request.into_parts();
                            let body = body.collect().await?.to_bytes();
                            let body = String::from_utf8(body.into()).unwrap();
                            hyper::Result::Ok(answer(Asked {
                                head,
                                body,
                                certificate,
                            }))
                        }
                    });
                    let mut http = auto::Builder::new(TokioExecutor::new());
                    http.http2().max_concurrent_streams(100);
                    let serving = http.serve_connection(TokioIo::new(stream), service);
                    serving.await.ok()
                });
            }
        });
        let authority = certificate.pem();
        Self { url, authority }
    }

    pub async fn client(&self) -> ApiServer {
        let credentials = Folder::new().credentials(self, &json!({}));
        credentials.connect().await.unwrap()
    }
}

#[allow(deprecated, reason = "ring is the only provider that is compiled in")]
fn provider() -> CryptoProvider {
    rustls::crypto::ring::default_provider()
}

#[derive(Debug)]
struct AnyCertificate;

impl ClientCertVerifier for AnyCertificate {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        _: &[u8],
        _: &CertificateDer<'_>,
        _: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        (provider().signature_verification_algorithms).supported_schemes()
    }
}

/// A kubeconfig with the files that it names.
pub struct Folder(pub TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn write(&self, name: &str, text: &str) {
        let next = self.0.path().join("next");
        fs::write(&next, text).unwrap();
        fs::rename(next, self.0.path().join(name)).unwrap();
    }

    pub fn credentials(&self, server: &Server, user: &Value) -> Credentials {
        let authority = STANDARD.encode(&server.authority);
        let cluster = json!({ "server": server.url, "certificate-authority-data": authority });
        let kubeconfig = json!({
            "clusters": [{ "name": "c", "cluster": cluster }],
            "contexts": [{ "name": "c", "context": { "cluster": "c", "user": "u" } }],
            "users": [{ "name": "u", "user": user }],
        });
        self.write("config", &kubeconfig.to_string());
        Credentials::for_own_cluster(Some(&self.0.path().join("config").into())).unwrap()
    }
}

/// Asks until `probe` gives something.
pub async fn until<T>(probe: impl AsyncFn() -> Option<T>) -> T {
    let asking = async {
        loop {
            match probe().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(20)).await,
            }
        }
    };
    tokio::time::timeout(PATIENCE, asking).await.unwrap()
}
