use super::*;
use crate::spec::Spec;

fn template(mut spec: Value) -> Result<Template, Invalid> {
    spec["clusters"] = "*".into();
    let Spec { declared, .. } = Spec::parse(&json!({ "spec": spec }).to_string())?;
    let setting = Setting {
        namespace: "own".into(),
        name: "r".into(),
        kinds: [crate::SET].into(),
    };
    let secrets = [(
        "login".into(),
        (
            "Opaque".into(),
            Entries::from([("k".into(), "dg==".into())]),
        ),
    )]
    .into();
    Template::new(
        Content {
            declared,
            secrets,
            ..Content::default()
        },
        setting.into(),
    )
}

fn object(kind: &str, name: &str, data: &Value) -> Value {
    let api_version = match kind {
        "Deployment" => "apps/v1",
        "ManifestSet" => "fleetward.io/v1alpha1",
        _ => "v1",
    };
    json!({ "apiVersion": api_version, "kind": kind, "metadata": { "name": name }, "data": data })
}

fn labels() -> Labels {
    [
        (NAME_LABEL, "east"),
        ("example.com/region", "eu"),
        ("other", "x"),
    ]
    .map(|(key, value)| (key.into(), value.into()))
    .into()
}

fn with_data(data: &Value) -> Result<Template, Invalid> {
    template(json!({
        "values": { "n": 2, "map": { "a": 1, "b": 1 }, "tricky": "${values.n}\"\n: [" },
        "overrides": [
            { "clusters": "example.com/region=eu", "values": { "n": 4, "map": { "b": 2 } } },
            { "clusters": "example.com/region=us", "values": { "n": 5 } },
        ],
        "resources": [object("ConfigMap", "c", data)],
    }))
}

#[test]
fn a_whole_reference_keeps_its_type_and_a_value_stays_a_value() {
    let data = json!({
        "whole": "${values.n}", "map": "${values.map}", "part": "${cluster.name}-${values.map.b}",
        "${cluster.labels.example.com/region}": "$${values.n} ${HOME} $$ ${values}", "tricky": "${values.tricky}", "empty": "",
    });
    let delivery = with_data(&data).unwrap().deliver(&labels(), false).unwrap();
    let expected = json!({
        "whole": 4, "map": { "a": 1, "b": 2 }, "part": "east-2",
        "eu": "${values.n} ${HOME} $$ ${values}", "tricky": "${values.n}\"\n: [", "empty": "",
    });
    assert_eq!(delivery.spec["resources"][0]["data"], expected);
}

#[test]
fn a_reference_that_cannot_be_followed_names_its_field() {
    for (text, problem) in [
        ("${values.none}", "${values.none} has no value"),
        (
            "${cluster.labels.zone}",
            "${cluster.labels.zone} has no value",
        ),
        ("x${values.map}", "cannot be part of a text"),
        ("${cluster.region}", "a cluster has only"),
        ("${values.n", "lacks its }"),
    ] {
        let error = with_data(&json!({ "a": [text] }))
            .and_then(|it| it.render(&labels()))
            .unwrap_err();
        assert!(
            error.field == "spec.resources[0].data.a[0]" && error.problem.contains(problem),
            "{error}"
        );
    }
}

#[test]
fn a_small_spec_cannot_ask_for_a_huge_set() {
    let resources = [object(
        "ConfigMap",
        "c",
        &json!(vec!["${values.big}"; 10_000]),
    )];
    let template =
        template(json!({ "values": { "big": "x".repeat(100_000) }, "resources": resources }));
    assert!(
        template
            .unwrap()
            .render(&labels())
            .unwrap_err()
            .problem
            .contains("larger than 1 MiB")
    );
}

#[test]
fn only_a_label_that_matters_asks_for_a_new_rendering_and_never_the_name() {
    let template = with_data(&json!("${cluster.name}")).unwrap();
    let (earlier, mut now) = (template.relevant(&labels()), labels());
    now.extend([
        (NAME_LABEL.into(), "west".into()),
        ("other".into(), "y".into()),
    ]);
    assert_eq!(template.relabelled(&earlier, &now), None);
    now.insert("example.com/region".into(), "us".into());
    let relabelled = template.relabelled(&earlier, &now).unwrap();
    assert_eq!(relabelled.values().collect::<Vec<_>>(), ["us", "east"]);
}

#[test]
fn dropping_an_instance_or_most_workloads_is_noticed() {
    let inventory = |objects: &[(&str, &str)]| {
        let resources: Vec<_> = objects
            .iter()
            .map(|(kind, name)| object(kind, name, &Value::Null))
            .collect();
        template(json!({ "resources": resources }))
            .unwrap()
            .render(&labels())
            .unwrap()
            .inventory
    };
    let all = [
        ("Deployment", "a"),
        ("ManifestSet", "s"),
        ("Deployment", "b"),
        ("Deployment", "c"),
        ("ConfigMap", "m"),
    ];
    let dropped = |kept: &[_]| Vec::from_iter(inventory(&all).dropped_by(&inventory(kept)));
    assert!(dropped(&all[..3]).is_empty());
    assert_eq!(dropped(&all[..2]), ["Deployment own/b", "Deployment own/c"]);
    assert_eq!(dropped(&all[2..]), ["ManifestSet own/s"]);
}

#[test]
fn a_secret_travels_as_a_copy_and_never_to_the_home() {
    let template = template(
        json!({ "secrets": ["login"], "resources": [object("ConfigMap", "c", &Value::Null)] }),
    )
    .unwrap();
    let Delivery { spec, copies } = template.deliver(&labels(), false).unwrap();
    assert_eq!(
        spec["sources"],
        json!([{ "secret": copies.keys().next().unwrap() }])
    );
    assert!(!spec.to_string().contains("dg=="));
    let at_home = template.deliver(&labels(), true).unwrap();
    assert!(at_home.copies.is_empty() && at_home.spec["sources"].is_null());
}
