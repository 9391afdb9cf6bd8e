//! Elasticsearch's certificates over their lives.

use base64::{Engine, prelude::BASE64_STANDARD};
use fleetward_driver::State;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use x509_parser::{pem::Pem, prelude::GeneralName};

use crate::rig::{ELASTICSEARCH_OPERATOR, Rig, provisioned};

const AUTHORITY: &str = "Secret/traces-master-certs";
const SERVER: &str = "Secret/spans";
const CURATOR: &str = "Secret/traces-curator";
const JAEGER: &str = "Secret/traces-jaeger-spans";
const SECRETS: [&str; 4] = [AUTHORITY, SERVER, CURATOR, JAEGER];
const CLIENTS: [&str; 2] = ["Deployment/traces-collector", "Deployment/traces-query"];

fn day(number: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000).unwrap() + SignedDuration::from_hours(24 * number)
}

fn new() -> Rig {
    let spec = provisioned(json!({ "elasticsearch": { "name": "spans" } }));
    let mut rig = Rig::new(spec).serving(ELASTICSEARCH_OPERATOR).impatient();
    rig.0.setup.now = day(0);
    rig
}

fn on_day(rig: &mut Rig, number: i64) -> Vec<String> {
    rig.0.setup.now = day(number);
    rig.reconcile()
}

fn updates(children: &[&str]) -> Vec<String> {
    children
        .iter()
        .map(|child| format!("update {child}"))
        .collect()
}

fn pem(rig: &Rig, secret: &str, entry: &str) -> Pem {
    let text = BASE64_STANDARD.decode(rig.get(secret)["data"][entry].as_str().unwrap());
    x509_parser::pem::parse_x509_pem(&text.unwrap()).unwrap().1
}

fn is_signed_by(leaf: &Pem, authority: &Pem) -> bool {
    let (leaf, authority) = (leaf.parse_x509().unwrap(), authority.parse_x509().unwrap());
    leaf.issuer() == authority.subject()
        && leaf.verify_signature(Some(authority.public_key())).is_ok()
}

#[test]
fn each_certificate_has_its_name_its_key_and_the_authoritys_signature() {
    let rig = new().reconciled();
    let authority = pem(&rig, AUTHORITY, "ca");
    assert!(authority.parse_x509().unwrap().is_ca());
    for (secret, certificate, key, name) in [
        (
            SERVER,
            "elasticsearch.crt",
            "elasticsearch.key",
            "elasticsearch",
        ),
        (SERVER, "logging-es.crt", "logging-es.key", "logging-es"),
        (SERVER, "admin-cert", "admin-key", "system.admin"),
        (CURATOR, "cert", "key", "system.logging.curator"),
        (JAEGER, "cert", "key", "user.jaeger"),
    ] {
        let leaf = pem(&rig, secret, certificate);
        assert!(is_signed_by(&leaf, &authority), "{name}");
        let leaf = leaf.parse_x509().unwrap();
        assert_eq!(
            leaf.subject().to_string(),
            format!("O=Logging, OU=OpenShift, CN={name}")
        );
        let key = rcgen::KeyPair::try_from(pem(&rig, secret, key).contents).unwrap();
        assert_eq!(
            leaf.public_key().subject_public_key.data,
            key.public_key_raw()
        );
    }
}

#[test]
fn a_nodes_certificate_covers_the_names_of_its_own_cluster() {
    let node = pem(&new().reconciled(), SERVER, "elasticsearch.crt");
    let node = node.parse_x509().unwrap();
    let names = node.subject_alternative_name().unwrap().unwrap().value;
    let names = names.general_names.iter().map(|name| match name {
        GeneralName::DNSName(name) => (*name).to_owned(),
        GeneralName::IPAddress(bytes) => format!("{}-byte-ip", bytes.len()),
        GeneralName::RegisteredID(id) => id.to_id_string(),
        other => panic!("{other}"),
    });
    assert_eq!(
        names.collect::<Vec<_>>().join(" "),
        "localhost 4-byte-ip 16-byte-ip spans spans.cluster.local spans.shop.svc \
         spans.shop.svc.cluster.local spans-cluster spans-cluster.cluster.local spans-cluster.shop.svc \
         spans-cluster.shop.svc.cluster.local 1.2.3.4.5.5"
    );
}

#[test]
fn certificates_are_renewed_before_they_expire_and_clients_roll_then() {
    let mut rig = new().reconciled();
    assert!((day(656)..day(657)).contains(&rig.0.wake_at().unwrap()));
    assert_eq!(on_day(&mut rig, 656), [""; 0]);
    assert_eq!(
        on_day(&mut rig, 657),
        updates(&[&SECRETS[1..], &CLIENTS].concat())
    );
    assert_eq!(on_day(&mut rig, 658), [""; 0]);
    on_day(&mut rig, 1314);

    // The authority is due before these leaves are.
    assert!((day(1642)..day(1643)).contains(&rig.0.wake_at().unwrap()));
    let (old_authority, old_leaf) = (pem(&rig, AUTHORITY, "ca"), pem(&rig, JAEGER, "cert"));
    assert_eq!(
        on_day(&mut rig, 1643),
        updates(&[&SECRETS[..], &CLIENTS].concat())
    );
    assert!(is_signed_by(&old_leaf, &pem(&rig, JAEGER, "ca")));
    assert!(is_signed_by(&pem(&rig, JAEGER, "cert"), &old_authority));
}

#[test]
fn a_lost_leaf_is_made_alone_and_a_lost_authority_replaces_them_all() {
    let mut rig = new().reconciled();
    rig.remove(CURATOR);
    assert_eq!(rig.reconcile(), [format!("create {CURATOR}")]);
    rig.remove(AUTHORITY);
    assert_eq!(
        rig.reconcile()[1..],
        updates(&[&SECRETS[1..], &CLIENTS].concat())
    );
    assert!(is_signed_by(
        &pem(&rig, SERVER, "admin-cert"),
        &pem(&rig, AUTHORITY, "ca")
    ));
}

#[test]
fn secrets_that_exist_are_reused_even_if_the_authority_cannot_be_read() {
    let earlier = new().reconciled();
    for is_readable in [true, false] {
        let mut secrets = SECRETS.map(|secret| earlier.get(secret).clone());
        if !is_readable {
            secrets[0]["data"]["ca"] = BASE64_STANDARD.encode("garbage").into();
        }
        let mut rig = new();
        for secret in &secrets {
            rig.0.provide(secret).unwrap();
        }
        rig.reconcile();
        assert_eq!(SECRETS.map(|secret| rig.get(secret).clone()), secrets);
        assert_eq!(rig.0.readiness().state, State::Ready);
        assert_eq!(rig.0.readiness().warnings.is_empty(), is_readable);
    }
}
