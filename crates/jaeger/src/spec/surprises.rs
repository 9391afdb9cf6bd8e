//! What a valid spec says to no effect, though its author probably meant something by it.

use fleetward_driver::{Reason, Warning};

use super::{GoDuration, Spec, Strategy};

impl Spec {
    /// A warning for each kind of thing that is written and not done.
    pub fn surprises(&self) -> impl Iterator<Item = Warning> {
        let strategy = self
            .why_strategy_is_ignored()
            .map(|cause| format!("spec.strategy: {cause}, so the instance runs as allInOne"));
        let schema = &self.storage.cassandra_create_schema;
        let found = [
            (Reason::UnknownField, self.ignored_fields()),
            (Reason::StrategyIgnored, strategy),
            (Reason::FieldIgnored, self.ignored_storage_options()),
            (Reason::FieldIgnored, self.ignored_agent_strategy()),
            (
                Reason::FieldIgnored,
                ignored_duration("traceTTL", schema.trace_ttl.get()),
            ),
            (
                Reason::FieldIgnored,
                ignored_duration("timeout", schema.timeout.get()),
            ),
        ];
        found
            .into_iter()
            .filter_map(|(reason, message)| message.map(|message| Warning { reason, message }))
    }

    /// Why the instance runs as all-in-one, if `strategy` says something else.
    pub fn why_strategy_is_ignored(&self) -> Option<String> {
        let given = self.strategy.get()?;
        match given.to_ascii_lowercase().as_str() {
            _ if self.strategy() != Strategy::AllInOne => None,
            "allinone" => None,
            "production" | "streaming" => Some(format!(
                "{given} needs storage that pods can share, which {} is not",
                self.storage.kind.name()
            )),
            _ => Some(format!(
                "{given:?} is not one of allInOne, production, streaming"
            )),
        }
    }

    fn ignored_fields(&self) -> Option<String> {
        let fields = self.unknown_fields.join(", ");
        (!fields.is_empty()).then(|| format!("unknown fields are ignored: {fields}"))
    }

    /// Typically those of a backend whose `type` was forgotten, so that spans stay in memory.
    fn ignored_storage_options(&self) -> Option<String> {
        let (storage, roles) = (&self.storage, self.strategy().roles().iter());
        let prefixes = roles.flat_map(|role| self.backend(*role).option_prefixes());
        let used = storage.options.of_backend(&prefixes.collect::<Vec<_>>());
        let names = storage.options.names();
        let unused = names.filter(|name| !used.has(name) && *name != "skip-dependencies");
        let unused = unused.collect::<Vec<_>>().join(", ");
        (!unused.is_empty()).then(|| {
            let kind = storage.kind.name();
            format!("spec.storage.options: {kind} storage ignores {unused}")
        })
    }

    fn ignored_agent_strategy(&self) -> Option<String> {
        let given = self.agent.strategy.get()?;
        (!self.agent.runs_on_every_node() && !given.eq_ignore_ascii_case("sidecar")).then(|| {
            format!(
                "spec.agent.strategy: {given:?} is not one of sidecar, DaemonSet, so there is no \
                 DaemonSet"
            )
        })
    }
}

fn ignored_duration(field: &str, given: Option<&str>) -> Option<String> {
    let problem = GoDuration::try_from(given?.to_owned()).err()?;
    Some(format!(
        "spec.storage.cassandraCreateSchema.{field}: {problem}, so the default is used"
    ))
}
