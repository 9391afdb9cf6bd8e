//! Runs an exec plugin, such as those of EKS, GKE and AKS.

use std::{
    io::{self, IsTerminal},
    process::Stdio,
    time::Duration,
};

use jiff::Timestamp;
use kube::config::{ExecConfig, ExecInteractiveMode};
use rustix::process::{Pid, Signal, kill_process_group};
use serde::Deserialize;
use serde_json::json;
use tokio::{io::AsyncReadExt, process::Command};

use super::Issued;
use crate::{kubeconfig::READER, text, tls::Identity};

const MAX_OUTPUT: u64 = 1 << 20;

#[derive(Deserialize)]
struct ExecCredential {
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

/// A plugin's process group. Dropping this kills it, since a plugin is often a wrapper script.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

/// No error quotes the plugin's arguments or output, either of which may hold a secret.
pub(super) async fn run(exec: &ExecConfig, deadline: Duration) -> Result<Issued, String> {
    let program = exec.command.as_deref().unwrap_or_default();
    tokio::time::timeout(deadline, output(program, exec))
        .await
        .unwrap_or_else(|_| Err(format!("did not finish in {}s", deadline.as_secs())))
        .and_then(|printed| parse(&printed))
        .map_err(|problem| format!("the credential plugin {program} {problem}"))
}

async fn output(program: &str, exec: &ExecConfig) -> Result<Vec<u8>, String> {
    let has_terminal = io::stdin().is_terminal() && io::stderr().is_terminal();
    let interactive = has_terminal && exec.interactive_mode != Some(ExecInteractiveMode::Never);
    let mut request = json!({ "apiVersion": exec.api_version, "kind": "ExecCredential", "spec": { "interactive": interactive } });
    if let Some(cluster) = &exec.cluster {
        request["spec"]["cluster"] = json!(cluster);
    }
    let variables = exec.env.iter().flatten();
    let inherited_if = |wanted| {
        if wanted {
            Stdio::inherit()
        } else {
            Stdio::null()
        }
    };
    let mut command = Command::new(program);
    command
        .args(exec.args.iter().flatten())
        .envs(variables.filter_map(|it| it.get("name").zip(it.get("value"))))
        .env("KUBERNETES_EXEC_INFO", request.to_string())
        .stdin(inherited_if(interactive))
        .stdout(Stdio::piped())
        // Its complaints are for a person at a terminal, and not for a log.
        .stderr(inherited_if(has_terminal))
        .kill_on_drop(true);
    // Only the foreground group may read the terminal.
    if !interactive {
        command.process_group(0);
    }
    let mut child = command.spawn().map_err(|error| {
        let hint = exec.install_hint.as_deref().unwrap_or_default();
        let hint: String = hint.split_whitespace().flat_map(|it| [" ", it]).collect();
        format!("cannot be started: {error}.{hint}")
    })?;
    let leader = child.id().filter(|_| !interactive);
    let mut group = Group(leader.and_then(|id| Pid::from_raw(id.try_into().ok()?)));

    let broken = |error: io::Error| format!("cannot be followed: {error}");
    let mut stdout = child.stdout.take().expect("it is piped").take(MAX_OUTPUT);
    let mut printed = Vec::new();
    stdout.read_to_end(&mut printed).await.map_err(broken)?;
    if stdout.limit() == 0 {
        return Err("printed more than 1 MiB".into());
    }
    let status = child.wait().await.map_err(broken)?;
    // The number may now become another process's.
    group.0 = None;
    if status.success() {
        Ok(printed)
    } else {
        Err(format!("failed ({status})"))
    }
}

fn parse(printed: &[u8]) -> Result<Issued, String> {
    let invalid = "printed no valid ExecCredential";
    let read = || READER.documents(&text::decode(printed).ok()?).ok()?.pop();
    let ExecCredential { status } = read().ok_or(invalid)?;
    let given = |field: Option<String>| field.filter(|text| !text.is_empty());
    let identity = given(status.client_certificate_data)
        .zip(given(status.client_key_data))
        .map(|(certificate, key)| Identity::from_pem(certificate.as_bytes(), key.as_bytes()))
        .transpose()
        .map_err(|problem| format!("printed what cannot be used: {problem}"))?;
    let mut issued = match given(status.token) {
        Some(token) => Issued::token(&token).map_err(|_| invalid)?,
        None if identity.is_some() => Issued::default(),
        None => return Err(invalid.into()),
    };
    let certificate_ends = identity.as_ref().and_then(|it| it.expires_at);
    let ends = [status.expiration_timestamp, certificate_ends];
    issued.identity = identity;
    Ok(issued.expiring(ends.into_iter().flatten().min()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn script(text: &str) -> ExecConfig {
        let exec = json!({ "command": "sh", "args": ["-c", text], "interactiveMode": "Never" });
        serde_json::from_value(exec).unwrap()
    }

    #[tokio::test]
    async fn a_failure_names_the_plugin_and_quotes_nothing() {
        for (text, expected) in [
            ("echo marker; exit 3", "failed (exit status: 3)"),
            ("echo marker", "printed no valid ExecCredential"),
            (r#"echo '{"status":{}}'"#, "printed no valid ExecCredential"),
            ("yes marker", "printed more than 1 MiB"),
        ] {
            let problem = run(&script(text), super::super::DEADLINE).await.err();
            assert_eq!(
                problem,
                Some(format!("the credential plugin sh {expected}"))
            );
        }
    }

    #[tokio::test]
    async fn a_plugin_that_hangs_is_killed_at_its_deadline_with_what_it_started() {
        let directory = tempfile::tempdir().unwrap();
        let pipe = directory.path().join("pipe");
        let made = Command::new("mkfifo").arg(&pipe).status().await;
        assert!(made.unwrap().success());
        let exec = script(&format!("sleep 600 > '{}'; true", pipe.display()));
        let running = tokio::spawn(async move { run(&exec, Duration::from_hours(1)).await.err() });
        // Opening waits for the writer, and reading for its end.
        let mut pipe = tokio::fs::File::open(pipe).await.unwrap();
        running.abort();
        pipe.read_to_end(&mut Vec::new()).await.unwrap();

        let problem = run(&script("sleep 600"), Duration::ZERO).await.err();
        assert!(problem.unwrap().ends_with("did not finish in 0s"));
    }
}
