//! Snapshots of everything that the shipped examples render. They cover each strategy and storage
//! type, and the fleet's tests apply the same files to real API servers.
//!
//! A change to a pod template in a snapshot restarts the pods of every such instance on upgrade.

use std::{collections::BTreeSet, fs};

use fleetward_driver::{Driver, Readiness};

use crate::{
    outline::outline,
    rig::{ELASTICSEARCH_OPERATOR, OPENSHIFT, Rig, STRIMZI, driver},
};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/examples");

/// Every example by its name, running in a cluster that has what it needs.
fn examples() -> Vec<(String, Rig)> {
    let folders = [EXAMPLES.into(), format!("{EXAMPLES}/with-operators")];
    let paths = folders
        .iter()
        .flat_map(|folder| fs::read_dir(folder).unwrap());
    let files = paths
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_file());
    let running = files.filter_map(|path| {
        let text = fs::read_to_string(&path).unwrap();
        let documents: Vec<serde_json::Value> = serde_saphyr::from_multiple(&text).unwrap();
        let manifest = documents
            .into_iter()
            .find(|object| object["kind"] == "Jaeger")?;
        let name = path.file_stem()?.to_str()?.to_owned();
        let apis = match name.as_str() {
            "elasticsearch" => ELASTICSEARCH_OPERATOR,
            "kafka" => STRIMZI,
            "openshift" => &[OPENSHIFT[0]],
            _ => &[],
        };
        let rig = Rig::of(driver(), manifest)
            .serving(apis)
            .impatient()
            .reconciled();
        assert_eq!(*rig.0.readiness(), Readiness::ready(), "{name}");
        Some((name, rig))
    });
    running.collect()
}

#[test]
fn the_examples_render_as_they_did() {
    for (name, rig) in examples() {
        let children = outline(rig.0.children(), rig.0.instance().name());
        insta::with_settings!({ omit_expression => true }, { insta::assert_snapshot!(name, children) });
    }
}

#[test]
fn workers_may_write_exactly_the_kinds_that_are_rendered() {
    let linked = Rig::new(serde_json::json!({ "ingress": { "hosts": ["ui.test"] } }));
    let rigs = examples().into_iter().map(|(_, rig)| rig);
    let mut rendered = BTreeSet::new();
    for rig in rigs.chain([linked.serving(OPENSHIFT).reconciled()]) {
        for child in rig.0.children() {
            let kind = &child.reference().kind;
            let ending = if kind.kind.ends_with(['s', 'h']) {
                "es"
            } else {
                "s"
            };
            rendered.insert(format!(
                "{}/{}{ending}",
                kind.group,
                kind.kind.to_lowercase()
            ));
        }
    }
    let mut writable = BTreeSet::new();
    for rule in driver().info().permissions {
        if rule
            .verbs
            .iter()
            .any(|verb| ["patch", "delete"].contains(&verb.as_str()))
        {
            let (group, resources) = (rule.api_groups.unwrap().concat(), rule.resources.unwrap());
            writable.extend(
                resources
                    .iter()
                    .map(|resource| format!("{group}/{resource}")),
            );
        }
    }
    assert_eq!(writable, rendered);
}
