//! The Secrets with which Elasticsearch and its clients trust each other.
//!
//! The cluster holds the only copy, so a Secret is rendered from its own live data until that is
//! due for renewal. New keys are made in the background, while the old data stays in use.

use std::net::{Ipv4Addr, Ipv6Addr};

use base64::{Engine, prelude::BASE64_STANDARD};
use fleetward_driver::{Child, Halt, Readiness, Reason, Stage, State, Warning};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Client, Elasticsearch};
use crate::{
    StringMap, kinds,
    pki::{self, AlternativeName, Subject},
    render::{Blueprint, digests, manifest::Head, stores},
};

/// Elasticsearch takes a peer for a node if its certificate has this ID.
const NODE_ID: &[u64] = &[1, 2, 3, 4, 5, 5];

/// The Secrets of one Elasticsearch, and what follows from them.
#[derive(Default)]
pub struct Certificates {
    secrets: Vec<Child>,
    /// Why a Secret cannot be rendered yet.
    blocker: Option<Readiness>,
    /// Changes when the Deployments get a new certificate.
    pub digest: Option<String>,
    /// When the next certificate is due.
    pub renew_at: Option<Timestamp>,
    pub warning: Option<Warning>,
}

/// A Secret with certificates that the authority signs.
struct Bundle {
    head: Head,
    /// The entry for the authority's own certificate.
    authority: &'static str,
    /// The entries for a certificate and its key, and whose they are.
    leaves: Vec<(&'static str, &'static str, Subject)>,
}

/// A Secret's data, in base64.
#[derive(Clone, Default)]
struct Data(StringMap);

impl Data {
    fn text(&self, entry: &str) -> String {
        let bytes = BASE64_STANDARD.decode(self.0.get(entry).map_or("", String::as_str));
        String::from_utf8(bytes.unwrap_or_default()).unwrap_or_default()
    }

    fn with(mut self, entry: &str, text: &str) -> Self {
        self.0.insert(entry.into(), BASE64_STANDARD.encode(text));
        self
    }
}

/// What the cluster has under a Secret's name.
enum Found {
    Nothing,
    Ours(Data),
    /// The planner is yet to find out whose it is. Until then, nothing in it changes.
    Unclaimed(Data),
}

impl Certificates {
    /// The certificates of `cluster`. There are none if its operator makes them, or is not there.
    pub fn of(blueprint: &Blueprint<'_>, cluster: &Elasticsearch) -> Result<Self, Halt> {
        let context = blueprint.context;
        if cluster.operator_certifies || !kinds::is_installed(context, &kinds::ELASTICSEARCH)? {
            return Ok(Self::default());
        }
        let mut issuance = Issuance {
            blueprint,
            now: context.now,
            authority: None,
            result: Self::default(),
        };
        issuance.authority()?;
        issuance.bundle(server_bundle(blueprint, cluster))?;
        issuance.bundle(client_bundle(blueprint, cluster, Client::Curator))?;
        let jaeger = issuance.bundle(client_bundle(blueprint, cluster, Client::Jaeger))?;
        Ok(Self {
            digest: jaeger.map(|data| digests::of(&data.text("cert"))),
            ..issuance.result
        })
    }

    pub fn stage(&self) -> Stage {
        Stage::new("certificates", self.secrets.clone()).awaiting(self.blocker.clone())
    }
}

/// Works out the Secrets, starting with the authority's.
struct Issuance<'a> {
    blueprint: &'a Blueprint<'a>,
    now: Timestamp,
    /// The authority's certificate and key, once the cluster has them. Nothing is signed by an
    /// authority that might never be stored.
    authority: Option<(String, String)>,
    result: Certificates,
}

impl Issuance<'_> {
    fn authority(&mut self) -> Result<(), Halt> {
        let head = self.authority_head();
        let data = match self.find(&head)? {
            Found::Unclaimed(data) => Some(data),
            Found::Nothing => self.new_key(&head, "ca-key")?.and_then(|key| {
                let certificate = pki::self_sign(self.now, &key, None)?;
                let data = Data::default().with("ca", &certificate);
                Some(data.with("ca-key", &key))
            }),
            Found::Ours(data) => Some(self.keep_authority(data)),
        };
        self.add(head, data.as_ref())
    }

    /// An authority is renewed with its old key, so that its peers need not all change at once.
    fn keep_authority(&mut self, data: Data) -> Data {
        let (certificate, key) = (data.text("ca"), data.text("ca-key"));
        match pki::renewal_time(&certificate) {
            Some(time) if time > self.now => {
                self.note_renewal(time);
                self.authority = Some((certificate, key));
            }
            Some(_) if let Some(renewed) = pki::self_sign(self.now, &key, Some(&certificate)) => {
                return data.with("ca", &renewed);
            }
            _ => self.note_unreadable_authority(),
        }
        data
    }

    /// Adds the bundle's Secret, and returns its data.
    fn bundle(&mut self, bundle: Bundle) -> Result<Option<Data>, Halt> {
        let data = match self.find(&bundle.head)? {
            Found::Nothing => self.issue(&bundle)?,
            Found::Ours(data) if self.is_due(&bundle, &data) => self.issue(&bundle)?.or(Some(data)),
            Found::Ours(data) | Found::Unclaimed(data) => Some(data),
        };
        self.add(bundle.head, data.as_ref())?;
        Ok(data)
    }

    fn is_due(&mut self, bundle: &Bundle, data: &Data) -> bool {
        let Some((authority, _)) = &self.authority else {
            return false;
        };
        let times = bundle.leaves.iter().map(|(certificate, key, _)| {
            pki::renewal_time(&data.text(certificate)).filter(|_| !data.text(key).is_empty())
        });
        match times.min().flatten() {
            Some(time) if time > self.now && data.text(bundle.authority) == *authority => {
                self.note_renewal(time);
                false
            }
            _ => true,
        }
    }

    /// New data for `bundle`, once its keys and the authority are there.
    fn issue(&mut self, bundle: &Bundle) -> Result<Option<Data>, Halt> {
        let mut keys = Vec::new();
        for (_, entry, _) in &bundle.leaves {
            keys.push(self.new_key(&bundle.head, entry)?);
        }
        let keys: Option<Vec<String>> = keys.into_iter().collect();
        let (Some(keys), Some((authority, authority_key))) = (keys, self.authority.clone()) else {
            return Ok(None);
        };
        let mut data = Data::default().with(bundle.authority, &authority);
        for ((certificate_entry, key_entry, subject), key) in bundle.leaves.iter().zip(keys) {
            let Some(certificate) =
                pki::issue(self.now, (&authority, &authority_key), subject, &key)
            else {
                self.note_unreadable_authority();
                return Ok(None);
            };
            data = data
                .with(certificate_entry, &certificate)
                .with(key_entry, &key);
        }
        Ok(Some(data))
    }

    fn new_key(&self, head: &Head, entry: &str) -> Result<Option<String>, Halt> {
        let (blueprint, name) = (self.blueprint, format!("{}/{entry}", head.name));
        let key = blueprint.context.prepare(name, blueprint.generate_key)?;
        Ok(key.map(Into::into))
    }

    /// A read that fails ends the reconcile, so only a Secret that is really gone is made anew.
    fn find(&self, head: &Head) -> Result<Found, Halt> {
        let (context, reference) = (self.blueprint.context, head.reference());
        if context.child(&reference)?.is_some() {
            let data = self.blueprint.live(head)?.data;
            return Ok(Found::Ours(Data(data.unwrap_or_default())));
        }
        // The watch on children misses one that the operator made, or that lost its label.
        Ok(context.input(reference)?.map_or(Found::Nothing, |secret| {
            let mut secret: Value = secret.decode().unwrap_or_default();
            let data = serde_json::from_value(secret["data"].take());
            Found::Unclaimed(Data(data.unwrap_or_default()))
        }))
    }

    fn add(&mut self, head: Head, data: Option<&Data>) -> Result<(), Halt> {
        let result = &mut self.result;
        if let Some(Data(data)) = data {
            let secret = head.child(json!({ "type": "Opaque", "data": data }))?;
            result.secrets.push(stores::kept(self.blueprint, secret)?);
        } else if result.blocker.is_none() {
            let secret = head.reference();
            result.blocker = Some(if result.warning.is_some() {
                let message = format!("{secret} cannot be made without an authority");
                Readiness::new(State::Failed, Reason::UnreadableAuthority, message)
            } else {
                let message = format!("waiting for the certificates of {secret} to be made");
                Readiness::new(State::Progressing, Reason::Waiting, message)
            });
        }
        Ok(())
    }

    fn authority_head(&self) -> Head {
        secret_head(self.blueprint, &self.blueprint.suffixed("master-certs"))
    }

    fn note_renewal(&mut self, time: Timestamp) {
        self.result.renew_at = self.result.renew_at.into_iter().chain([time]).min();
    }

    /// Replacing the authority would lock the running clients out, so that is left to a person.
    fn note_unreadable_authority(&mut self) {
        let secret = self.authority_head().reference();
        self.result.warning = Some(Warning {
            reason: Reason::UnreadableAuthority,
            message: format!(
                "{secret} holds no usable certificate and key, so nothing can be renewed: restore \
                 it, or delete it to replace every certificate"
            ),
        });
    }
}

fn secret_head(blueprint: &Blueprint<'_>, name: &str) -> Head {
    blueprint.head(kinds::SECRET, name, "es-secret")
}

/// The Elasticsearch operator looks for this Secret under the name of the resource.
fn server_bundle(blueprint: &Blueprint<'_>, cluster: &Elasticsearch) -> Bundle {
    let namespace = blueprint.namespace;
    let hosts = |service: &str| {
        [
            service.into(),
            format!("{service}.cluster.local"),
            format!("{service}.{namespace}.svc"),
            format!("{service}.{namespace}.svc.cluster.local"),
        ]
        .map(AlternativeName::Dns)
    };
    let server = |common_name| {
        let mut alternative_names = vec![
            AlternativeName::Dns("localhost".into()),
            AlternativeName::Ip(Ipv4Addr::LOCALHOST.into()),
            AlternativeName::Ip(Ipv6Addr::LOCALHOST.into()),
        ];
        alternative_names.extend(hosts(&cluster.name));
        Subject {
            common_name,
            alternative_names,
        }
    };
    let mut node = server("elasticsearch");
    let names = &mut node.alternative_names;
    names.extend(hosts(&format!("{}-cluster", cluster.name)));
    names.push(AlternativeName::RegisteredId(NODE_ID));
    Bundle {
        head: secret_head(blueprint, &cluster.name),
        authority: "admin-ca",
        leaves: vec![
            ("elasticsearch.crt", "elasticsearch.key", node),
            ("logging-es.crt", "logging-es.key", server("logging-es")),
            ("admin-cert", "admin-key", user("system.admin")),
        ],
    }
}

fn client_bundle(blueprint: &Blueprint<'_>, cluster: &Elasticsearch, client: Client) -> Bundle {
    Bundle {
        head: secret_head(blueprint, &cluster.secret(client)),
        authority: "ca",
        leaves: vec![("cert", "key", user(client.common_name()))],
    }
}

fn user(common_name: &'static str) -> Subject {
    Subject {
        common_name,
        alternative_names: Vec::new(),
    }
}
