//! One object's diff as a patch.

use fleetward_api::v1::{ObjectDiff, Operation};

use crate::{
    colour::{BOLD, CYAN, Colour, GREEN, PLAIN, RED},
    output::printable,
};

/// The lines for the `change` that `author` would make. Its path starts with `root`, unless that is empty.
pub fn lines(author: &str, root: &str, change: &ObjectDiff, colour: Colour) -> Vec<String> {
    let object = change.object.clone().unwrap_or_default();
    let (kind, name) = (&*object.kind, &*object.name);
    let mut parts = vec![root, &object.namespace, kind, name];
    parts.retain(|it| !it.is_empty());
    let path = parts.join("/");
    let (verb, old, new) = match change.operation() {
        Operation::Create => ("create", "/dev/null", &*path),
        Operation::Delete => ("delete", &*path, "/dev/null"),
        _ => ("update", &*path, &*path),
    };
    let mut heading = vec![format!("# {author} would {verb} {kind}/{name}")];
    heading.extend((!change.note.is_empty()).then(|| format!("# {}", change.note)));
    if !change.diff.is_empty() {
        heading.extend([format!("--- {old}"), format!("+++ {new}")]);
    }
    let hunks = change.diff.lines().map(|line| match line.chars().next() {
        Some('+') => (GREEN, line),
        Some('-') => (RED, line),
        Some('@') => (CYAN, line),
        _ => (PLAIN, line),
    });
    (heading.iter().map(|line| (BOLD, line.as_str())))
        .chain(hunks)
        .map(|(style, line)| colour.paint(style, &printable(line)))
        .collect()
}
