//! Every reader against every form of its file.

use std::{fs, path::Path};

use serde_json::{Value, json};

use super::{hub_reading, scratch};
use crate::support::{command, run, until};

type Form = (&'static str, Vec<u8>);

/// `text` as editors and shells save it. The first is the plain one.
fn encodings(text: &str) -> Vec<Form> {
    let windows = format!("\u{FEFF}{}", text.replace('\n', "\r\n"));
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
    vec![
        ("plain", text.into()),
        ("no-last-newline", text.trim_end().into()),
        ("blank-lines", format!("{text}\n\n").into()),
        ("cr", text.replace('\n', "\r").into()),
        ("utf16le-bom-crlf", utf16(&windows, u16::to_le_bytes)),
        ("utf16be-bom-crlf", utf16(&windows, u16::to_be_bytes)),
        ("bom-crlf", windows.into()),
    ]
}

/// Those, and the ways to write the one YAML document in `text`.
fn documents(text: &str) -> Vec<Form> {
    let value: Value = serde_saphyr::from_str(text).unwrap();
    let tabbed = format!("{value:#}\n").replace("  ", "\t");
    let mut forms = encodings(text);
    forms.extend([
        (
            "empty-documents",
            format!("---\n# none\n---\n{text}---\n").into(),
        ),
        ("directive", format!("%YAML 1.1\n---\n{text}...\n").into()),
        (
            "joined-boms",
            format!("\u{FEFF}# head\n\u{FEFF}---\n{text}").into(),
        ),
        (
            "json",
            value
                .to_string()
                .replace('é', "\\u00e9")
                .replace('/', "\\/")
                .into(),
        ),
        ("json-tabs-utf16", encodings(&tabbed).swap_remove(4).1),
    ]);
    forms
}

async fn assert_same_output(forms: Vec<Form>, file: &str, args: &[&str]) {
    let mut plain = None;
    for (form, bytes) in forms {
        fs::write(file, bytes).unwrap();
        let output = run(command(args)).await;
        assert!(
            output.succeeded && output.stderr.is_empty(),
            "{form}: {output:#?}"
        );
        assert!(output.stdout.contains("café"), "{form}: {output:#?}");
        assert_eq!(
            *plain.get_or_insert(output.stdout.clone()),
            output.stdout,
            "{form}"
        );
    }
}

#[tokio::test]
async fn render_reads_every_form() {
    let text = "apiVersion: jaegertracing.io/v1\nkind: Jaeger\nmetadata:\n  name: a\n\
                spec:\n  annotations:\n    note: |-\n      café\n      au lait\n";
    let item: Value = serde_saphyr::from_str(text).unwrap();
    let list = |kind| json!({ "apiVersion": item["apiVersion"], "kind": kind, "items": [item] });
    let mut forms = documents(text);
    forms.extend([
        (
            "list",
            serde_saphyr::to_string(&list("List")).unwrap().into(),
        ),
        ("json-list", list("JaegerList").to_string().into()),
    ]);
    let files = scratch();
    let file = files.path("input");
    assert_same_output(forms, &file, &["render", "-f", &file]).await;
}

#[tokio::test]
async fn kudo_install_reads_every_form() {
    let operator = "name: a\ndescription: café\noperatorVersion: \"1.0\"\nplans:\n  deploy: {}\n";
    let parameters = "parameters:\n- name: P\n  default: |-\n    a\n    b\n";
    // A template is kept as it is, down to its last newline.
    let mut templates = encodings("a: é\nb: {{ .Name }}\n");
    templates.drain(1..3);
    let files = scratch();
    let package = files.path("package");
    let path = |file| Path::new(&package).join(file).display().to_string();
    fs::create_dir_all(path("templates")).unwrap();
    fs::write(path("params.yaml"), "").unwrap();
    for (file, forms) in [
        ("operator.yaml", documents(operator)),
        ("params.yaml", documents(parameters)),
        ("templates/t.yaml", templates),
    ] {
        assert_same_output(
            forms,
            &path(file),
            &["kudo", "install", &package, "--dry-run"],
        )
        .await;
    }
}

#[tokio::test]
async fn the_hub_reads_every_form_of_the_tenants_file() {
    let good = "tenants:\n- name: shop\n  namespaces: [shop-*]\n\
                callers:\n- name: a\n  role: viewer\n  user: café\n  tenant: shop\n";
    let bad = good.replace("tenant: shop", "tenant: café");
    let files = scratch();
    let (token, file) = (files.path("join-token"), files.path("tenants"));
    for (text, expected) in [
        (good, "/no/such/kubeconfig"),
        (&bad, "there is no tenant \"café\""),
    ] {
        for (form, bytes) in documents(text) {
            fs::write(&file, bytes).unwrap();
            let output = hub_reading(&token, &file).await;
            assert!(output.stderr.contains(expected), "{form}: {output:#?}");
        }
    }
    fs::write(&file, "apiVersion: v1\nkind: List\nitems: []\n").unwrap();
    hub_reading(&token, &file)
        .await
        .assert_fails_with(&["line 1: this is a Kubernetes object"]);
}

#[tokio::test]
async fn a_worker_joins_with_every_form_of_the_token() {
    let mut fleet = scratch();
    fleet.start_hub(&[]);
    fleet.client().await;
    let file = fleet.path("join-token");
    for (form, bytes) in encodings(&fs::read_to_string(&file).unwrap()) {
        fs::write(&file, bytes).unwrap();
        fleet.start_worker(form);
        let workers = async || fleet.workers().await;
        until(form, workers, |all| all.iter().any(|it| it.name == form)).await;
    }
}
