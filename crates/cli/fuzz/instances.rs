//! Targets that read what is stored in clusters: instances, records and ledgers.

use std::{fs, path::Path};

use bolero::{Any, any, pick};
use fleetward_driver::{InMemoryCluster, Record, State};
use fleetward_model::{
    FleetName,
    manifests::{self, Manifest},
};
use fleetward_sharding::ownership::Ledger;
use serde_json::{Value, json};

use super::{Target, edits, fuzz};
use crate::drivers;

const RECORD: &str = "fleetward.io/record";

/// The objects of each example that has one of `kind`.
fn examples(kind: &str) -> Vec<Vec<Value>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy/examples");
    let mut paths: Vec<_> = (fs::read_dir(folder).unwrap())
        .map(|it| it.unwrap().path())
        .collect();
    paths.sort();
    let files = paths.iter().filter(|path| path.is_file()).map(|path| {
        let found = manifests::parse("f", &fs::read_to_string(path).unwrap()).unwrap();
        let in_default = |it: Manifest| {
            let mut object = it.object();
            object["metadata"]["namespace"] = "default".into();
            object
        };
        found.into_iter().map(in_default).collect::<Vec<_>>()
    });
    files
        .filter(|objects| objects.iter().any(|it| it["kind"] == kind))
        .collect()
}

/// The instance of `kind` after a reconcile, with the other objects as its inputs.
fn reconcile(kind: &str, objects: &[Value]) -> Option<InMemoryCluster> {
    let instance = objects.iter().find(|it| it["kind"] == kind)?;
    let mut cluster = InMemoryCluster::new(&drivers::all(), instance.clone()).ok()?;
    cluster.setup.skips_waits = true;
    for input in objects.iter().filter(|it| it["kind"] != kind) {
        cluster.provide(input).ok()?;
    }
    cluster.reconcile().ok()?;
    Some(cluster)
}

/// Whatever a driver takes for ready, it leaves alone from then on.
fn settles(kind: &str, objects: &[Value]) -> bool {
    let ready = reconcile(kind, objects).filter(|it| it.readiness().state == State::Ready);
    let Some(mut cluster) = ready else {
        return false;
    };
    let actions = cluster.reconcile().unwrap();
    assert!(actions.is_empty(), "{actions:?}");
    true
}

fn fuzz_specs(target: Target, seeded_cases: usize, kind: &str) {
    let examples = examples(kind);
    let generate = || {
        let mut objects = pick(&examples).clone();
        for _ in 0..(1..=3_u8).any() {
            let donor = pick(&examples).last().unwrap();
            let index = (0..objects.len()).any();
            if let Some(spec) = objects[index].get_mut("spec") {
                edits::json(spec, &donor["spec"]);
            }
        }
        Value::from(objects)
    };
    fuzz(target, seeded_cases, generate, |objects| {
        settles(kind, objects.as_array().unwrap())
    });
}

#[test]
fn any_jaeger_settles_or_is_refused() {
    fuzz_specs(bolero::check!(), 50, "Jaeger");
}

#[test]
fn any_kudo_instance_settles_or_is_refused() {
    fuzz_specs(bolero::check!(), 100, "Instance");
}

#[test]
fn any_installer_set_settles_or_is_refused() {
    fuzz_specs(bolero::check!(), 100, "TektonInstallerSet");
}

#[test]
fn any_tekton_config_settles_or_is_refused() {
    fuzz_specs(bolero::check!(), 100, "TektonConfig");
}

#[test]
fn any_manifest_set_settles_or_is_refused() {
    fuzz_specs(bolero::check!(), 100, "ManifestSet");
}

fn record_of(kind: &str, objects: &[Value]) -> Value {
    let mut record = json!(reconcile(kind, objects).unwrap().record());
    (record["format"], record["uid"]) = (1.into(), "u".into());
    record
}

/// Whether the instance reads `record` as its own, and then reconciles.
fn survives(kind: &str, objects: &mut [Value], record: &str) -> bool {
    let instance = objects.iter_mut().find(|it| it["kind"] == kind).unwrap();
    instance["metadata"]["uid"] = "u".into();
    instance["metadata"]["annotations"][RECORD] = record.into();
    let is_read = Record::on(instance) != Record::default();
    reconcile(kind, objects).is_some() && is_read
}

#[test]
fn drivers_survive_any_record() {
    let samples = ["Jaeger", "Instance", "TektonInstallerSet", "ManifestSet"].map(|kind| {
        let objects = examples(kind).remove(0);
        let record = record_of(kind, &objects);
        (kind, objects, record)
    });
    let generate = || {
        let index = (0..samples.len()).any();
        let mut record = samples[index].2.clone();
        edits::json(&mut record, &Value::Null);
        (index, record.to_string())
    };
    fuzz(bolero::check!(), 60, generate, |(index, record)| {
        let (kind, mut objects, _) = samples[*index].clone();
        survives(kind, &mut objects, record)
    });
}

#[test]
fn the_last_revision_of_a_kudo_inventory_does_not_overflow() {
    let mut objects = examples("Instance").remove(0);
    let mut record = record_of("Instance", &objects);
    record["state"]["inventory"] = u64::MAX.into();
    assert!(survives("Instance", &mut objects, &record.to_string()));
}

#[test]
fn a_ledger_is_stored_as_it_was_read() {
    let fleet = FleetName::from("fleet");
    let mut sample = json!(Ledger::new(fleet.clone()));
    sample["fencing"] = json!(["a"]);
    sample["slots"][0] = json!({ "epoch": 3, "owner": "b", "releasing": true });
    let generate = || {
        if any() {
            return edits::text(&[sample.to_string()]);
        }
        let mut ledger = sample.clone();
        edits::json(&mut ledger, &Value::Null);
        ledger.to_string()
    };
    fuzz(bolero::check!(), 500, generate, |text| {
        let Ok(ledger) = Ledger::decode(text, &fleet) else {
            return false;
        };
        assert_eq!(Ledger::decode(&ledger.encode(), &fleet).unwrap(), ledger);
        true
    });
}
