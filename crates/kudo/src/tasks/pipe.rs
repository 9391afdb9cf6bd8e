//! The `Pipe` task, which runs a pod and keeps the files that it makes.

use base64::{Engine, engine::general_purpose::STANDARD};
use fleetward_driver::{
    Child, ChildState, Command, Context, Exit, GroupKind, Halt, ObjectRef, Ownership, Propagation,
    Reason, Update,
};
use serde_json::{Value, json};

use super::{PlacedTask, TaskError, Work, rendering::pipe_name, require};
use crate::{
    children, decorate, kinds,
    spec::{PipeEntry, TaskSpec},
    yaml,
};

/// The container that keeps the pod alive while its files are read.
const WAITER: &str = "waiter";
const MAX_FILE_BYTES: u64 = 1024 * 1024;

/// The objects that hold the task's files.
pub(super) fn outputs(task: &PlacedTask<'_>) -> Result<Vec<ObjectRef>, TaskError> {
    require("pod", task.spec.pod.is_empty())?;
    require("pipe", task.spec.pipe.is_empty())?;
    let output = |entry: &PipeEntry| {
        let key = &entry.key;
        let malformed = |problem| Err(TaskError::malformed(format!("pipe {key:?} {problem}")));
        let is_allowed = |it: char| it.is_ascii_alphanumeric() || "_-".contains(it);
        match &*entry.kind {
            _ if key.is_empty() || !key.chars().all(is_allowed) => {
                malformed("must have a key of letters, digits, _ and -")
            }
            _ if entry.file.is_empty() == entry.env_file.is_empty() => {
                malformed("must have either file or envFile")
            }
            "Secret" => Ok(object(task, kinds::SECRET, key)),
            "ConfigMap" => Ok(object(task, kinds::CONFIG_MAP, key)),
            _ => malformed("must have the kind Secret or ConfigMap"),
        }
    };
    task.spec.pipe.iter().map(output).collect()
}

fn object(task: &PlacedTask<'_>, kind: GroupKind, key: &str) -> ObjectRef {
    let (instance, plan) = (task.rendering.context.instance, &task.rendering.run.plan);
    let name = pipe_name(instance.name(), plan, task.place, key);
    kind.object(instance.namespace(), &name)
}

pub(super) fn work(task: &PlacedTask<'_>) -> Result<Work, TaskError> {
    let (rendering, context, place) = (task.rendering, task.rendering.context, task.place);
    let outputs = outputs(task)?;
    let reference = object(task, kinds::POD, "pipepod");
    if context.record.finished.contains(&reference) {
        return Ok(Work::Deliver(Vec::new(), reference));
    }

    let pod = rendering.decorate(&pod(task, &reference.name)?, place)?;
    let run = Some(&*rendering.run.uid);
    let pod = children::child(context, &reference, pod.manifest(), run)?;
    let live = context.existing(&reference)?;
    // The files of an earlier run may be from other parameters.
    let is_outdated = live.is_some_and(|live| children::run_of(live).as_deref() != run);
    let mut policy = pod.policy();
    (policy.update, policy.ownership) = (Update::Never, Ownership::Own);
    if is_outdated {
        policy.update = Update::Replace(Propagation::Foreground);
    }
    let pod = pod.with_policy(policy);
    if !matches!(context.state_of(&pod)?, ChildState::Done) {
        return Ok(Work::Produce(pod.into()));
    }

    let mut objects = Vec::new();
    for (entry, output) in task.spec.pipe.iter().zip(outputs) {
        let manifest = holder(&output, entry, read(context, &reference, path(entry))?)?;
        objects.push(rendering.decorate(&Child::new(manifest).map_err(Halt::from)?, place)?);
    }
    Ok(Work::Deliver(objects, reference))
}

fn path(entry: &PipeEntry) -> &str {
    if entry.file.is_empty() {
        &entry.env_file
    } else {
        &entry.file
    }
}

/// The pod of the task's template, with the waiter added.
fn pod(task: &PlacedTask<'_>, name: &str) -> Result<Child, TaskError> {
    let (rendering, template) = (task.rendering, &task.spec.pod);
    let fatal = |reason, problem: &str| {
        TaskError::Fatal(reason, format!("the pod of template {template}: {problem}"))
    };
    let unreadable = |problem: &str| fatal(Reason::ResourceUnmarshalError, problem);
    let documents = yaml::documents(&rendering.text(template, Some(task.place))?);
    let documents = documents.map_err(|error| unreadable(&error.to_string()))?;
    documents.iter().try_for_each(|it| rendering.hold(it))?;
    let mut pod = documents.into_iter().next().unwrap_or_default();
    if !pod["spec"].is_object() {
        return Err(unreadable("it must be an object with a spec"));
    }
    decorate::set(&mut pod, "annotations", &[(decorate::PIPE_POD, "true")])
        .map_err(|problem| unreadable(&problem))?;
    let mount = shared_mount(&pod["spec"], task.spec)
        .map_err(|problem| fatal(Reason::ResourceValidationError, &problem))?;

    (pod["apiVersion"], pod["kind"]) = ("v1".into(), "Pod".into());
    pod["metadata"]["name"] = name.into();
    pod["spec"]["restartPolicy"] = "OnFailure".into();
    pod["spec"]["containers"] = json!([{
        "name": WAITER,
        "image": "busybox",
        "command": ["/bin/sh", "-c"],
        "args": ["sleep infinity"],
        "volumeMounts": [mount],
    }]);
    Child::new(pod).map_err(|error| unreadable(&error.to_string()))
}

/// Where the init container has the volume that it leaves its files in.
fn shared_mount(spec: &Value, task: &TaskSpec) -> Result<Value, String> {
    fn items(list: &Value) -> &[Value] {
        list.as_array().map_or(&[], Vec::as_slice)
    }
    let ([], [container]) = (items(&spec["containers"]), items(&spec["initContainers"])) else {
        return Err("it must have one init container and no other container".into());
    };
    if !spec["restartPolicy"].is_null() && spec["restartPolicy"] != "OnFailure" {
        return Err("its restartPolicy must be OnFailure".into());
    }
    let volumes = items(&spec["volumes"]).iter();
    let mut scratch = volumes.filter(|it| it["emptyDir"].is_object());
    let (Some(volume), None) = (scratch.next(), scratch.next()) else {
        return Err("it must have exactly one emptyDir volume".into());
    };
    let mut mounts = items(&container["volumeMounts"]).iter();
    let mount = mounts.find(|mount| mount["name"] == volume["name"]);
    let directory = mount.and_then(|mount| mount["mountPath"].as_str());
    let directory = directory.ok_or("its init container must mount the emptyDir volume")?;
    let is_below = |file: &str| {
        let rest = file.strip_prefix(directory.trim_end_matches('/'));
        rest.is_some_and(|rest| rest.starts_with('/') && !rest.split('/').any(|it| it == ".."))
    };
    match task.pipe.iter().map(path).find(|file| !is_below(file)) {
        Some(file) => Err(format!("the file {file} must be below {directory}")),
        None => Ok(json!({ "name": volume["name"], "mountPath": directory })),
    }
}

fn read<'a>(context: &Context<'a>, pod: &ObjectRef, file: &str) -> Result<&'a [u8], TaskError> {
    let command = Command {
        pod: pod.clone(),
        container: WAITER.into(),
        arguments: vec!["cat".into(), file.into()],
        output_limit: MAX_FILE_BYTES,
    };
    let problem = match context.exec(command)? {
        Ok(Exit::Printed(content)) => return Ok(content),
        Ok(Exit::Failed) => "cannot be read: `cat` failed on it",
        Ok(Exit::Overflowed) => "is larger than 1 MiB",
        Err(failure) => return Err(TaskError::Transient(failure.message.clone())),
    };
    let problem = format!("the file {file} in {pod} {problem}");
    Err(TaskError::Fatal(Reason::PipeTaskError, problem))
}

/// The Secret or ConfigMap `output`, holding `content`.
fn holder(output: &ObjectRef, entry: &PipeEntry, content: &[u8]) -> Result<Value, TaskError> {
    let is_secret = output.kind == kinds::SECRET;
    let mut manifest = json!({ "apiVersion": "v1", "kind": output.kind.kind, "metadata": { "name": output.name } });
    if is_secret {
        manifest["type"] = "Opaque".into();
    }
    if entry.env_file.is_empty() {
        let field = if is_secret { "data" } else { "binaryData" };
        let base_name = entry.file.rsplit('/').next().unwrap_or_default();
        manifest[field][base_name] = STANDARD.encode(content).into();
        return Ok(manifest);
    }
    let malformed = |line| format!("line {line} of {} is not NAME=value", entry.env_file);
    let variables = variables(content).map_err(|line| TaskError::Transient(malformed(line)))?;
    for (name, value) in variables {
        let encoded = is_secret.then(|| STANDARD.encode(value));
        manifest["data"][name] = encoded.as_deref().unwrap_or(value).into();
    }
    Ok(manifest)
}

/// The variables in an env file, or the number of a malformed line.
fn variables(content: &[u8]) -> Result<Vec<(&str, &str)>, usize> {
    const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
    let content = content.strip_prefix(BYTE_ORDER_MARK).unwrap_or(content);
    let is_allowed = |it: char| it.is_ascii_alphanumeric() || "_-.".contains(it);
    let is_name = |name: &str| {
        name.starts_with(|it: char| !it.is_ascii_digit()) && name.chars().all(is_allowed)
    };
    let mut variables = Vec::new();
    for (line, number) in content.split(|byte| *byte == b'\n').zip(1_usize..) {
        let line = str::from_utf8(line).or(Err(number))?.trim_start();
        if !line.is_empty() && !line.starts_with('#') {
            let variable = line.trim_end_matches('\r').split_once('=');
            variables.push(variable.filter(|(name, _)| is_name(name)).ok_or(number)?);
        }
    }
    Ok(variables)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_env_file_is_read_however_an_editor_saved_it() {
        let expected = Ok(vec![("USER", "zoë"), ("URL", " a=b "), ("EMPTY", "")]);
        let text = "USER=zoë\n\n  # note\n  URL= a=b \nEMPTY=";
        for saved in [
            text,
            &text.replace('\n', "\r\n"),
            &format!("\u{feff}{text}\n"),
        ] {
            assert_eq!(variables(saved.as_bytes()), expected);
        }
        for malformed in [
            &b"A=1\nB"[..],
            b"A=1\n=2",
            b"A=1\n2B=2",
            b"A=1\nB C=2",
            b"A=1\nB=\xff",
        ] {
            assert_eq!(variables(malformed), Err(2));
        }
    }
}
