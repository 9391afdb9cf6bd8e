//! `render` works within a cap on memory and time, or refuses at once.

use std::{fs, process::Command, time::Duration};

use crate::support::{Output, run_within};

async fn render(text: &str) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    let mut capped = Command::new("sh");
    let script = r#"ulimit -d 524288 && ulimit -t 60 && exec "$0" render -o table -f "$1""#;
    capped.args(["-c", script, env!("CARGO_BIN_EXE_fleetward")]);
    capped.arg(file.path());
    // The cap is on CPU time, which does not depend on what else the machine does.
    run_within(Duration::from_mins(20), capped).await
}

fn jaeger(n: usize, spec: &str) -> String {
    let kind = r#""apiVersion":"jaegertracing.io/v1","kind":"Jaeger""#;
    format!(r#"{{{kind},"metadata":{{"name":"j{n}"}},"spec":{spec}}}"#)
}

fn config_map(n: usize, rest: &str) -> String {
    format!(r#"{{"apiVersion":"v1","kind":"ConfigMap","metadata":{{"name":"c{n}"}},"a":{rest}}}"#)
}

/// Of all values, small maps take the most memory for their text.
fn maps(count: usize) -> String {
    format!("[{}0]", r#"{"a":1},"#.repeat(count))
}

#[tokio::test]
async fn what_no_cluster_would_hold_is_refused_before_it_fills_memory() {
    let spec = format!(r#"{{"ui":{{"options":{{"a":{}}}}}}}"#, maps(1_450_000));
    let output = render(&jaeger(0, &spec)).await;
    output.assert_fails_with(&["document 1: one object has more than 250000 values"]);

    let many: String = (0..100_000).map(|n| jaeger(n, "{}")).collect();
    let output = render(&many).await;
    output.assert_fails_with(&["more than 20000 instances"]);
}

#[tokio::test]
async fn a_list_of_eleven_mebibytes_costs_each_instance_only_what_it_reads() {
    let inputs = (0..30_000).map(|n| config_map(n, &maps(40)));
    let items: Vec<_> = inputs.chain((0..300).map(|n| jaeger(n, "{}"))).collect();
    let list = format!(r#"{{"kind":"List","items":[{}]}}"#, items.join(","));
    assert!(list.len() > 11 << 20);
    let output = render(&list).await;
    assert!(output.succeeded, "{}", output.stderr);
    assert_eq!(output.stdout.matches("\nDeployment ").count(), 300);
}
