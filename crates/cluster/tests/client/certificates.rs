//! Which certificates of a server are trusted.

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, CustomExtension, DnType,
    ExtendedKeyUsagePurpose, GeneralSubtree, IsCa, KeyPair, KeyUsagePurpose, NameConstraints,
    SanType, date_time_ymd,
};

use crate::support::{Server, empty_list};

type Edit = fn(&mut CertificateParams);

const UNKNOWN: &str = "is from an unknown authority";

/// Slips in a server's certificate, and what is said of each.
const SLIPS: [(Edit, &str); 7] = [
    (|_| {}, ""),
    (
        |it| it.extended_key_usages = vec![ExtendedKeyUsagePurpose::Any],
        "",
    ),
    (|it| it.not_after = date_time_ymd(2001, 1, 1), "has expired"),
    (
        |it| it.not_before = date_time_ymd(4000, 1, 1),
        "is not valid yet",
    ),
    (
        |it| it.subject_alt_names = vec![SanType::IpAddress([127, 0, 0, 2].into())],
        "is not for 127.0.0.1",
    ),
    (
        |it| it.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth],
        "is not meant for a server",
    ),
    (
        |it| {
            let mut unknown = CustomExtension::from_oid_content(&[1, 2, 3, 4], vec![5, 0]);
            unknown.set_criticality(true);
            it.custom_extensions.push(unknown);
        },
        "the server's certificate",
    ),
];

/// A certificate for loopback that is marked as an authority, as `openssl req -x509` makes them.
fn marked(name: &str, edit: Edit) -> CertificateParams {
    let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    edit(&mut params);
    params
}

fn authority(edit: Edit) -> CertifiedIssuer<'static, KeyPair> {
    CertifiedIssuer::self_signed(marked("authority", edit), KeyPair::generate().unwrap()).unwrap()
}

/// An empty `problem` means that the server is trusted.
async fn expect(problem: &str, shown: &rcgen::Certificate, key: &KeyPair, authority: String) {
    let server = Server::showing(shown, key, |_| empty_list()).await;
    let api = Server {
        authority,
        ..server
    }
    .client()
    .await;
    let error = api.version().await.err().map(|it| it.to_string());
    assert_eq!(error.is_none(), problem.is_empty(), "{problem}: {error:?}");
    assert!(
        error.as_ref().is_none_or(|it| it.contains(problem)),
        "{error:?}"
    );
}

#[tokio::test]
async fn a_servers_own_certificate_serves_as_its_authority_and_is_checked_all_the_same() {
    let (key, bystander) = (KeyPair::generate().unwrap(), authority(|_| {}).pem());
    for (slip, problem) in SLIPS {
        let own = marked("server", slip).self_signed(&key).unwrap();
        expect(problem, &own, &key, format!("{bystander}{}", own.pem())).await;
    }
    let own = marked("server", |_| {}).self_signed(&key).unwrap();
    let other_key = KeyPair::generate().unwrap();
    expect(UNKNOWN, &own, &other_key, own.pem()).await;
    let lookalike = marked("server", |_| {}).self_signed(&other_key).unwrap();
    expect(UNKNOWN, &lookalike, &other_key, own.pem()).await;
}

#[tokio::test]
async fn an_issued_certificate_is_checked_alike_whether_or_not_it_is_marked_as_an_authority() {
    let (key, issuer) = (KeyPair::generate().unwrap(), authority(|_| {}));
    for is_ca in [IsCa::NoCa, IsCa::Ca(BasicConstraints::Unconstrained)] {
        let issue = |slip| {
            let mut params = marked("server", slip);
            params.is_ca = is_ca;
            params.signed_by(&key, &issuer).unwrap()
        };
        for (slip, problem) in SLIPS {
            expect(problem, &issue(slip), &key, issuer.pem()).await;
        }
        let issued = issue(|_| {});
        expect("", &issued, &key, issued.pem()).await;
        expect(UNKNOWN, &issued, &key, authority(|_| {}).pem()).await;
    }
}

#[tokio::test]
async fn a_restricted_authority_does_not_vouch_for_a_marked_certificate() {
    let restrictions: [Edit; 5] = [
        |it| it.is_ca = IsCa::ExplicitNoCa,
        |it| it.key_usages = vec![KeyUsagePurpose::DigitalSignature],
        |it| it.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth],
        |it| it.not_after = date_time_ymd(2001, 1, 1),
        |it| {
            let loopback = GeneralSubtree::IpAddress("127.0.0.0/8".parse().unwrap());
            it.name_constraints = Some(NameConstraints {
                permitted_subtrees: Vec::new(),
                excluded_subtrees: vec![loopback],
            });
        },
    ];
    let key = KeyPair::generate().unwrap();
    for issuer in restrictions.map(authority) {
        let issued = marked("server", |_| {}).signed_by(&key, &issuer).unwrap();
        expect(UNKNOWN, &issued, &key, issuer.pem()).await;
    }
}
