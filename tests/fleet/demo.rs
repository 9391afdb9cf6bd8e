//! The demo, as a new user runs it.

use std::process::Command;

use fleetward_sandbox::{
    Port,
    process::{Guarded, GuardedDir, Signal},
    tools,
};

use crate::support::{
    collector::{Collector, attribute},
    command, run, state_home, until,
};

#[tokio::test]
async fn the_demo_prints_commands_that_work_and_ctrl_c_leaves_nothing_behind() {
    let (dir, port) = (GuardedDir::new().unwrap(), Port::reserve().unwrap());
    let http = Port::reserve().unwrap();
    let scratch = dir.path().join("tmp");
    std::fs::create_dir(&scratch).unwrap();
    let mut demo = command(&[
        "demo",
        "--clusters",
        "2",
        "--listen",
        &port.address().to_string(),
        "--http",
        &http.address().to_string(),
    ]);
    let collector = Collector::start().await;
    demo.env("TMPDIR", &scratch).envs(collector.env());
    let demo = Guarded::spawn(demo, dir.path().join("demo.log")).unwrap();
    let printed = until(
        "the demo runs",
        async || demo.log(),
        |log| log.contains("Fleetward is running") && log.contains("Ctrl-C"),
    )
    .await;
    assert!(printed.contains("simulated"), "{printed}");
    assert!(printed.contains("patch instance greeter"), "{printed}");
    assert!(
        printed.contains("Traces go to http://127.0.0.1:"),
        "{printed}"
    );
    let page = format!("The status page is at http://{}/", http.address());
    assert!(printed.contains(&page), "{printed}");

    let transcript = follow_the_tour(&printed).await;
    for step in [
        "tracing: AwaitingApproval",
        "tracing: Complete",
        "revision 2 is withdrawn",
        "RolledBack",
        "The board says: Hello from east",
        "board: Halted",
    ] {
        assert!(transcript.contains(step), "{step}: {transcript}");
    }
    let (_, description) = transcript
        .split_once("Jaeger default/stuck in east")
        .unwrap();
    assert!(description.contains("Progressing for"), "{description}");
    assert!(transcript.contains("--log-level=debug"), "{transcript}");
    let (_, trace) = description.split_once("Last trace:").unwrap();
    let trace = u128::from_str_radix(trace.split_whitespace().next().unwrap(), 16).unwrap();
    let is_exported = async || {
        collector.spans().iter().any(|span| {
            span.trace_id == trace.to_be_bytes() && attribute(span, "fleetward.instance") == "stuck"
        })
    };
    until(
        "the trace that `describe` named arrives",
        is_exported,
        |it| *it,
    )
    .await;

    demo.signal(Signal::INT).unwrap();
    assert!(demo.wait().await.success(), "{}", demo.log());
    until(
        "its files are gone",
        async || std::fs::read_dir(&scratch).unwrap().count(),
        |files| *files == 0,
    )
    .await;
}

/// Runs the printed lines in their order, and returns what they print.
async fn follow_the_tour(printed: &str) -> String {
    let path = format!(
        "{}:{}",
        tools::grpcurl().unwrap().parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let (_, tour) = printed.split_once("In another terminal").unwrap();
    let lines: Vec<_> = tour.lines().filter(|it| it.starts_with("  ")).collect();
    for program in ["kubectl ", "fleetward ", "grpcurl "] {
        assert!(
            lines.iter().any(|it| it.contains(program)),
            "no {program}line in {printed}"
        );
    }
    let (mut transcript, mut has_patched) = (String::new(), false);
    // These two run until they are stopped.
    let ends =
        |line: &&str| !line.contains(" worker --name") && !line.contains("instances --watch");
    for line in lines.into_iter().filter(ends) {
        let mut shell = Command::new("sh");
        shell.args(["-c", line]).env("PATH", &path);
        shell.env("XDG_STATE_HOME", state_home());
        let output = run(shell).await;
        // A diff finds differences, and a rollout that has been broken halts.
        let fails = line.contains(" diff ") || (line.contains(" --watch") && has_patched);
        assert!(
            output.code == Some(fails.into()) && !output.stdout.is_empty(),
            "{line}: {output:#?}"
        );
        transcript += &output.stdout;
        has_patched = line.contains(" patch fleetrollout ");
    }
    transcript
}
