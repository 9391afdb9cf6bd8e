//! What every component does to its pods, and to their containers' flags and variables.

use serde_json::{Value, json};

use super::objects::{copy, items, items_at, put};

/// Gives `pod` the spec's `config`.
pub fn place(pod: &mut Value, config: &Value) {
    copy(
        pod,
        config,
        &["nodeSelector", "tolerations", "priorityClassName"],
    );
}

/// Has `pod` meet the Pod Security Standard `restricted`.
pub fn restrict(pod: &mut Value) {
    let defaults = [
        ("runAsNonRoot", json!(true)),
        ("seccompProfile", json!({ "type": "RuntimeDefault" })),
    ];
    for (field, default) in defaults {
        if pod["securityContext"][field].is_null() {
            pod["securityContext"][field] = default;
        }
    }
    for container in items_at(pod, "/containers") {
        let context = &mut container["securityContext"];
        context["allowPrivilegeEscalation"] = false.into();
        context["capabilities"] = json!({ "drop": ["ALL"] });
    }
}

pub fn set_variable(container: &mut Value, name: &str, value: &str) {
    put(container, "env", json!({ "name": name, "value": value }));
}

/// One flag with its value, as it is written: `-a=1`, `-a 1` or `-a`. Any other argument stands alone.
struct Flag(Vec<String>);

impl Flag {
    fn all_in(args: &Value) -> Vec<Self> {
        // A negative number or duration is a value.
        let is_flag = |arg: &str| {
            arg.starts_with('-') && arg.trim_start_matches('-').starts_with(char::is_alphabetic)
        };
        let mut args = items(args).filter_map(Value::as_str).peekable();
        let mut flags = Vec::new();
        while let Some(first) = args.next() {
            let value =
                args.next_if(|next| is_flag(first) && !first.contains('=') && !is_flag(next));
            flags.push(Self(
                [first].into_iter().chain(value).map(Into::into).collect(),
            ));
        }
        flags
    }

    fn name(&self) -> &str {
        self.0[0].split('=').next().unwrap_or_default()
    }

    fn value(&self) -> Option<&str> {
        let joined = self.0[0].split_once('=').map(|(_, value)| value);
        self.0.get(1).map(String::as_str).or(joined)
    }

    /// In the form that it has.
    fn set(&mut self, value: &str) {
        match self.0.get_mut(1) {
            Some(apart) => *apart = value.into(),
            None => self.0[0] = format!("{}={value}", self.name()),
        }
    }

    fn store(flags: Vec<Self>, container: &mut Value) {
        if !flags.is_empty() {
            container["args"] = flags.into_iter().flat_map(|it| it.0).collect();
        }
    }
}

/// Adds `args` to those of `container`. A flag that it has already gets the new value.
pub fn add_args(container: &mut Value, args: &Value) {
    let mut flags = Flag::all_in(&container["args"]);
    for added in Flag::all_in(args) {
        match (
            flags.iter_mut().find(|it| it.name() == added.name()),
            added.value(),
        ) {
            (Some(earlier), Some(value)) => earlier.set(value),
            (Some(earlier), None) => *earlier = added,
            (None, _) => flags.push(added),
        }
    }
    Flag::store(flags, container);
}

/// As [`add_args`], for flags by their names.
pub fn set_flags(container: &mut Value, flags: impl IntoIterator<Item = (String, String)>) {
    let args = flags
        .into_iter()
        .map(|(name, value)| format!("-{name}={value}"));
    add_args(container, &args.collect());
}

/// Gives each flag of `container` the value that `change` makes of its name and its value, if any.
pub fn change_flags(container: &mut Value, change: impl Fn(&str, &str) -> Option<String>) {
    let mut flags = Flag::all_in(&container["args"]);
    for flag in &mut flags {
        if let Some(value) = flag.value().and_then(|value| change(flag.name(), value)) {
            flag.set(&value);
        }
    }
    Flag::store(flags, container);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_is_replaced_in_the_form_that_it_has() {
        let mut container =
            json!({ "args": ["serve", "-a", "1", "-b=2", "-c", "-grace", "-1s", "-ab=0"] });
        let added = json!(["serve", "-a=3", "-b", "4", "-c", "-grace=2h", "--d", "5"]);
        add_args(&mut container, &added);
        assert_eq!(
            container["args"],
            json!([
                "serve", "-a", "3", "-b=4", "-c", "-grace", "2h", "-ab=0", "--d", "5"
            ])
        );
    }
}
