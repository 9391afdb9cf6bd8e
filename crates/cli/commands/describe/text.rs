//! An instance's description for people: first what is wrong, then the detail.

use std::{
    collections::BTreeSet,
    time::{Duration, SystemTime},
};

use anstyle::Style;
use fleetward_api::v1::{
    Condition, DescribeInstanceResponse, Health, Instance, ObjectReference, Obstacle, Progress,
    Reconcile, State,
};
use fleetward_model::InstanceKey;
use humantime::format_rfc3339_seconds;

use super::{InstanceTree, key_of};
use crate::{
    colour::{self, BOLD, Colour, PLAIN, RED, YELLOW},
    output::printable,
    table::table,
    views::age,
};

/// A table's row, and the style of its line.
type Row<const N: usize> = (Style, [String; N]);

impl InstanceTree {
    pub(super) fn text(&self, now: SystemTime, colour: Colour) -> String {
        let root = &self.root;
        let instance = root.instance.clone().unwrap_or_default();
        let (mut children, mut plans) = (Vec::new(), Vec::new());
        self.add_children(root, "", &mut BTreeSet::new(), &mut children);
        for plan in &root.plans {
            add_progress(plan, &Branch::default(), &mut plans);
        }
        let obstacles = root.obstacles.iter().map(|it| obstacle(it, &instance));
        let conditions = root.conditions.iter().map(|it| condition(it, now));
        let reconciles = root.reconciles.iter().map(|it| reconcile(it, now));
        #[rustfmt::skip]
        let sections = [
            Some(self.summary(&instance, now, colour)),
            section("Awaits", ["OBJECT", "STAGE", "REASON", "MESSAGE"], obstacles, colour),
            section("Plans", ["NAME", "STATUS", "MESSAGE"], plans, colour),
            section("Children", ["OBJECT", "HEALTH", "MESSAGE"], children, colour),
            section("Conditions", ["TYPE", "STATUS", "REASON", "SINCE", "MESSAGE"], conditions, colour),
            section("Reconciles", ["AGE", "TOOK", "TRIGGER", "OUTCOME", "WRITES", "ERROR"], reconciles, colour),
        ];
        let sections: Vec<_> = sections.into_iter().flatten().collect();
        sections.join("\n\n")
    }

    fn summary(&self, instance: &Instance, now: SystemTime, colour: Colour) -> String {
        let state = format!("{:?}", instance.state());
        let since = instance.since.and_then(|it| SystemTime::try_from(it).ok());
        // A worker's clock may run ahead, and a time before 1970 cannot be formatted.
        let since = since.map(|it| it.min(now).max(SystemTime::UNIX_EPOCH));
        let duration = since.map(|since| {
            let time = format_rfc3339_seconds(since);
            format!(" for {}, since {time}", age(Some(since), now))
        });
        let why = match (&*instance.reason, &*instance.message) {
            _ if instance.state() == State::Ready => String::new(),
            (only, "") | ("", only) => only.into(),
            (reason, message) => format!("{message} ({reason})"),
        };
        let worker = match &*instance.worker {
            "" => "none",
            worker => worker,
        };
        let worker = format!("{worker} (slot {})", instance.slot);
        let generation = Some(instance.observed_generation).filter(|it| *it > 0);
        let generation = generation.map(|it| it.to_string());
        let mut traces = self.root.reconciles.iter().map(|it| &it.trace_id);
        let trace = traces.find(|id| !id.is_empty()).cloned();
        let state_style = colour::of_state(instance.state());
        let fields = [
            ("State:", state_style, state + &duration.unwrap_or_default()),
            ("Why:", PLAIN, why),
            ("Worker:", PLAIN, worker),
            ("Tenant:", PLAIN, instance.tenant.clone()),
            ("Generation:", PLAIN, generation.unwrap_or_default()),
            ("Last trace:", PLAIN, trace.unwrap_or_default()),
            ("No details:", YELLOW, self.root.unavailable.clone()),
        ];
        let fields = fields.into_iter().filter(|(.., value)| !value.is_empty());
        let mut lines = vec![colour.paint(BOLD, &printable(&instance.key().to_string()))];
        lines.extend(fields.map(|(label, style, value)| {
            format!("  {label:<13}{}", colour.paint(style, &printable(&value)))
        }));
        lines.join("\n")
    }

    /// An instance is expanded once, however many parents claim it.
    fn add_children(
        &self,
        parent: &DescribeInstanceResponse,
        indent: &str,
        expanded: &mut BTreeSet<InstanceKey>,
        rows: &mut Vec<Row<3>>,
    ) {
        let root = self.root.instance.clone().unwrap_or_default();
        for (branch, child) in branches(indent, &parent.children) {
            let style = match child.health() {
                Health::Failed | Health::Missing => RED,
                Health::Waiting => YELLOW,
                _ => PLAIN,
            };
            let name = branch.stem + &object_name(child.object.as_ref(), &root);
            let health = format!("{:?}", child.health());
            let key = key_of(parent, child).filter(|key| expanded.insert(key.clone()));
            let nested = key.and_then(|key| self.nested.get(&key));
            // A nested instance knows best what holds it up.
            let own = nested.and_then(|it| it.instance.as_ref());
            let own = own.filter(|it| it.state() != State::Ready);
            let message = own.map_or_else(
                || child.message.clone(),
                |it| format!("{:?}: {}", it.state(), it.message),
            );
            rows.push((style, [name, health, message]));
            if let Some(nested) = nested {
                self.add_children(nested, &branch.indent, expanded, rows);
            }
        }
    }
}

/// What is drawn before a node of a tree, and before all that is below it.
#[derive(Default)]
struct Branch {
    stem: String,
    indent: String,
}

fn branches<'a, T>(indent: &str, nodes: &'a [T]) -> impl Iterator<Item = (Branch, &'a T)> {
    nodes.iter().enumerate().map(move |(index, node)| {
        let is_last = index + 1 == nodes.len();
        let (stem, below) = if is_last {
            ("└─ ", "   ")
        } else {
            ("├─ ", "│  ")
        };
        let (stem, indent) = (format!("{indent}{stem}"), format!("{indent}{below}"));
        (Branch { stem, indent }, node)
    })
}

fn add_progress(part: &Progress, branch: &Branch, rows: &mut Vec<Row<3>>) {
    let name = format!("{}{}", branch.stem, part.name);
    let cells = [name, part.status.clone(), part.message.clone()];
    rows.push((colour::of_state(part.state()), cells));
    for (branch, part) in branches(&branch.indent, &part.parts) {
        add_progress(part, &branch, rows);
    }
}

/// As kubectl takes it, with the namespace if that is not the instance's own.
fn object_name(object: Option<&ObjectReference>, instance: &Instance) -> String {
    let name = object.map(|it| match &it.namespace {
        namespace if namespace.is_empty() || *namespace == instance.namespace => {
            format!("{}/{}", it.kind, it.name)
        }
        namespace => format!("{}/{} -n {namespace}", it.kind, it.name),
    });
    name.unwrap_or_default()
}

fn obstacle(obstacle: &Obstacle, instance: &Instance) -> Row<4> {
    let cells = [
        object_name(obstacle.child.as_ref(), instance),
        obstacle.stage.clone(),
        obstacle.reason.clone(),
        obstacle.message.clone(),
    ];
    (PLAIN, cells)
}

fn condition(condition: &Condition, now: SystemTime) -> Row<5> {
    let cells = [
        condition.r#type.clone(),
        condition.status.clone(),
        condition.reason.clone(),
        age(condition.since, now),
        condition.message.clone(),
    ];
    (PLAIN, cells)
}

fn reconcile(reconcile: &Reconcile, now: SystemTime) -> Row<6> {
    let took = reconcile.duration.and_then(|it| it.try_into().ok());
    let took: Duration = took.unwrap_or_default();
    let cells = [
        age(reconcile.started_at, now),
        format!("{}ms", took.as_millis()),
        reconcile.trigger.clone(),
        reconcile.outcome.clone(),
        reconcile.writes.to_string(),
        reconcile.error.clone(),
    ];
    match &*reconcile.error {
        "" => (PLAIN, cells),
        _ => (RED, cells),
    }
}

/// A table under a title, unless it would be empty.
fn section<const N: usize>(
    title: &str,
    header: [&str; N],
    rows: impl IntoIterator<Item = Row<N>>,
    colour: Colour,
) -> Option<String> {
    let (styles, rows): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
    let table = Some(table(header, rows)).filter(|it| !it.is_empty())?;
    let styled = [PLAIN].into_iter().chain(styles).zip(table.lines());
    let mut lines = vec![colour.paint(BOLD, title)];
    lines.extend(styled.map(|(style, line)| format!("  {}", colour.paint(style, line))));
    Some(lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use fleetward_api::v1::Child;

    use super::*;

    fn instance(name: &str, children: &[(&str, &str)]) -> (InstanceKey, DescribeInstanceResponse) {
        let key = InstanceKey::new("east".into(), "Instance", "shop", name);
        let child = |&(kind, name): &(&str, &str)| Child {
            object: Some(ObjectReference {
                kind: kind.into(),
                namespace: if kind == "Role" { "other" } else { "shop" }.into(),
                name: name.into(),
                ..ObjectReference::default()
            }),
            health: Health::Waiting.into(),
            is_instance: kind == "Instance",
            ..Child::default()
        };
        let description = DescribeInstanceResponse {
            instance: Some(Instance {
                state: State::Progressing.into(),
                message: format!("{name}\x1b is\nslow"),
                slot: 0,
                ..Instance::from(&key)
            }),
            children: children.iter().map(child).collect(),
            ..DescribeInstanceResponse::default()
        };
        (key, description)
    }

    #[test]
    fn nested_instances_form_one_tree_even_if_they_claim_each_other() {
        let tree = InstanceTree {
            root: instance("a", &[("Instance", "b"), ("Role", "r")]).1,
            nested: [instance("b", &[("Job", "j"), ("Instance", "b")])].into(),
        };
        assert_eq!(
            tree.text(SystemTime::now(), Colour::Off),
            "\
Instance shop/a in east
  State:       Progressing
  Why:         a is slow
  Worker:      none (slot 0)

Children
  OBJECT               HEALTH    MESSAGE
  ├─ Instance/b        Waiting   Progressing: b is slow
  │  ├─ Job/j          Waiting
  │  └─ Instance/b     Waiting
  └─ Role/r -n other   Waiting"
        );
    }
}
