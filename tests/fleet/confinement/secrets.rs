//! A marker that is put into a secret comes out nowhere.

use base64::{Engine, engine::general_purpose::STANDARD};
use fleetward_api::v1;
use futures::TryStreamExt;
use kube::api::{Patch, PatchParams};
use serde_json::{Value, json};

use crate::{
    kudo::{
        shorthand::{instance, version},
        until_events, until_saying,
    },
    support::{Fleet, Member, Space, collector::Collector, production, until},
};

/// Every secret has this in it.
const MARKER: &str = "hush7";
/// The values that go into Secrets, and so also travel in base64.
const STORED: [&str; 2] = ["hush7-stored", "HUSH7-DERIVED"];

const PACKAGE: &str = r#"
parameters: [{ name: word }]
templates:
  job: |
    apiVersion: batch/v1
    kind: Job
    metadata: { name: "job-{{ .Params.word }}" }
    spec: { template: { spec: { restartPolicy: Never, containers: [{ name: job, image: job.test }] } } }
  config: '{ apiVersion: v1, kind: ConfigMap, metadata: { name: quoted }, data: { a: "{{ .Params.word }}" } }'
  secret: '{ apiVersion: v1, kind: Secret, metadata: { name: quoted }, stringData: { a: "{{ upper .Params.word }}" } }'
  label: '{ apiVersion: v1, kind: ConfigMap, metadata: { name: label, labels: { a: "{{ .Params.word }}!" } } }'
"#;

/// Has the API server refuse what is named `quoted…`, and repeat its arguments or its data.
async fn install_indiscreet_policy(space: &Space) {
    let object = |kind: &str, spec: Value| json!({ "apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": { "name": "quote" }, "spec": spec });
    let rule = json!({ "apiGroups": ["*"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps", "deployments", "secrets"] });
    let validation = json!({
        "expression": "!object.metadata.name.startsWith('quoted') || object.metadata.name.endsWith('configuration')",
        "messageExpression": "'it saw ' + (has(object.data) ? object.data.a : object.spec.template.spec.containers[0].args.join(' '))",
        "reason": "Forbidden",
    });
    let policy =
        json!({ "matchConstraints": { "resourceRules": [rule] }, "validations": [validation] });
    let binding = json!({ "policyName": "quote", "validationActions": ["Deny"] });
    space
        .apply(object("ValidatingAdmissionPolicy", policy))
        .await;
    space
        .apply(object("ValidatingAdmissionPolicyBinding", binding))
        .await;

    let probe = Patch::Apply(
        json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "quoted" }, "data": { "a": "this" } }),
    );
    let (api, params) = (
        space.api("ConfigMap"),
        PatchParams::apply("tests").dry_run(),
    );
    let answer = async || format!("{:?}", api.patch("quoted", &params, &probe).await);
    until("the policy quotes", answer, |it| it.contains("it saw this")).await;
}

async fn run_jaegers(space: &Space) {
    let data = json!({ "ES_PASSWORD": STORED[0] });
    let secret = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": { "name": "login" }, "stringData": data });
    space.apply(secret).await;
    let mut spec = production();
    spec["storage"]["secretName"] = "login".into();
    spec["storage"]["options"] = json!({
        "es.server-urls": "http://reader:hush7-in-a-url@search.test:9200",
        "es.password": "hush7-option",
        "es.token": "hush7-token",
    });
    for name in ["plain", "quoted"] {
        space.jaeger(name, &spec).await;
    }
    space.until_ready("plain").await;
    let why = space.until_reason("quoted", "Forbidden").await;
    assert!(why.contains("--es.password=(hidden)"), "{why}");
}

async fn run_packages(member: &Member, space: &Space) {
    member.node().fail(&space.namespace, "job-hush7-name");
    for (task, word, told) in [
        ("job", "hush7-name", "job-(hidden)"),
        ("config", "hush7-value", "it saw (hidden)"),
        ("secret", "hush7-derived", "it saw (hidden)"),
        ("label", "hush7-label", "metadata.labels"),
    ] {
        let name = format!("{task}-1");
        let package = format!("{PACKAGE}plans: {{ deploy: [{task}], update: [stuck] }}");
        space.apply(version(&name, &package)).await;
        space
            .apply(instance(task, &name, &json!({ "word": word })))
            .await;
        until_saying(space, task, told).await;
    }
    until_events(space, "FailedTerminalStateError").await;

    // The failed run stays in status when its value has gone from the spec and from the cluster.
    space.delete("Job", "job-hush7-name").await;
    space.until_gone("Job", "job-hush7-name").await;
    let changed = json!({ "spec": { "parameters": { "word": "hush7-other" } } });
    space.edit("Instance", "job", &changed).await;
    let updating = until_saying(space, "job", "plan update").await;
    let deploy = &updating["status"]["planStatus"]["deploy"];
    assert!(deploy.to_string().contains("job-(hidden)"), "{deploy}");
}

/// All that the API has to tell of the fleet and of each instance.
async fn replies(fleet: &Fleet) -> String {
    let mut replies = Vec::new();
    for command in [
        "status",
        "get instances",
        "get clusters",
        "get workers",
        "resync --all --wait",
    ] {
        let args: Vec<&str> = command.split(' ').chain(["-o", "json"]).collect();
        let output = fleet.cli(&args).await;
        assert!(output.stdout.starts_with('{'), "{output:#?}");
        replies.push(format!("{output:?}"));
    }
    let mut client = fleet.client().await;
    for v1::Instance {
        cluster,
        kind,
        namespace,
        name,
        ..
    } in fleet.instances().await
    {
        let request = v1::DescribeInstanceRequest {
            cluster,
            kind,
            namespace,
            name,
        };
        replies.push(format!(
            "{:?}",
            client.describe_instance(request).await.unwrap()
        ));
    }
    let everything = v1::DiffRequest {
        all: true,
        ..Default::default()
    };
    let diffs = client.diff(everything).await.unwrap().into_inner();
    replies.push(format!(
        "{:?}",
        diffs.try_collect::<Vec<_>>().await.unwrap()
    ));
    replies.concat()
}

#[tokio::test]
async fn no_log_span_event_status_or_reply_shows_a_secret() {
    let collector = Collector::start().await;
    let mut fleet = Fleet::over(vec![Member::pooled("east").await]);
    fleet.env = collector.env();
    fleet
        .env
        .push(("FLEETWARD_LOG", "debug,fleetward=trace".into()));
    std::fs::write(fleet.path("join-token"), "hush7-is-the-join-token").unwrap();
    fleet.launch(&[], 1).await;
    let member = &fleet.members[0];
    let space = member.namespace("discreet").await;
    install_indiscreet_policy(&space).await;
    tokio::join!(run_jaegers(&space), run_packages(member, &space));

    let replies = replies(&fleet).await;
    let mut instances = space.list("Jaeger").await;
    instances.extend(space.list("Instance").await);
    let statuses: Vec<&Value> = instances.iter().map(|it| &it["status"]).collect();
    // A process that has ended has sent all its spans and Events.
    fleet.stop("w1").await;
    fleet.stop("hub").await;

    let kubeconfig = member.hub_kubeconfig_via(member.address());
    let kubeconfig: Value = serde_saphyr::from_str(&kubeconfig).unwrap();
    let hubs_token = kubeconfig["users"][0]["user"]["token"].as_str().unwrap();
    // Workers' tokens are JWTs, which all start alike.
    let mut secrets = vec![
        MARKER.into(),
        hubs_token.into(),
        STANDARD.encode(r#"{"alg""#),
    ];
    secrets.extend(STORED.map(|it| STANDARD.encode(it)));
    for (place, text) in [
        ("logs", fleet.logs()),
        ("spans", format!("{:?}", collector.spans())),
        ("Events", json!(space.list("Event").await).to_string()),
        ("statuses", json!(statuses).to_string()),
        ("replies", replies),
    ] {
        let text = text.to_lowercase();
        assert!(
            text.contains("(hidden)"),
            "the {place} never came near a secret"
        );
        for secret in &secrets {
            let found = text.find(&secret.to_lowercase());
            let before =
                found.map(|at| &text[text.floor_char_boundary(at.saturating_sub(300))..at]);
            assert_eq!(before, None, "the {place} show {secret} after this");
        }
    }
}
