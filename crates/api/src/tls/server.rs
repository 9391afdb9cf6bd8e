//! A listener's certificate and the authorities of its clients, followed as they rotate.

use std::{path::PathBuf, sync::Arc, time::Duration};

use fleetward_cluster::crypto_provider;
use rustls::{
    DigitallySignedStruct, DistinguishedName, ServerConfig, SignatureScheme,
    client::danger::HandshakeSignatureValid,
    pki_types::{CertificateDer, UnixTime},
    server::{
        WebPkiClientVerifier,
        danger::{ClientCertVerified, ClientCertVerifier},
    },
};
use tokio::sync::watch;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;
use x509_parser::{parse_x509_certificate, x509::AttributeTypeAndValue};

use super::{FileError, KeyPair, KeyPairFiles, Pem};
use crate::access::User;

/// Polling works on every file system, and through the symbolic links of a mounted Secret.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

/// What a listener speaks inside TLS.
#[derive(Clone, Copy)]
pub(crate) enum Protocol {
    Grpc,
    Http,
}

/// The files of a listener.
#[derive(Clone, Debug)]
pub struct ServerFiles {
    /// What it presents.
    pub identity: KeyPairFiles,
    /// The authorities whose client certificates name a user.
    pub client_authorities: Option<PathBuf>,
}

type Contents = (KeyPair, Option<Pem>);

impl ServerFiles {
    fn read(&self) -> Result<Contents, FileError> {
        let authorities = self.client_authorities.as_deref().map(Pem::read);
        Ok((self.identity.read()?, authorities.transpose()?))
    }
}

/// The TLS of a process's listeners. The last files that fitted together stay in force.
#[derive(Clone)]
pub struct ServerTls {
    in_force: watch::Receiver<Loaded>,
    _following: Arc<AbortOnDropHandle<()>>,
}

impl ServerTls {
    /// Reads `files`, and follows them for as long as the result is kept.
    pub fn open(files: ServerFiles) -> Result<Self, FileError> {
        let contents = files.read()?;
        let (updates, in_force) = watch::channel(Loaded::parse(&contents)?);
        let following = tokio::spawn(follow(files, contents, updates));
        Ok(Self {
            in_force,
            _following: Arc::new(AbortOnDropHandle::new(following)),
        })
    }

    pub(crate) fn acceptor(&self, protocol: Protocol) -> TlsAcceptor {
        let loaded = self.in_force.borrow();
        match protocol {
            Protocol::Grpc => loaded.grpc.clone().into(),
            Protocol::Http => loaded.http.clone().into(),
        }
    }

    pub(super) fn certificate(&self) -> CertificateDer<'static> {
        self.in_force.borrow().certificate.clone()
    }

    /// Whether it was given authorities for client certificates.
    pub(crate) fn knows_clients(&self) -> bool {
        self.in_force.borrow().clients.is_some()
    }

    /// Whom a client's `chain` names, if it is valid now and under today's authorities.
    pub(crate) fn user(&self, chain: &[CertificateDer<'_>]) -> Result<User, String> {
        let verifier = self.in_force.borrow().clients.clone();
        let (verifier, (leaf, intermediates)) = verifier
            .zip(chain.split_first())
            .ok_or("none was asked for")?;
        verifier
            .verify_client_cert(leaf, intermediates, UnixTime::now())
            .map_err(|error| error.to_string())?;
        let (_, leaf) = parse_x509_certificate(leaf).map_err(|error| error.to_string())?;
        let text = |part: &AttributeTypeAndValue<'_>| part.as_str().ok().map(String::from);
        let subject = leaf.subject();
        // Of several common names, Kubernetes takes the last.
        let name = subject.iter_common_name().last().and_then(text);
        let name = name.filter(|name| !name.is_empty());
        Ok(User {
            name: name.ok_or("it has no common name")?,
            groups: subject.iter_organization().filter_map(text).collect(),
        })
    }
}

async fn follow(files: ServerFiles, first: Contents, updates: watch::Sender<Loaded>) {
    let (mut previous, mut taken) = (Ok(first.clone()), Ok(first));
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let files = files.clone();
        let Ok(contents) = tokio::task::spawn_blocking(move || files.read()).await else {
            continue;
        };
        // The first half of a chain that is being written may be valid.
        if contents == previous && contents != taken {
            taken.clone_from(&contents);
            match contents.clone().and_then(|it| Loaded::parse(&it)) {
                Ok(loaded) => {
                    updates.send_replace(loaded);
                    tracing::info!("the changed TLS files are in force");
                }
                Err(error) => tracing::warn!("{error}; the last good TLS files stay in force"),
            }
        }
        previous = contents;
    }
}

struct Loaded {
    grpc: Arc<ServerConfig>,
    http: Arc<ServerConfig>,
    certificate: CertificateDer<'static>,
    clients: Option<Arc<dyn ClientCertVerifier>>,
}

impl Loaded {
    fn parse((identity, authorities): &Contents) -> Result<Self, FileError> {
        let verifier = |pem: &Pem| {
            WebPkiClientVerifier::builder_with_provider(pem.roots()?.into(), crypto_provider())
                .build()
                .map_err(|error| pem.error(error))
        };
        let clients = authorities.as_ref().map(verifier).transpose()?;
        let config = ServerConfig::builder_with_provider(crypto_provider())
            .with_safe_default_protocol_versions()
            .expect("ring supports the default versions")
            .with_client_cert_verifier(match clients.clone() {
                Some(verifier) => Arc::new(JudgedLater(verifier)),
                None => WebPkiClientVerifier::no_client_auth(),
            })
            .with_cert_resolver(identity.parse()?);
        let speaking = |protocol: &[u8]| {
            let mut config = config.clone();
            config.alpn_protocols = vec![protocol.into()];
            Arc::new(config)
        };
        Ok(Self {
            grpc: speaking(b"h2"),
            http: speaking(b"http/1.1"),
            certificate: identity.certificate.certificates()?.swap_remove(0),
            clients,
        })
    }
}

/// Has the handshake prove only that a client holds its certificate's key. [`ServerTls::user`]
/// judges the certificate at each call, as Kubernetes does, so a refusal can say why, and an open
/// connection outlives neither the certificate nor its authority.
#[derive(Debug)]
struct JudgedLater(Arc<dyn ClientCertVerifier>);

impl ClientCertVerifier for JudgedLater {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        self.0.root_hint_subjects()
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
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls12_signature(message, certificate, signed)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.0.verify_tls13_signature(message, certificate, signed)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_verify_schemes()
    }
}
