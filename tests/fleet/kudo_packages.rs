//! `fleetward kudo install`, with the packages of `deploy/examples/kudo`.

use std::{fs, path::Path, process::Command};

use base64::{Engine, prelude::BASE64_STANDARD};
use fleetward_sandbox::ADMIN_USER;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Member, Output, Space, command, run, shared};

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/examples/kudo");
const PIPE_POD: &str = "shop.deploy.prepare.key.sessionkey.pipepod";
const SESSION_KEY: &str = "shop.deploy.prepare.key.sessionkey.sessionkey";

/// Someone with a copy of the examples, a kubeconfig, and a namespace that does not exist yet.
struct User {
    home: TempDir,
    member: &'static Member,
    space: Space,
}

impl User {
    async fn new() -> Self {
        let member = &shared().await.members[0];
        let home = TempDir::new().unwrap();
        let kubeconfig = member.admin_kubeconfig();
        fs::write(home.path().join("kubeconfig"), kubeconfig).unwrap();
        let space = member.space(&format!("packages-{:08x}", rand::random::<u32>()));
        let user = Self {
            home,
            member,
            space,
        };
        user.tool("cp", &["-R", &format!("{EXAMPLES}/."), "."])
            .await;
        user
    }

    async fn tool(&self, program: &str, args: &[&str]) {
        let mut tool = Command::new(program);
        tool.args(args).current_dir(&self.home);
        let output = run(tool).await;
        assert!(output.succeeded, "{output:#?}");
    }

    fn edit(&self, file: &str, old: &str, new: &str) {
        let path = self.home.path().join(file);
        let text = fs::read_to_string(&path).unwrap();
        assert!(text.contains(old), "{file} has no {old}");
        fs::write(path, text.replace(old, new)).unwrap();
    }

    async fn try_install(&self, words: &str) -> Output {
        let mut install = command(&["kudo", "install", "-n", &self.space.namespace]);
        install.args(words.split(' ')).current_dir(&self.home);
        install.env("KUBECONFIG", "kubeconfig");
        run(install).await
    }

    /// Installs and waits. Returns what the command printed, which must end with `plan`'s success.
    async fn install(&self, words: &str, plan: &str) -> String {
        let output = self.try_install(&format!("{words} --wait")).await;
        let end = format!("Plan {plan} is complete\n");
        assert!(
            output.succeeded && output.stdout.ends_with(&end),
            "{output:#?}"
        );
        output.stdout
    }

    /// A field of an object, as it is now. `--wait` has to have waited for it.
    async fn field(&self, kind: &str, name: &str, pointer: &str) -> Value {
        let object = self.space.get(kind, name).await.unwrap_or_default();
        object.pointer(pointer).cloned().unwrap_or_default()
    }

    /// The accepted writes of some users in the namespace, such as `delete jobs/backup`.
    fn writes(&self, is_user: fn(&str) -> bool) -> Vec<String> {
        let writes = self.member.writes().into_iter();
        writes
            .filter(|it| it.namespace == self.space.namespace && it.code < 300 && is_user(&it.user))
            .map(|it| format!("{} {}/{}", it.verb, it.resource, it.name))
            .collect()
    }
}

#[tokio::test]
async fn a_package_with_every_kind_of_task_is_installed_updated_upgraded_and_cleaned_up() {
    let user = User::new().await;
    let (space, node) = (&user.space, user.member.node());
    let pods = async || user.field("Deployment", "shop", "/spec/template").await;
    let cache = async || {
        let arguments = "/spec/template/spec/containers/0/args/0";
        user.field("Deployment", "shop-cache", arguments).await
    };
    node.put_file(&space.namespace, PIPE_POD, "/out/session.key", "k3y");

    let printed = user
        .install("shop --instance shop --create-namespace", "deploy")
        .await;
    for line in [
        "OperatorVersion cache-1.6.29-1.0.0 created",
        "COMPLETE     deploy/prepare/key",
    ] {
        assert!(printed.contains(line), "{printed}");
    }
    let labels = user
        .field("Namespace", &space.namespace, "/metadata/labels")
        .await;
    assert_eq!(labels["app.kubernetes.io/part-of"], "shop");
    let key = user.field("Secret", SESSION_KEY, "/data/session.key").await;
    assert_eq!(key, BASE64_STANDARD.encode("k3y"));
    assert_eq!(cache().await, "--memory-limit=128");
    let deployed = pods().await;
    assert_eq!(
        deployed["spec"]["volumes"][1]["secret"]["secretName"],
        SESSION_KEY
    );
    space.until_gone("Pod", PIPE_POD).await;

    let changes = "-p REPLICAS=3 -p HIGHLY_AVAILABLE=true -p CACHE_MIB=256";
    user.install(&format!("shop --instance shop {changes}"), "update")
        .await;
    assert_eq!(
        user.field("Deployment", "shop", "/status/readyReplicas")
            .await,
        3
    );
    assert!(space.get("PodDisruptionBudget", "shop").await.is_some());
    assert_eq!(cache().await, "--memory-limit=256");
    assert_eq!(
        pods().await,
        deployed,
        "nothing that the pods mount has changed"
    );

    user.install("shop --instance shop -p NOTE=hello", "note")
        .await;
    let changes = r#"-p SETTINGS={"theme":"dark"} --unset HIGHLY_AVAILABLE"#;
    user.install(&format!("shop --instance shop {changes}"), "update")
        .await;
    assert_eq!(
        user.field("ConfigMap", "shop-settings", "/data/settings.yaml")
            .await,
        "cache: shop-cache:11211\ncurrency: EUR\ntheme: dark\n"
    );
    assert_ne!(pods().await["metadata"], deployed["metadata"]);
    assert_eq!(space.get("PodDisruptionBudget", "shop").await, None);

    user.edit("shop/operator.yaml", "1.27.1", "1.27.2");
    user.edit("cache/operator.yaml", "1.6.29", "1.6.30");
    user.tool("tar", &["czf", "shop.tgz", "shop"]).await;
    user.install("shop.tgz --instance shop", "upgrade").await;
    assert_eq!(
        pods().await["spec"]["containers"][0]["image"],
        "nginx:1.27.2"
    );
    assert_eq!(user.field("Deployment", "shop", "/spec/replicas").await, 3);
    let version = user
        .field("Instance", "shop-cache", "/spec/operatorVersion/name")
        .await;
    assert_eq!(version, "cache-1.6.30-1.0.0");
    assert_eq!(space.get("Job", "shop-migration").await, None);

    space.delete("Instance", "shop").await;
    for (kind, name) in [
        ("Instance", "shop"),
        ("Deployment", "shop-cache"),
        ("Secret", SESSION_KEY),
    ] {
        space.until_gone(kind, name).await;
    }
    // The cleanup plan deletes this itself, and leaves the rest to garbage collection.
    let by_workers = user.writes(|it| it.starts_with("system:serviceaccount:fleetward-system:"));
    let was_deleted = |object| by_workers.contains(&format!("delete {object}"));
    assert!(was_deleted("jobs/shop-migration") && was_deleted("deployments/shop"));
    assert!(!was_deleted("configmaps/shop-settings"), "{by_workers:#?}");
}

#[tokio::test]
async fn a_refused_or_repeated_installation_writes_nothing() {
    let user = User::new().await;
    user.try_install("cache")
        .await
        .assert_fails_with(&["no namespace", "--create-namespace"]);
    user.member
        .node()
        .put_file(&user.space.namespace, PIPE_POD, "/out/session.key", "");
    user.install("shop --instance shop --create-namespace", "deploy")
        .await;
    let before = user.writes(|it| it == ADMIN_USER);

    let printed = user
        .install("shop --instance shop --create-namespace", "deploy")
        .await;
    assert_eq!(printed.matches(" unchanged\n").count(), 5, "{printed}");
    let refuses = async |words: &str, why: &str| {
        let output = user.try_install(&format!("{words} --instance shop")).await;
        output.assert_fails_with(&[why]);
        assert!(!output.stderr.contains("hunter2"), "{output:#?}");
    };
    refuses("shop -p hunter2", "not of the form NAME=VALUE").await;
    refuses(
        "shop -p replicas=hunter2",
        "has no parameter replicas; it has REPLICAS, ",
    )
    .await;
    refuses("shop -p REPLICAS=hunter2", "REPLICAS: must be an integer").await;
    refuses("shop -p CURRENCY=USD", "CURRENCY: is immutable").await;
    refuses("cache", "is of the operator shop").await;
    user.edit("shop/templates/web/server.yaml", "port: 80", "port: 8080");
    refuses("shop", "pass --replace").await;
    user.edit("shop/operator.yaml", "\"1.0.0\"", "\"1.1.0\"");
    refuses("shop -p REPLICAS=2", "make it before or after the upgrade").await;
    user.edit("shop/operator.yaml", "\"1.1.0\"", "\"0.9.0\"");
    refuses("shop", "pass --allow-downgrade").await;
    assert_eq!(user.writes(|it| it == ADMIN_USER), before);

    user.install("shop --instance shop --allow-downgrade", "upgrade")
        .await;
    user.edit("shop/templates/web/server.yaml", "port: 8080", "port: 9090");
    user.install("shop --instance shop --replace -p REPLICAS=2", "update")
        .await;
    assert_eq!(
        user.field("Service", "shop", "/spec/ports/0/port").await,
        9090
    );
}

#[tokio::test]
async fn waiting_fails_with_what_holds_a_plan_up_or_ends_it() {
    let user = User::new().await;
    let (namespace, node) = (&user.space.namespace, user.member.node());
    node.hold(namespace, "cache-instance");
    assert!(user.try_install("cache --create-namespace").await.succeeded);
    let is_held = |it: &Value| {
        it["status"]["conditions"]
            .to_string()
            .contains("Deployment")
    };
    user.space
        .until("Instance", "cache-instance", is_held)
        .await;
    let output = user.try_install("cache --wait --timeout 3s").await;
    output.assert_fails_with(&["has not finished in 3s", "task deploy.main.server.server"]);
    node.release(namespace, "cache-instance");
    user.install("cache", "deploy").await;

    // The pod holds no key, so the Pipe task fails.
    let output = user.try_install("shop --wait").await;
    output.assert_fails_with(&["plan deploy failed", "/out/session.key"]);
    assert!(
        output.stdout.contains("FATAL_ERROR  deploy/prepare/key"),
        "{output:#?}"
    );
}

#[tokio::test]
async fn a_mended_version_is_installed_over_a_stuck_plan_and_the_changes_that_wait_for_it() {
    const OPERATOR: &str = "
name: db
operatorVersion: 1.0.0
tasks: [{ name: start, kind: Dummy, spec: { done: false } }]
plans: { deploy: { phases: [{ name: main, steps: [{ name: all, tasks: [start] }] }] }, resize: {}, rotate: {} }";
    const PARAMETERS: &str = "
parameters:
  - { name: SIZE, default: small, trigger: resize }
  - { name: KEY, default: old, trigger: rotate }
  - { name: ZONES, type: array }";
    let user = User::new().await;
    let folder = user.home.path().join("db");
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("operator.yaml"), OPERATOR).unwrap();
    fs::write(folder.join("params.yaml"), PARAMETERS).unwrap();
    for words in ["db --create-namespace", "db -p SIZE=large", "db -p KEY=new"] {
        let output = user.try_install(words).await;
        assert!(output.succeeded, "{output:#?}");
        let is_seen =
            |it: &Value| it["status"]["observedGeneration"] == it["metadata"]["generation"];
        user.space.until("Instance", "db-instance", is_seen).await;
    }

    user.edit("db/operator.yaml", "done: false", "done: true");
    user.edit("db/operator.yaml", "1.0.0", "1.0.1");
    user.install("db", "rotate").await;
    let plans = user
        .field("Instance", "db-instance", "/status/planStatus")
        .await;
    for plan in ["deploy", "resize"] {
        assert_eq!(plans[plan]["status"], "COMPLETE");
    }

    user.edit("db/operator.yaml", "name: db", "name: fork");
    let words = "db --instance db-instance --allow-other-operator";
    user.install(words, "deploy").await;
}

#[tokio::test]
async fn a_dry_run_needs_no_cluster_and_can_be_rendered() {
    let cache = Path::new(EXAMPLES).join("cache");
    let mut install = command(&[
        "kudo",
        "install",
        "--dry-run",
        "-n",
        "shop",
        "-p",
        "MEMORY_MIB=8",
    ]);
    install.arg(cache);
    let printed = run(install).await;
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, &printed.stdout).unwrap();

    let mut render = command(&["render", "-o", "json", "-f"]);
    render.arg(file.path());
    let children = run(render).await.json();
    let deployment = children["items"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["kind"] == "Deployment");
    let deployment = deployment.unwrap();
    assert_eq!(deployment["metadata"]["namespace"], "shop");
    let limits = &deployment["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"];
    assert_eq!(*limits, json!({ "memory": "40Mi" }));
}
