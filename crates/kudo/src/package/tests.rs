use std::fs;

use flate2::{Compression, write::GzEncoder};
use tar::{EntryType, Header};
use tempfile::TempDir;

use super::*;

const OPERATOR: &str = "\
name: web
operatorVersion: 1.0.0
tasks:
  - {name: app, kind: Apply, spec: {resources: [deep/app.yaml]}}
plans:
  deploy: {phases: [{name: main, steps: [{name: all, tasks: [app]}]}]}
";
const FILES: [(&str, &str); 3] = [
    ("operator.yaml", OPERATOR),
    ("params.yaml", ""),
    ("templates/deep/app.yaml", "kind: {{ .Name }}"),
];

/// A folder with the package `web` in it.
struct Shelf(TempDir);

impl Shelf {
    fn new() -> Self {
        let shelf = Self(TempDir::new().unwrap());
        for (path, text) in FILES {
            shelf.write(&format!("web/{path}"), text);
        }
        shelf
    }

    fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    fn add(&self, name: &str, needs: &[&str]) {
        self.write(&format!("{name}/operator.yaml"), needing(name, needs));
        self.write(&format!("{name}/params.yaml"), "");
    }

    fn load(&self, path: &str) -> Result<Bundle, String> {
        let decode: Decode = |bytes| String::from_utf8(bytes.into()).map_err(std::io::Error::other);
        Bundle::load(&self.0.path().join(path), decode).map_err(|error| self.shorten(&error))
    }

    fn shorten(&self, error: &PackageError) -> String {
        (error.to_string()).replace(&format!("{}/", self.0.path().display()), "")
    }

    #[track_caller]
    fn assert_refuses(&self, path: &str, why: &str) {
        let message = self.load(path).unwrap_err();
        assert!(message.contains(why), "{message}");
    }
}

fn needing(name: &str, needs: &[&str]) -> String {
    let task = |path| json!({ "name": path, "kind": "KudoOperator", "spec": { "package": path } });
    let tasks: Vec<_> = needs.iter().map(task).collect();
    json!({ "name": name, "operatorVersion": "2.0.0", "tasks": tasks, "plans": { "deploy": null } })
        .to_string()
}

/// Writes names as they are, which `tar`'s own setter would refuse for some.
fn archive<'a>(entries: impl IntoIterator<Item = (String, EntryType, &'a [u8])>) -> Vec<u8> {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    for (name, kind, content) in entries {
        let mut header = Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(kind);
        header.set_size(content.len() as u64);
        header.set_cksum();
        tar.append(&header, content).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

fn entries<'a>(prefix: &str, files: &[(&str, &'a str)]) -> Vec<(String, EntryType, &'a [u8])> {
    let entry = |&(path, text): &(&str, &'a str)| {
        (
            format!("{prefix}{path}"),
            EntryType::Regular,
            text.as_bytes(),
        )
    };
    files.iter().map(entry).collect()
}

#[test]
fn a_folder_becomes_three_objects() {
    let shelf = Shelf::new();
    shelf.write(
        "web/operator.yaml",
        format!("{OPERATOR}appVersion: 5.7\nurl: home\n"),
    );
    shelf.write("web/templates/notes.txt", [0xff]);
    shelf.write("web/templates/.app.yaml.swp", [0xff]);
    let Bundle {
        package, warnings, ..
    } = shelf.load("web").unwrap();
    assert_eq!(warnings, []);
    assert_eq!(package.operator_object()["spec"], json!({ "url": "home" }));
    let version = package.version_object();
    assert_eq!(version["metadata"]["name"], "web-5.7-1.0.0");
    assert_eq!(
        version["spec"]["operator"],
        json!({ "kind": "Operator", "name": "web" })
    );
    assert_eq!(
        version["spec"]["templates"],
        json!({ "deep/app.yaml": "kind: {{ .Name }}" })
    );
    assert_eq!(
        package.instance_object("mine", Values::from([("A".into(), "1".into())])),
        json!({
            "apiVersion": "kudo.dev/v1beta1",
            "kind": "Instance",
            "metadata": { "name": "mine", "labels": { "kudo.dev/operator": "web" } },
            "spec": { "operatorVersion": { "name": "web-5.7-1.0.0" }, "parameters": { "A": "1" } },
        })
    );
}

#[test]
fn defaults_become_the_text_that_go_makes_of_them() {
    let shelf = Shelf::new();
    let parameters = "
        groups: [{name: g}]
        parameters:
          - {name: A, default: yes, group: g, hint: h, advanced: true, description: }
          - {name: B, default: 1000000, required: false, enum: [2.50, x]}
          - {name: C, type: map, default: {b: [1], a: 'no'}, immutable: true}
          - {name: D, default: }
          - {name: E, default: ''}";
    shelf.write("web/params.yaml", parameters);
    assert_eq!(
        json!(shelf.load("web").unwrap().package.version.parameters),
        json!([
            { "name": "A", "default": "true", "required": true, "immutable": false },
            { "name": "B", "default": "1e+06", "enum": ["2.5", "x"], "required": false, "immutable": false },
            { "name": "C", "value-type": "map", "default": "a: \"no\"\nb:\n- 1\n", "required": true, "immutable": true },
            { "name": "D", "required": true, "immutable": false },
            { "name": "E", "default": "", "required": true, "immutable": false },
        ])
    );
}

#[test]
fn likely_slips_are_warned_of() {
    let shelf = Shelf::new();
    let slips = OPERATOR.replace("{phases", "{strategy: Serial, phases");
    shelf.write(
        "web/operator.yaml",
        slips.replace("name: main", "name: main, stratgy: serial"),
    );
    shelf.write(
        "web/params.yaml",
        "parameters: [{name: A, default: 2000000, type: int}]",
    );
    shelf.write("web/templates/unused.yaml", "{{ genCA }}");
    let warnings = shelf.load("web").unwrap().warnings;
    assert_eq!(
        warnings
            .iter()
            .map(|it| shelf.shorten(it))
            .collect::<Vec<_>>(),
        [
            "web/operator.yaml: plans.deploy.phases[0].stratgy: is not a known field, and is ignored",
            "web/params.yaml: parameters[0].default: templates get this number with an exponent, such as 1e+06; put it in quotes",
            "web/operator.yaml: plan deploy: the strategy \"Serial\" counts as parallel",
            "web/params.yaml: the type \"int\" of A counts as string",
            "web: template unused.yaml, line 1: unknown function \"genCA\"",
        ]
    );
}

#[test]
fn a_mistake_is_refused_with_its_file_and_place() {
    for (old, new, why) in [
        ("name: web", "", "name: is missing"),
        (
            "name: web",
            "name: Web",
            "\"Web\" cannot name a Kubernetes object",
        ),
        (
            "1.0.0",
            "1.10",
            "operatorVersion: must be text; put it in quotes",
        ),
        (
            "tasks:\n",
            "apiVersion: v2\ntasks:\n",
            "apiVersion: must be kudo.dev/v1beta1",
        ),
        ("1.0.0", "a: b", "line 2: "),
        ("Apply", "apply", "task app: the kind \"apply\" is not"),
        ("Apply", "Toggle", "task app: spec.parameter is missing"),
        (
            "Apply, spec: {",
            "Pipe, spec: {pod: p.yaml, ",
            "task app: spec.pipe is missing",
        ),
        ("deep/", "", "task app: there is no templates/app.yaml"),
        (
            "tasks: [app]",
            "tasks: app",
            "plans.deploy.phases[0].steps[0].tasks: must be a list",
        ),
        (
            "tasks: [app]",
            "tasks: [ap]",
            "plan deploy: there is no task \"ap\"",
        ),
        (
            "deploy:",
            "install:",
            "plans: there must be one named deploy",
        ),
    ] {
        let shelf = Shelf::new();
        shelf.write("web/operator.yaml", OPERATOR.replace(old, new));
        shelf.assert_refuses("web", &format!("web/operator.yaml: {why}"));
    }
    for (file, text, why) in [
        (
            "params.yaml",
            "parameters: [{name: A}, {name: A}]",
            "params.yaml: parameters[1].name: A is given twice",
        ),
        (
            "params.yaml",
            "parameters: [{name: N}]",
            "params.yaml: parameters[0].name: must be text",
        ),
        (
            "params.yaml",
            "parameters: [{name: A, trigger: b}]",
            "params.yaml: A triggers \"b\"",
        ),
        (
            "templates/deep/app.yaml",
            "\n{{ if 1 }}",
            "web: template deep/app.yaml, line 2: if has no end",
        ),
    ] {
        let shelf = Shelf::new();
        shelf.write(&format!("web/{file}"), text);
        shelf.assert_refuses("web", why);
    }
    Shelf::new().assert_refuses(
        "web/templates",
        "web/templates/operator.yaml: it does not exist",
    );
}

#[test]
fn an_archive_is_the_same_package_however_it_was_packed() {
    let shelf = Shelf::new();
    for prefix in ["", "./", "web-1.0.0/", "./a/b/"] {
        let mut entries = entries(prefix, &FILES);
        entries.push((
            format!("{prefix}templates/._app.yaml"),
            EntryType::Regular,
            &[0xff],
        ));
        shelf.write("web.tgz", archive(entries));
        assert_eq!(
            shelf.load("web.tgz").unwrap().package,
            shelf.load("web").unwrap().package
        );
    }
}

#[test]
fn nothing_outside_a_package_is_read() {
    let shelf = Shelf::new();
    for (name, kind, why) in [
        ("../a.yaml", EntryType::Regular, "leaves the archive"),
        ("/a.yaml", EntryType::Regular, "leaves the archive"),
        (
            "templates/a.yaml",
            EntryType::Symlink,
            "web.tgz/templates/a.yaml: it is not a plain file",
        ),
    ] {
        let entries = entries("", &FILES)
            .into_iter()
            .chain([(name.into(), kind, &[][..])]);
        shelf.write("web.tgz", archive(entries));
        shelf.assert_refuses("web.tgz", why);
    }

    let link =
        |target, name| std::os::unix::fs::symlink(target, shelf.0.path().join(name)).unwrap();
    link("deep/app.yaml", "web/templates/inside.yaml");
    assert_eq!(
        shelf.load("web").unwrap().package.version.templates.len(),
        2
    );
    shelf.write("private", "a: b");
    link("../../private", "web/templates/outside.yaml");
    shelf.assert_refuses("web", "outside.yaml: it is a link that leaves the package");
}

#[test]
fn a_broken_or_oversized_archive_is_refused() {
    let shelf = Shelf::new();
    let whole = archive(entries("", &FILES));
    let many = (0..10_001).map(|n| (n.to_string(), EntryType::Regular, &[][..]));
    let mebibyte = archive([("a".into(), EntryType::Regular, &vec![0; 1 << 20][..])]);
    for (bytes, why) in [
        (
            whole[..whole.len() - 9].to_vec(),
            "neither a folder nor a whole .tgz",
        ),
        (OPERATOR.into(), "neither a folder nor a whole .tgz"),
        (
            archive([entries("a/", &FILES), entries("b/", &FILES)].concat()),
            "several packages",
        ),
        (archive(entries("", &FILES[1..])), "holds no operator.yaml"),
        (archive(many), "more than 10000 files"),
        (mebibyte.repeat(1000), "larger than 64 MiB"),
    ] {
        shelf.write("web.tgz", bytes);
        shelf.assert_refuses("web.tgz", why);
    }
}

#[test]
fn dependencies_come_first_once_each_and_tasks_name_them() {
    let shelf = Shelf::new();
    let (middle, inner) = (
        needing("middle", &["./inner", "../web"]),
        needing("inner", &[]),
    );
    let files = [
        ("operator.yaml", &*middle),
        ("params.yaml", ""),
        ("inner/operator.yaml", &*inner),
        ("inner/params.yaml", ""),
    ];
    shelf.write("middle.tgz", archive(entries("middle/", &files)));
    shelf.add("top", &["../middle.tgz", "../web"]);

    let bundle = shelf.load("top").unwrap();
    let names: Vec<_> = bundle.packages().map(Package::version_name).collect();
    assert_eq!(
        names,
        ["inner-2.0.0", "web-1.0.0", "middle-2.0.0", "top-2.0.0"]
    );
    assert_eq!(
        json!(bundle.package.version.tasks[1].spec),
        json!({ "package": "web", "operatorVersion": "1.0.0" })
    );
}

#[test]
fn a_dependency_must_be_local_present_and_no_cycle() {
    let shelf = Shelf::new();
    shelf.add("b", &["../a"]);
    for (needed, why) in [
        ("zookeeper", "not fetched from repositories or URLs"),
        (
            "https://packages.test/zookeeper.tgz",
            "not fetched from repositories or URLs",
        ),
        (
            "./absent",
            "a/operator.yaml: task ./absent: a/absent: it does not exist",
        ),
        ("../b", "a cycle: a-2.0.0 needs b-2.0.0 needs a-2.0.0"),
    ] {
        shelf.add("a", &[needed]);
        shelf.assert_refuses("a", why);
    }
}

#[test]
fn a_small_file_cannot_become_a_huge_package_or_endless_warnings() {
    let shelf = Shelf::new();
    let (long, many) = ("k".repeat(100_000), "*a, ".repeat(100));
    shelf.write("web/params.yaml", format!("a: &a {long}\nb: [{many}]"));
    shelf.assert_refuses("web", "params.yaml: it is larger than 8 MiB");

    let fields: Value = (0..2000).map(|n| (format!("f{n}"), 1)).collect();
    shelf.write("web/params.yaml", format!("? {long}\n: {fields}"));
    let warnings = shelf.load("web").unwrap().warnings;
    assert_eq!(warnings.len(), MAX_WARNINGS);
    assert!(warnings.iter().all(|it| it.problem.len() < 500));
}

#[test]
fn an_archive_with_any_byte_of_a_header_changed_loads_or_names_the_archive() {
    use std::io::{Read, Write};

    let (shelf, mut tar) = (Shelf::new(), Vec::new());
    let whole = archive(entries("web/", &FILES));
    flate2::read::GzDecoder::new(&*whole)
        .read_to_end(&mut tar)
        .unwrap();
    // The name, the size and the type.
    for at in (0..20).chain(124..136).chain([156]) {
        for byte in *b"\0\xff/.27LSx" {
            let mut header = Header::from_byte_slice(&tar[..512]).clone();
            header.as_mut_bytes()[at] = byte;
            header.set_cksum();
            let mut gzip = GzEncoder::new(Vec::new(), Compression::none());
            gzip.write_all(&[header.as_bytes(), &tar[512..]].concat())
                .unwrap();
            shelf.write("changed.tgz", gzip.finish().unwrap());
            match shelf.load("changed.tgz") {
                Ok(bundle) => assert_eq!(bundle.package.name(), "web"),
                Err(message) => assert!(message.starts_with("changed.tgz"), "{message}"),
            }
        }
    }
}
