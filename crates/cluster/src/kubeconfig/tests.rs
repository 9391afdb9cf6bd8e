use std::fs;

use fleetward_model::ClusterName;
use serde_json::json;

use super::*;

const VALID: &str = "\
clusters:
- {name: c, cluster: {server: 'https://me:marker@127.0.0.1:6443/prefix/'}}
contexts:
- {name: one, context: {cluster: c, user: u}}
users:
- {name: u, user: {tokenFile: .token}}
";

fn directory(files: &[(&str, &str)]) -> (tempfile::TempDir, Source) {
    let directory = tempfile::tempdir().unwrap();
    for (name, content) in files.iter().chain(&[(".token", "first")]) {
        fs::write(directory.path().join(name), content).unwrap();
    }
    let source = Source::Directory(directory.path().into());
    (directory, source)
}

#[test]
fn a_bad_file_fails_its_own_cluster_and_is_never_quoted() {
    let cut = VALID.split("users:").next().unwrap();
    let files = [
        ("good.yaml", VALID),
        ("good.yaml~", ""),
        ("bad.yaml", "users: marker\n"),
        ("cut", cut),
        ("empty", ""),
        ("fenced", "```yaml\nusers: marker\n```\n"),
    ];
    let clusters = directory(&files).1.load().unwrap();
    assert_eq!(
        clusters.keys().map(ClusterName::as_str).collect::<Vec<_>>(),
        ["bad", "cut", "empty", "fenced", "good"]
    );
    assert_eq!(
        clusters["good"].as_ref().unwrap().endpoint().server,
        "https://127.0.0.1:6443/prefix"
    );
    for (name, expected) in [
        ("bad", "bad.yaml: line 1, column 8"),
        ("cut", "the user \"u\""),
        ("empty", "no contexts"),
        ("fenced", "line 1, column 1: unexpected character"),
    ] {
        let message = clusters[name].as_ref().unwrap_err().to_string();
        assert!(
            message.contains(expected) && !message.contains("marker"),
            "{message}"
        );
    }
}

#[test]
fn certificates_and_tokens_beside_a_kubeconfig_are_no_clusters() {
    let east = VALID.replace(".token", "./secret");
    let (directory, source) = directory(&[
        ("east.yaml", &east),
        ("east.crt", "-----BEGIN CERTIFICATE-----\n"),
        ("east.txt", "Ask: the platform team"),
        ("ca.pem", ""),
        ("secret", "marker"),
        ("west.key", VALID),
    ]);
    let clusters = source.load().unwrap();
    let loaded = clusters
        .iter()
        .map(|(name, it)| (name.as_str(), it.is_ok()));
    assert_eq!(loaded.collect::<Vec<_>>(), [("east", true), ("west", true)]);

    for (file, content, expected) in [
        ("east.json", VALID, "east.yaml has the same stem"),
        ("east.json", "", ""),
        ("east.yaml", "users: [", "east.json: it has no contexts"),
    ] {
        fs::write(directory.path().join(file), content).unwrap();
        let problem = source.load().unwrap().remove("east").unwrap().err();
        let problem = problem.map(|it| it.to_string()).unwrap_or_default();
        assert_eq!(problem.is_empty(), expected.is_empty(), "{problem}");
        assert!(problem.contains(expected), "{problem}");
    }
}

#[test]
fn a_kubeconfig_of_megabytes_is_read_and_one_past_the_limit_names_it() {
    let entries = |entry: fn(usize) -> String| (0..12_000).map(entry).collect::<String>();
    let large = [
        "clusters:\n".into(),
        entries(|n| {
            format!("- name: cluster-{n}\n  cluster:\n    server: https://127.0.0.1:{n}\n")
        }),
        "contexts:\n".into(),
        entries(|n| {
            format!("- name: c{n}\n  context:\n    cluster: cluster-{n}\n    user: user-{n}\n")
        }),
        "users:\n".into(),
        entries(|n| format!("- name: user-{n}\n  user:\n    token: {n:040}\n")),
    ]
    .concat();
    assert!(large.len() > 2200 << 10);
    let aliases = format!("a: &a [{}]\nb: [{}]", "1,".repeat(1000), "*a,".repeat(1000));
    let (directory, _) = directory(&[("large", &large), ("aliases", &aliases)]);
    let load = |name| {
        let (path, contexts) = (Some(directory.path().join(name)), Contexts::All);
        Source::File { path, contexts }.load()
    };
    assert_eq!(load("large").unwrap().values().flatten().count(), 12_000);
    let refusal = load("aliases").unwrap_err().to_string();
    assert!(refusal.contains("more than 1000000 values"), "{refusal}");
}

#[test]
fn credentials_differ_once_their_kubeconfig_or_its_token_file_has_changed() {
    let (directory, source) = directory(&[("east.yaml", VALID)]);
    let mut memo = Memo::default();
    let moved = VALID.replace("6443", "7443");
    for (file, content) in [(".token", "second"), ("east.yaml", &moved)] {
        let before = source.reload(&mut memo).unwrap();
        assert_eq!(source.reload(&mut memo).unwrap(), before);
        fs::write(directory.path().join(file), content).unwrap();
        assert_ne!(source.reload(&mut memo).unwrap(), before, "{file}");
    }
}

#[test]
fn a_missing_context_is_named_beside_those_that_exist() {
    let (directory, _) = directory(&[("config", VALID)]);
    let source = Source::File {
        path: Some(directory.path().join("config")),
        contexts: Contexts::Named(vec!["two".into()]),
    };
    assert!(
        source
            .load()
            .unwrap_err()
            .to_string()
            .ends_with(r#"it has no context "two", only one"#)
    );
}

#[test]
fn every_form_of_a_file_gives_the_same_credentials() {
    let (directory, source) = directory(&[("east.yaml", VALID)]);
    let expected = source.load().unwrap();
    assert!(expected["east"].is_ok());
    let as_json = READER
        .documents::<serde_json::Value>(VALID)
        .unwrap()
        .remove(0);
    let (head, users) = VALID.split_at(VALID.find("users:").unwrap());
    for text in [
        VALID.into(),
        format!("{as_json:#}").replace("  ", "\t"),
        json!({ "apiVersion": "v1", "kind": "List", "items": [as_json] }).to_string(),
        format!("---\n# nothing\n---\n{VALID}---\n"),
        format!("{head}current-context: ''\n---\n{users}"),
        format!("current-context: gone\n{VALID}current-context: one\n"),
        format!("{head}- {{name: unused, context: {{}}}}\n{users}current-context: one"),
    ] {
        let encodings: [fn(&str) -> Vec<u8>; 4] = [
            |text| text.into(),
            |text| format!("\u{FEFF}{text}").replace('\n', "\r\n").into(),
            |text| {
                let marked = format!("\u{FEFF}{text}");
                marked.encode_utf16().flat_map(u16::to_le_bytes).collect()
            },
            |text| {
                let marked = format!("\u{FEFF}{text}");
                marked.encode_utf16().flat_map(u16::to_be_bytes).collect()
            },
        ];
        for encode in encodings {
            fs::write(directory.path().join("east.yaml"), encode(&text)).unwrap();
            fs::write(directory.path().join(".token"), encode("first\n")).unwrap();
            assert_eq!(source.load().unwrap(), expected, "{text}");
        }
    }
}

fn with(cluster: &str, user: &str) -> Result<Credentials, Error> {
    let text = VALID
        .replace("{server:", &format!("{{{cluster} server:"))
        .replace("tokenFile: .token", user);
    let (_directory, source) = directory(&[("c.yaml", &text)]);
    source.load().unwrap().remove("c").unwrap()
}

fn workers(settings: &str) -> String {
    format!("extensions: [{{name: {WORKERS}, extension: {settings}}}],")
}

#[tokio::test]
async fn a_bad_setting_is_named_and_not_quoted() {
    for (cluster, user, expected) in [
        ("", r#"token: "marker\nmarker""#, "not one line"),
        ("", "client-key-data: marker!", "client-key-data is not PEM"),
        ("", "tokenFile: gone", "/gone: No such file"),
        ("", "auth-provider: {name: oidc}", "neither an id-token nor"),
        (
            "",
            "exec: {command: ./gone, installHint: Get it.}",
            "Get it.",
        ),
        ("certificate-authority-data: bWFya2Vy,", "", "no PEM"),
        ("proxy-url: 'ftp://a:marker@127.0.0.1',", "", "proxy's URL"),
        (&workers("{sever: marker}"), "", "unknown key \"sever\""),
        (&workers("marker"), "", "must be a map"),
        (&workers("{}"), "", "the workers' address"),
    ] {
        let message = match with(cluster, user) {
            Ok(credentials) => credentials.connect().await.err().unwrap().to_string(),
            Err(error) => error.to_string(),
        };
        assert!(
            message.contains(expected) && !message.contains("marker"),
            "{message}"
        );
    }
}

#[test]
fn workers_go_where_the_hub_does_unless_an_extension_says_otherwise() {
    let plain = with("certificate-authority: '',", "token: ''").unwrap();
    assert!(**plain.workers_endpoint() == plain.endpoint());
    let direct = json!({ "server": "https://127.0.0.2", "tls-server-name": "api.test" });
    let split = with(&workers(&direct.to_string()), "token: ''").unwrap();
    assert!(split.endpoint() == plain.endpoint() && split != plain);
    let endpoint = split.workers_endpoint();
    assert_eq!(endpoint.server, "https://127.0.0.2");
    assert_eq!(endpoint.tls_server_name.as_deref(), Some("api.test"));
}

#[tokio::test]
async fn an_auth_providers_command_that_hangs_is_not_started_over_and_over() {
    // It hangs for as long as its script exists.
    let script = tempfile::NamedTempFile::new().unwrap();
    fs::write(&script, r#"while [ -e "$0" ]; do sleep 0.05; done"#).unwrap();
    let config = json!({ "cmd-path": "sh", "cmd-args": script.path(), "cmd-drop-env": "NONE" });
    let credentials = with(
        "",
        &format!("auth-provider: {{name: gcp, config: {config}}}"),
    )
    .unwrap();
    for _ in 0..2 {
        assert!(futures::FutureExt::now_or_never(credentials.connect()).is_none());
    }
    let refusal = credentials.clone().connect().await.err().unwrap();
    assert!(refusal.to_string().contains("have not ended"), "{refusal}");
}
