//! What a release's status says, and how `describe` shows that.

use fleetward_driver::{Instance, PlanProgress, State, conditions};
use serde_json::{Value, json};

use crate::memory::{Progress, Run};

/// Puts `run` into `status`.
pub fn show(status: &mut Value, run: &Run) {
    let chart = &run.revision.chart;
    status["chart"] = json!({ "name": chart.name, "version": chart.version, "appVersion": chart.app_version, "digest": format!("sha256:{}", chart.digest) });
    (status["revision"], status["operation"]) = (run.revision.number.into(), json!(run.operation));
    let is_due = |it: &&Progress| it.has_started || run.operation.events().contains(&&*it.event);
    let hooks: Vec<_> = run.hooks.iter().filter(is_due).flat_map(hooks).collect();
    status["hooks"] = json!((!hooks.is_empty()).then_some(hooks));
    status["notes"] = json!(Some(&run.notes).filter(|it| !it.is_empty()));
}

fn hooks(progress: &Progress) -> impl Iterator<Item = Value> {
    progress.names.iter().enumerate().map(|(index, name)| {
        let phase = match index.cmp(&progress.done) {
            std::cmp::Ordering::Less => "Succeeded",
            std::cmp::Ordering::Equal if progress.failure.is_some() => "Failed",
            std::cmp::Ordering::Equal if progress.has_started => "Running",
            _ => "Waiting",
        };
        json!({ "event": progress.event, "name": name, "phase": phase })
    })
}

/// The latest revision, with its hooks and its notes.
pub fn plans(instance: &Instance) -> Vec<PlanProgress> {
    let status = instance.status();
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let part = |name: String, status: &str, state, message| PlanProgress {
        name,
        status: status.into(),
        state,
        message,
        parts: Vec::new(),
    };
    let Some(revision) = status["revision"].as_u64() else {
        return Vec::new();
    };
    let hooks = status["hooks"]
        .as_array()
        .into_iter()
        .flatten()
        .map(|hook| {
            let phase = text(&hook["phase"]);
            let state = match &*phase {
                "Succeeded" => State::Ready,
                "Failed" => State::Failed,
                "Running" => State::Progressing,
                _ => State::Pending,
            };
            part(
                format!("{} {}", text(&hook["event"]), text(&hook["name"])),
                &phase,
                state,
                String::new(),
            )
        });
    let holds = |kind| conditions::find(&status, kind)["status"] == "True";
    let state = match (holds("Ready"), holds("Stalled")) {
        (true, _) => State::Ready,
        (_, true) => State::Failed,
        _ => State::Progressing,
    };
    let chart = format!(
        "{} {}",
        text(&status["chart"]["name"]),
        text(&status["chart"]["version"])
    );
    let revision = PlanProgress {
        parts: hooks.collect(),
        ..part(
            format!("revision {revision}"),
            &text(&status["operation"]),
            state,
            chart,
        )
    };
    let notes = status["notes"].as_str().map(|notes| {
        let lines = notes.lines().filter(|it| !it.trim().is_empty());
        PlanProgress {
            parts: lines
                .map(|it| part(String::new(), "", State::Ready, it.into()))
                .collect(),
            ..part("notes".into(), "", State::Ready, String::new())
        }
    });
    [revision].into_iter().chain(notes).collect()
}
