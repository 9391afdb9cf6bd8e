//! Objects from web servers, a registry, ConfigMaps and Secrets.

use std::fs;

use base64::{Engine, engine::general_purpose::STANDARD};
use fleetward_model::artifact::Sha256;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use super::{SET, apply, assert_says, space};
use crate::{
    access::pki::{Authority, subject},
    support::{
        Fleet, Member, Space,
        file_server::FileServer,
        objects::{archive, config_map, declared, documents, secret},
        registry::{PASSWORD, Registry, USER},
        shared,
    },
};

fn file(name: &str, version: &str) -> String {
    documents(&[config_map(name, &json!({ "version": version }))])
}

async fn version(space: &Space, name: &str) -> Value {
    space.get("ConfigMap", name).await.unwrap()["data"]["version"].take()
}

/// The certificate of a new authority, and the file of a key pair that it has issued for loopback.
fn certificates(fleet: &Fleet, name: &str) -> (String, String) {
    let authority = Authority::new(fleet, name);
    (
        fs::read_to_string(&authority.file).unwrap(),
        authority.issue(fleet, &format!("{name}.pem"), &subject("server", "servers")),
    )
}

#[tokio::test]
async fn a_login_goes_over_https_to_its_own_host_alone() {
    let (fleet, space) = (shared().await, space("https").await);
    let (authority, key_pair) = certificates(fleet, &space.namespace);
    let (server, mirror) = (
        FileServer::start(Some(&key_pair)).await,
        FileServer::start(Some(&key_pair)).await,
    );
    let files = [
        ("app/deploy/a.yaml", &*file("a", "1")),
        ("app/deploy/README.md", "# No object"),
        ("app/tests/b.yaml", &file("b", "1")),
    ];
    let url = server.redirect("/app.tar.gz", &mirror.put("/blob", archive(&files)));
    assert_says(
        &apply(
            &space,
            "set",
            &json!({ "sources": [{ "url": url }] }),
            "SourceFailed",
        )
        .await,
        &["spec.sources[0]", "certificate"],
    );

    let spec = json!({ "sources": [{ "url": url, "path": "app/deploy", "secretRef": { "name": "login" } }] });
    assert_says(
        &apply(&space, "set", &spec, "AwaitingSource").await,
        &["Secret", "login"],
    );
    space
        .apply(secret(
            "login",
            &json!({ "token": "source-token-marker\n", "ca.crt": authority }),
        ))
        .await;
    space.until_condition(SET, "set", "Ready").await;
    assert_eq!(
        (
            version(&space, "a").await,
            space.get("ConfigMap", "b").await
        ),
        ("1".into(), None)
    );
    assert_eq!(
        (server.requests("/app.tar.gz"), mirror.requests("/blob")),
        (
            vec!["Bearer source-token-marker".into()],
            vec![String::new()]
        )
    );
    assert!(!fleet.logs().contains("source-token-marker"));
}

#[tokio::test]
async fn a_registry_needs_its_login_and_a_moved_tag_changes_nothing_by_itself() {
    let (fleet, space) = (shared().await, space("oci").await);
    let (authority, key_pair) = certificates(fleet, &space.namespace);
    let registry = Registry::start(&key_pair, &authority).await;
    let first = registry
        .push(
            "team/app",
            "stable",
            archive(&[("app.yaml", &file("app", "1"))]),
        )
        .await;
    let login = async |password: &str| {
        let config = json!({ "auths": { registry.host(): { "auth": STANDARD.encode(format!("{USER}:{password}")) } } });
        space
            .apply(secret(
                "login",
                &json!({ ".dockerconfigjson": config.to_string(), "ca.crt": authority }),
            ))
            .await;
    };
    let mut spec = json!({ "sources": [{ "oci": format!("{}/team/app:stable", registry.host()), "secretRef": { "name": "login" } }] });
    login("wrong").await;
    assert_says(
        &apply(&space, "set", &spec, "SourceFailed").await,
        &["401", "login"],
    );
    login(PASSWORD).await;
    space.until_condition(SET, "set", "Ready").await;
    assert_eq!(
        space.get(SET, "set").await.unwrap()["status"]["digests"],
        json!([first])
    );

    registry
        .push(
            "team/app",
            "stable",
            archive(&[("app.yaml", &file("app", "2"))]),
        )
        .await;
    fleet.resync(&space).await;
    assert_eq!(
        space.delete_and_await_repair("ConfigMap", "app").await["data"]["version"],
        "1"
    );
    spec["adopt"] = true.into();
    apply(&space, "set", &spec, "Ready").await;
    assert_eq!(version(&space, "app").await, "2");
    assert!(!fleet.logs().contains(PASSWORD));
}

#[tokio::test]
async fn a_source_that_fails_is_empty_or_does_not_parse_changes_nothing() {
    let (space, server) = (space("broken").await, FileServer::start(None).await);
    let good = server.put("/good.yaml", file("app", "1"));
    apply(
        &space,
        "set",
        &json!({ "sources": [{ "url": good }] }),
        "Ready",
    )
    .await;
    for (source, reason, words) in [
        (
            json!({ "url": server.url("/missing.yaml?signature=query-marker") }),
            "SourceFailed",
            "404",
        ),
        (
            json!({ "url": good, "sha256": Sha256::of(b"other") }),
            "SourceFailed",
            "SHA-256",
        ),
        (
            json!({ "url": server.put("/empty.yaml", "# nothing\n---\n") }),
            "InvalidSpec",
            "no object",
        ),
        (
            json!({ "url": server.put("/page.yaml", "<html>Sign in</html>") }),
            "InvalidSpec",
            "",
        ),
        (
            json!({ "url": server.put("/cut.yaml", "kind: [") }),
            "InvalidSpec",
            "line 1",
        ),
        (json!({ "configMap": "absent" }), "AwaitingSource", "absent"),
    ] {
        let message = apply(&space, "set", &json!({ "sources": [source] }), reason).await;
        assert_says(&message, &["spec.sources[0]", words]);
        assert!(!message.contains("query-marker"), "{message}");
        assert_eq!(
            space.delete_and_await_repair("ConfigMap", "app").await["data"]["version"],
            "1"
        );
    }
}

#[tokio::test]
async fn a_config_map_and_a_secret_are_followed_however_their_files_were_saved() {
    let space = space("local").await;
    let windows = format!("\u{feff}{}", file("a", "1").replace('\n', "\r\n"));
    space
        .apply(config_map(
            "extras",
            &json!({ "a.yaml": windows, "b.yaml": file("b", "1") }),
        ))
        .await;
    space
        .apply(secret(
            "private",
            &json!({ "c.json": config_map("c", &json!({ "version": "1" })).to_string() }),
        ))
        .await;
    apply(
        &space,
        "set",
        &json!({ "sources": [{ "configMap": "extras" }, { "secret": "private" }] }),
        "Ready",
    )
    .await;
    for name in ["a", "b", "c"] {
        assert_eq!(version(&space, name).await, "1");
    }
    space
        .apply(config_map("extras", &json!({ "a.yaml": file("a", "2") })))
        .await;
    space.until_gone("ConfigMap", "b").await;
    assert_eq!(version(&space, "a").await, "2");
}

#[tokio::test]
async fn a_digest_is_fetched_once_and_a_new_worker_repairs_from_the_store() {
    let mut fleet = Fleet::over(vec![Member::dedicated("east").await]);
    fleet.unconfine();
    fleet.launch(&[], 1).await;
    let mut random = StdRng::seed_from_u64(1);
    let mut noise = || STANDARD.encode((0..450_000).map(|_| random.random()).collect::<Vec<u8>>());
    let large = ["a", "b", "c"]
        .map(|name| config_map(name, &json!({ "version": noise() })).to_string())
        .join("\n---\n");
    let server = FileServer::start(None).await;
    let source =
        json!({ "sha256": Sha256::of(large.as_bytes()), "url": server.put("/large.yaml", large) });
    let spaces = [
        fleet.members[0].namespace("one").await,
        fleet.members[0].namespace("two").await,
    ];
    for space in &spaces {
        space
            .apply(declared(SET, "set", &json!({ "sources": [source] })))
            .await;
    }
    fleet.until_ready_on(2, &["w1"]).await;
    assert_eq!(
        (
            server.requests("/large.yaml").len(),
            spaces[0].list("Secret").await.len()
        ),
        (1, 2)
    );

    drop(server);
    fleet.stop("w1").await;
    fleet.start_worker("w2");
    let before = version(&spaces[0], "b").await;
    assert!(spaces[0].delete_and_await_repair("ConfigMap", "b").await["data"]["version"] == before);
    fleet.until_ready_on(2, &["w2"]).await;
}
