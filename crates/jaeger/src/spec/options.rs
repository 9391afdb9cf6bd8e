//! `options` blocks, which become command-line flags.
//!
//! Their values can be passwords, so no message quotes one and the type has no `Debug`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{MAX_EXPANDED_BYTES, per_key};

/// Options by their dotted names.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(try_from = "Value")]
pub struct Options(BTreeMap<String, Setting>);

#[derive(Clone, Serialize)]
enum Setting {
    One(String),
    Many(Vec<String>),
}

impl Setting {
    fn values(&self) -> &[String] {
        match self {
            Self::One(value) => std::slice::from_ref(value),
            Self::Many(values) => values,
        }
    }
}

impl Options {
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The option's value, unless it is empty or a list.
    pub fn get(&self, name: &str) -> Option<&str> {
        match self.0.get(name)? {
            Setting::One(value) if !value.is_empty() => Some(value),
            _ => None,
        }
    }

    /// The value of each of the option's flags.
    pub fn values(&self, name: &str) -> &[String] {
        self.0.get(name).map_or(&[], Setting::values)
    }

    pub fn is_true(&self, name: &str) -> bool {
        self.get(name)
            .is_some_and(|value| value.eq_ignore_ascii_case("true"))
    }

    /// The first item of a list, or of a comma-separated value.
    pub fn first(&self, name: &str) -> Option<&str> {
        let first = self.values(name).first()?.split(',').next();
        first.filter(|first| !first.is_empty())
    }

    /// Sets an option, whatever the user has set it to.
    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.0.insert(name.into(), Setting::One(value.into()));
    }

    /// These options, completed from `fallback`.
    pub fn over(&self, fallback: &Self) -> Self {
        Self(per_key(&self.0, &fallback.0))
    }

    /// Sets an option that the user has not set.
    pub fn set_default(&mut self, name: &str, value: impl Into<String>) {
        self.0
            .entry(name.into())
            .or_insert_with(|| Setting::One(value.into()));
    }

    /// One `--name=value` for each value.
    pub fn flags(&self) -> impl Iterator<Item = String> {
        self.0.iter().flat_map(|(name, setting)| {
            let values = setting.values().iter();
            values.map(move |value| format!("--{name}={value}"))
        })
    }

    /// The options of the backends named `prefixes`, and of their archives.
    pub fn of_backend(&self, prefixes: &[&str]) -> Self {
        let mut options = self.clone();
        options.0.retain(|name, _| {
            name.split_once('.').is_some_and(|(backend, _)| {
                prefixes.contains(&backend.strip_suffix("-archive").unwrap_or(backend))
            })
        });
        options
    }

    /// Jaeger refuses TLS settings while TLS is off. The operator's webhook turned it on in any
    /// block that has such settings and no `tls.enabled` at all.
    fn imply_tls(&mut self) {
        if self.0.keys().any(|name| name.ends_with(".tls.enabled")) {
            return;
        }
        for name in self.names().map(String::from).collect::<Vec<_>>() {
            let prefix = match name.split_once(".tls.") {
                Some((prefix, _)) => Some(prefix),
                None => name.strip_suffix(".tls").filter(|_| self.is_true(&name)),
            };
            if let Some(prefix) = prefix {
                self.set_default(&format!("{prefix}.tls.enabled"), "true");
            }
        }
    }
}

impl TryFrom<Value> for Options {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let Value::Object(members) = value else {
            return Err("must be a map".into());
        };
        let mut flattener = Flattener::default();
        for (name, value) in members {
            flattener.name = name;
            flattener.add(value)?;
        }
        flattener.options.imply_tls();
        Ok(flattener.options)
    }
}

/// Joins nested keys into dotted names.
#[derive(Default)]
struct Flattener {
    options: Options,
    /// The name of the current value. It is only copied for a flag, which pays for it.
    name: String,
    flag_bytes: usize,
}

impl Flattener {
    fn add(&mut self, value: Value) -> Result<(), String> {
        let setting = match value {
            Value::Null => return Ok(()),
            Value::Array(items) if items.is_empty() => return Ok(()),
            Value::Object(members) => {
                let parent = self.name.len();
                for (key, value) in members {
                    self.name.extend([".", &key]);
                    self.add(value)?;
                    self.name.truncate(parent);
                }
                return Ok(());
            }
            Value::Array(_) => Setting::Many(
                Vec::deserialize(value)
                    .map_err(|_| format!("{} must list only strings", self.name))?,
            ),
            Value::String(text) => Setting::One(text),
            Value::Bool(switch) => Setting::One(switch.to_string()),
            // Unlike its JSON form, a float's `Display` never has an exponent.
            Value::Number(number) => Setting::One(match number.as_f64() {
                Some(float) if number.is_f64() => float.to_string(),
                _ => number.to_string(),
            }),
        };
        for value in setting.values() {
            self.flag_bytes += "--=".len() + self.name.len() + value.len();
            if self.flag_bytes > MAX_EXPANDED_BYTES {
                return Err(format!(
                    "its flags pass the limit of {} MiB: use fewer options, or shorter names",
                    MAX_EXPANDED_BYTES >> 20
                ));
            }
        }
        self.options.0.insert(self.name.clone(), setting);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn options(value: Value) -> Options {
        value.try_into().unwrap()
    }

    fn flags(options: &Options) -> Vec<String> {
        options.flags().collect()
    }

    #[test]
    fn leaves_become_flags() {
        let options = options(json!({
            "a": { "b": { "c": true }, "d.e": "" },
            "blank": { "list": [], "map": {}, "null": null },
            "count": 5_000_000,
            "float": 5e6,
            "list": ["y", "x"],
            "rate": 0.000_001,
        }));
        let expected = [
            "--a.b.c=true",
            "--a.d.e=",
            "--count=5000000",
            "--float=5000000",
            "--list=y",
            "--list=x",
            "--rate=0.000001",
        ];
        assert_eq!(flags(&options), expected);
    }

    #[test]
    fn lookups_ignore_lists_unless_they_want_the_first_item() {
        let options = options(json!({ "list": ["a", "b"], "joined": "c,d" }));
        assert_eq!(
            (options.get("list"), options.get("joined")),
            (None, Some("c,d"))
        );
        assert_eq!(
            (options.first("list"), options.first("joined")),
            (Some("a"), Some("c"))
        );
    }

    #[test]
    fn a_backend_gets_its_own_options_and_its_archives() {
        let all =
            options(json!({ "es.a": 1, "es-archive.b": 2, "esx.c": 3, "es": 4, "cassandra.d": 5 }));
        assert_eq!(
            flags(&all.of_backend(&["es"])),
            ["--es-archive.b=2", "--es.a=1"]
        );
    }

    #[test]
    fn tls_settings_turn_tls_on_unless_the_block_has_a_switch() {
        assert!(options(json!({ "es.tls.ca": "/ca" })).is_true("es.tls.enabled"));
        assert!(options(json!({ "es.tls": true })).is_true("es.tls.enabled"));
        assert!(!options(json!({ "es.tls": false })).has("es.tls.enabled"));
        assert!(
            !options(json!({ "es.tls.ca": "/ca", "es-archive.tls.enabled": false }))
                .has("es.tls.enabled")
        );
    }
}
