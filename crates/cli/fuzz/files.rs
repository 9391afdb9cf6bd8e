//! Targets that read files.

use std::{fs, thread};

use bolero::{Any, pick};
use fleetward_cluster::{kubeconfig::Source, text};
use fleetward_kudo::{package::Bundle, yaml};
use fleetward_model::{
    labels::{LabelRules, LabelSelector, Labels},
    manifests::parse as parse_manifests,
    tenancy::Tenancy,
};

use super::{Target, edits, fuzz};
use crate::{manifests, output};

const YAML: &[&str] = &[
    "kind: A\na: &a {p: 1, q: [yes, 0644, 1e3, ~, '', 2021-07-01]}\nb: {<<: *a, r: \"x\\ty\"}\n",
    "kind: A\ndata:\n  a: |+\n    text\n\n  b:\n  >-\n    folded\n    text\n  ? c\n  : !!binary aGk=\n",
    "---\nkind: List\nitems:\n- kind: A # note\n  'k': [- a, {b: c}]\n- {}\n---\n---\nkind: B\n...\n",
    r#"{"kind": "SecretList", "items": [{"a": [1.5, -2, null, "\u00e9 b", " c\n"]}]}"#,
];

const TENANTS: &[&str] = &[
    "tenants:\n- name: a\n  namespaces: &a [\"a-*\"]\n  clusters: [\"prod-?\"]\n  weight: 2\n\
     - {name: b, namespaces: *a, serviceAccount: ci, maxInstances: 0, clusterScoped: true}\n",
    "callers:\n- name: a\n  user: \"system:serviceaccount:ci:deployer\"\n  role: admin\n\
     - name: b\n  group: site reliability engineers\n  role: viewer\n  tenant: default\n",
];

#[test]
fn text_decodes_alike_in_every_encoding() {
    let generate = || {
        let mut bytes = edits::text(&["a: é🚀\r\nb\n"]).into_bytes();
        bytes.truncate((0..40_usize).any());
        bytes
    };
    fuzz(bolero::check!(), 2000, generate, |bytes| {
        let Ok(decoded) = text::decode(bytes) else {
            return false;
        };
        assert!(!decoded.contains(['\r', '\0']) && !decoded.starts_with('\u{FEFF}'));
        if let Some(original) = str::from_utf8(bytes).ok().filter(|it| !it.contains('\0')) {
            for unit in [u16::to_le_bytes, u16::to_be_bytes] {
                let units = [0xFEFF].into_iter().chain(original.encode_utf16());
                assert_eq!(
                    text::decode(&units.flat_map(unit).collect::<Vec<_>>()).unwrap(),
                    decoded
                );
            }
        }
        true
    });
}

#[test]
fn workers_read_any_tenants_file_as_the_hub_does() {
    let generate = || edits::text(TENANTS);
    fuzz(bolero::check!(), 2000, generate, |text| {
        let Ok(tenancy) = Tenancy::parse(text) else {
            return false;
        };
        assert_eq!(Tenancy::parse(tenancy.as_json()), Ok(tenancy));
        true
    });
}

#[test]
fn a_labels_file_gives_only_labels_that_can_be_selected() {
    const FILE: &str = "clusters:\n- { name: '*', labels: { env: prod, example.com/ring: '1' } }\n";
    let generate = || edits::text(&[FILE]);
    fuzz(bolero::check!(), 2000, generate, |text| {
        let Ok(rules) = LabelRules::parse(text) else {
            return false;
        };
        let labels = rules.apply(&"east".into(), Labels::new());
        for (key, value) in &labels {
            let selector: LabelSelector = format!("{key}={value}").parse().unwrap();
            assert!(selector.matches(&labels));
        }
        true
    });
}

#[test]
fn a_kubeconfig_loads_or_names_its_file() {
    let sample = "current-context: a\ncontexts: [{name: a, context: {cluster: c, user: u}}]\n\
        users: [{name: u, user: {token: t, auth-provider: {name: oidc, config: {id-token: a.e30.c}}}}]\n\
        clusters:\n- name: c\n  cluster:\n    server: https://a:b@127.0.0.1:1/p\n    proxy-url: socks5://127.0.0.1:2\n    \
        extensions: [{name: fleetward.io/workers, extension: {server: 'https://[::1]:3'}}]\n";
    let folder = tempfile::tempdir().unwrap();
    let generate = || edits::document(sample);
    fuzz(bolero::check!(), 500, generate, |text| {
        fs::write(folder.path().join("east.yaml"), text).unwrap();
        let clusters = Source::Directory(folder.path().into()).load().unwrap();
        let named = |error: &_| assert!(format!("{error}").contains("east.yaml"), "{error}");
        clusters["east"].as_ref().inspect_err(named).is_ok()
    });
}

#[test]
fn manifests_are_written_as_they_were_read() {
    // Commands read them on the main thread. Unoptimised, 100 levels need more than a test's stack.
    let like_main = thread::Builder::new().stack_size(8 << 20);
    let target = bolero::check!();
    let fuzzing = like_main.spawn(|| fuzz_manifests(target));
    fuzzing.unwrap().join().unwrap();
}

fn fuzz_manifests(target: Target) {
    let objects = |text: &str| {
        let found = parse_manifests("f", text).ok()?.into_iter();
        Some(found.map(|it| it.object()).collect::<Vec<_>>())
    };
    let generate = || edits::text(YAML);
    fuzz(target, 1000, generate, |text| {
        let Some(read) = objects(text) else {
            return false;
        };
        let written = manifests::show(&read, output::Format::Yaml);
        assert_eq!(objects(&written), Some(read), "{written}");
        true
    });
}

#[test]
fn kudo_yaml_is_written_as_it_was_read() {
    let generate = || edits::text(YAML);
    fuzz(bolero::check!(), 2000, generate, |text| {
        let Ok(documents) = yaml::documents(text) else {
            return false;
        };
        for document in documents {
            let written = yaml::to_yaml(&document);
            assert!(written.len() <= 10 * yaml::weight(&document));
            // As Go does, the writer leaves these as they are, and they then mean something else.
            if !written.contains(['\u{2028}', '\u{2029}']) && !written.contains("<<:") {
                assert_eq!(yaml::parse(&written), Ok(document), "{written}");
            }
        }
        true
    });
}

#[test]
fn a_package_loads_or_names_its_file() {
    let samples = [
        (
            "operator.yaml",
            "name: a\noperatorVersion: 1.0.0\nappVersion: 5.7\nmaintainers: [{name: a}]\ntasks:\n\
             - {name: t, kind: Toggle, spec: {parameter: P, resources: [t.yaml]}}\n\
             plans:\n  deploy: {strategy: serial, phases: [{name: p, steps: [{name: s, tasks: [t]}]}]}\n",
        ),
        (
            "params.yaml",
            "parameters:\n- {name: P, type: boolean, default: true, trigger: deploy}\n\
             - {name: Q, type: map, default: {a: [1e6]}, enum: [{}], required: false}\n",
        ),
        ("templates/t.yaml", "kind: {{ .Name | quote }}\n"),
    ];
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    fs::create_dir(root.join("templates")).unwrap();
    let generate = || {
        let (file, sample) = *pick(&samples);
        (file, edits::document(sample))
    };
    fuzz(bolero::check!(), 500, generate, |(changed, text)| {
        for (file, sample) in samples {
            fs::write(
                root.join(file),
                if file == *changed { text } else { sample },
            )
            .unwrap();
        }
        match Bundle::load(root, text::decode) {
            Ok(bundle) => {
                assert!(bundle.package.version_object()["spec"]["plans"]["deploy"].is_object());
            }
            Err(error) => {
                assert!(error.to_string().starts_with(&*root.to_string_lossy()));
                return false;
            }
        }
        true
    });
}
