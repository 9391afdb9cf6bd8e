//! Reads options as Jaeger 1 did, and remembers which ones nobody asked for.
//!
//! The last flag of a name wins. Without a flag, a variable such as `ES_PASSWORD` gives the option
//! of that name, `es.password`.

use std::collections::{BTreeMap, BTreeSet};

use fleetward_driver::Invalid;
use serde_json::Value;

use super::{
    mapping::{self, Kind, Row},
    text::Text,
};
use crate::{
    names::variable_of,
    ports::Port,
    spec::{MetricsStorage, Role, Storage},
};

/// A Jaeger 1 container.
pub struct Jaeger1<'a> {
    pub role: Role,
    /// Whether it is a collector that writes to Kafka, as one that streams does with any storage.
    pub writes_to_kafka: bool,
    /// Its `--name=value` arguments, the user's and generated ones, in their final order.
    pub flags: &'a [String],
    /// The names of the variables in its `envFrom` Secrets, which the Jaeger 2 container must keep.
    pub variables: &'a BTreeSet<String>,
    /// Those of the `variables` whose values the Collector would change.
    pub needing_escape: &'a BTreeSet<String>,
    /// Gives the type, and tells errors which block an option is in. Options come from `flags`.
    pub storage: &'a Storage,
    /// The role's `metricsStorage`, if it has that field.
    pub metrics: Option<&'a MetricsStorage>,
    /// The role's `tracingEnabled`. A query Deployment has no receiver of its own, so with tracing
    /// on, the caller must point `OTEL_EXPORTER_OTLP_ENDPOINT` at the collector.
    pub tracing_enabled: Option<bool>,
}

impl Jaeger1<'_> {
    /// What the names of the container's options start with.
    fn option_families(&self) -> Vec<&'static str> {
        let mut families = if self.writes_to_kafka {
            vec!["kafka.producer"]
        } else {
            self.storage.kind.option_prefixes()
        };
        if self.role.receives_spans() {
            families.extend(["collector", "downsampling", "multi-tenancy", "sampling"]);
        }
        if self.role.serves_queries() {
            families.extend(["prometheus", "query"]);
        }
        if self.role == Role::Ingester {
            families.extend(["downsampling", "ingester", "kafka.consumer"]);
        }
        families
    }
}

pub struct Options<'a> {
    pub container: &'a Jaeger1<'a>,
    flags: BTreeMap<&'a str, Vec<&'a str>>,
    /// For an option that is not set, the one whose value it takes.
    fallbacks: BTreeMap<String, String>,
    unread_flags: BTreeSet<&'a str>,
    unread_variables: BTreeSet<&'a str>,
    /// The values that reach the file through a variable.
    pub env: BTreeMap<String, String>,
    /// The variables that the file refers to, and whose values must be escaped for it.
    pub escaped: BTreeSet<String>,
    /// The ports opened so far, each with the option that has moved it.
    pub ports: Vec<(Port, Option<String>)>,
}

impl<'a> Options<'a> {
    pub fn of(container: &'a Jaeger1<'a>) -> Self {
        let mut flags = BTreeMap::<_, Vec<_>>::new();
        for flag in container.flags {
            let flag = flag.strip_prefix("--").unwrap_or(flag);
            let (name, value) = flag.split_once('=').unwrap_or((flag, "true"));
            flags.entry(name).or_default().push(value);
        }
        // A Secret can serve other programs too.
        let families = container.option_families();
        let is_option = |variable: &&str| {
            let mut prefixes = families.iter().map(|family| variable_of(family) + "_");
            prefixes.any(|prefix| variable.starts_with(&prefix))
        };
        let variables = container.variables.iter().map(String::as_str);
        Self {
            container,
            unread_flags: flags.keys().copied().collect(),
            unread_variables: variables.filter(is_option).collect(),
            flags,
            fallbacks: BTreeMap::new(),
            env: BTreeMap::new(),
            escaped: BTreeSet::new(),
            ports: Vec::new(),
        }
    }

    /// Sets the key of each row whose option, named `prefix` and then as in the row, is set.
    pub fn apply(&mut self, prefix: &str, rows: &[Row], block: &mut Value) -> Result<(), Invalid> {
        for &(option, key, kind) in rows {
            let name = self.source_of(&format!("{prefix}{option}"));
            let Some(text) = self.text(&name) else {
                continue;
            };
            if text.known() != Some("") || matches!(kind, Kind::Text) {
                *mapping::at(block, key) = self.value(&name, &text, kind)?;
            }
        }
        Ok(())
    }

    /// Reads an option that Jaeger 2 cannot simply be handed, so that its value must be known here.
    pub fn parsed<T>(
        &mut self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, Invalid> {
        let Some(text) = self.text(name) else {
            return Ok(None);
        };
        let unknown = "must be written in the spec for Jaeger 2, not taken from a Secret";
        let parsed = text.known().map_or(Err(unknown.into()), parse);
        let parsed = parsed.map_err(|problem| self.invalid(name, problem))?;
        Ok(Some(parsed))
    }

    pub fn switch(&mut self, name: &str) -> Result<Option<bool>, Invalid> {
        self.parsed(name, mapping::switch)
    }

    pub fn is_on(&mut self, name: &str) -> Result<bool, Invalid> {
        Ok(self.switch(name)? == Some(true))
    }

    /// Reads an option that is one of some words, each with its meaning.
    pub fn choice<T: Copy>(
        &mut self,
        name: &str,
        meanings: &[(&'static str, T)],
    ) -> Result<Option<T>, Invalid> {
        self.parsed(name, |text| mapping::choice(text, meanings.iter().copied()))
    }

    pub fn text(&mut self, name: &str) -> Option<Text> {
        let name = self.source_of(name);
        if let Some(last) = self.repeated(&name).pop() {
            return Some(self.expand(last));
        }
        let variable = self.container.variables.get(&variable_of(&name))?;
        self.unread_variables.remove(variable.as_str());
        Some(Text::of_variable(variable))
    }

    /// The values of all the flags of a name, as they were written.
    pub fn repeated(&mut self, name: &str) -> Vec<&'a str> {
        let values = self.flags.get(name).cloned().unwrap_or_default();
        if !values.is_empty() {
            self.unread_flags.remove(name);
            self.unread_variables.remove(variable_of(name).as_str());
        }
        values
    }

    /// What the kubelet makes of an argument.
    pub fn expand(&mut self, argument: &str) -> Text {
        let text = Text::of_argument(argument, self.container.variables);
        for variable in text.variables() {
            self.unread_variables.remove(variable);
        }
        text
    }

    /// What to write in the file for the `text` of the option `name`.
    ///
    /// Text from a variable goes unchecked. The Collector gives it the key's type, and splits a
    /// list at its commas.
    pub fn value(&mut self, name: &str, text: &Text, kind: Kind) -> Result<Value, Invalid> {
        let needs_escape = |variable: &&str| self.container.needing_escape.contains(*variable);
        let escaped: Vec<_> = text.variables().filter(needs_escape).collect();
        // The Collector expands nothing after an escaped `${...}`, so the kubelet joins the pieces.
        let is_joined = !escaped.is_empty() && text.variables().count() > 1;
        self.escaped.extend(escaped.into_iter().map(String::from));
        let concealed = text.literals().any(|literal| kind.conceals(literal));
        if !concealed && !is_joined {
            if let Some(known) = text.known() {
                return kind
                    .parse(known)
                    .map_err(|problem| self.invalid(name, problem));
            }
            if let Some(inline) = text.for_file() {
                return Ok(inline.into());
            }
        }
        let variable = format!("JAEGER_OPTION_{}", variable_of(name));
        let reference = format!("${{env:{variable}}}");
        self.env.insert(variable, text.for_variable());
        Ok(reference.into())
    }

    /// Lets each of an archive's `options` that is not set take the value of the primary store's.
    pub fn fall_back(&mut self, archive: &str, primary: &str, options: &[&str]) {
        for option in options {
            self.fallbacks
                .insert(format!("{archive}{option}"), format!("{primary}{option}"));
        }
    }

    /// Passes over the options that start with `prefix`, which are another container's to translate.
    pub fn leave_to_others(&mut self, prefix: &str) {
        let variable = variable_of(prefix);
        self.unread_flags.retain(|name| !name.starts_with(prefix));
        self.unread_variables
            .retain(|name| !name.starts_with(&variable));
    }

    /// Reports an option as having no equivalent although it was read.
    pub fn report(&mut self, name: &str) {
        if let Some((name, _)) = self.flags.get_key_value(name) {
            self.unread_flags.insert(name);
        } else if let Some(variable) = self.container.variables.get(&variable_of(name)) {
            self.unread_variables.insert(variable);
        }
    }

    pub fn invalid(&self, name: &str, problem: impl Into<String>) -> Invalid {
        let storage = self.container.storage;
        // An option that the spec lacks belongs with the others of its family.
        let belongs_to_storage = !self.flags.contains_key(name)
            && (storage.kind.option_prefixes().iter()).any(|prefix| name.starts_with(prefix));
        let block = if storage.options.has(name) || belongs_to_storage {
            "spec.storage"
        } else {
            self.container.role.field()
        };
        Invalid::new(format!("{block}.options.{name}"), problem)
    }

    pub fn unread(&self) -> BTreeSet<String> {
        let names = self.unread_flags.union(&self.unread_variables);
        names.map(|&name| name.into()).collect()
    }

    /// The option that gives `name` its value.
    fn source_of(&self, name: &str) -> String {
        let is_set =
            self.flags.contains_key(name) || self.container.variables.contains(&variable_of(name));
        let fallback = self.fallbacks.get(name).filter(|_| !is_set);
        fallback.map_or(name, String::as_str).into()
    }
}
