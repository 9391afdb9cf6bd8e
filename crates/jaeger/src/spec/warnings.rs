//! What a valid spec says to no effect, though its author probably meant something by it.

use fleetward_driver::{Reason, Warning};

use super::{GoDuration, Spec, Strategy, Text};

impl Spec {
    /// A warning for each kind of thing that is written and not done.
    pub fn warnings(&self) -> impl Iterator<Item = Warning> {
        let cause = self.why_strategy_is_ignored();
        let strategy =
            cause.map(|it| format!("spec.strategy: {it}, so the instance runs as allInOne"));
        let schema = &self.storage.cassandra_create_schema;
        let trace_ttl = ignored_duration("traceTTL", &schema.trace_ttl);
        let timeout = ignored_duration("timeout", &schema.timeout);
        let found = [
            (Reason::UnknownField, self.ignored_fields()),
            (Reason::StrategyIgnored, strategy),
            (Reason::FieldIgnored, self.ignored_storage_options()),
            (Reason::FieldIgnored, self.ignored_agent_strategy()),
            (Reason::FieldIgnored, trace_ttl),
            (Reason::FieldIgnored, timeout),
        ];
        found
            .into_iter()
            .filter_map(|(reason, message)| message.map(|message| Warning { reason, message }))
    }

    /// Why the instance runs as all-in-one, if `strategy` says something else.
    pub fn why_strategy_is_ignored(&self) -> Option<String> {
        let (given, kind) = (self.strategy.get()?, self.storage.kind);
        let cause = match given.parse::<Strategy>() {
            Ok(strategy) if strategy == self.strategy() => return None,
            Ok(_) => format!("{given} needs storage that pods can share, which {kind} is not"),
            Err(_) => format!("{given:?} is not one of allInOne, production, streaming"),
        };
        Some(cause)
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
        let kind = storage.kind;
        (!unused.is_empty())
            .then(|| format!("spec.storage.options: {kind} storage ignores {unused}"))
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

fn ignored_duration(field: &str, given: &Text) -> Option<String> {
    let problem = GoDuration::try_from(given.cloned()?).err()?;
    Some(format!(
        "spec.storage.cassandraCreateSchema.{field}: {problem}, so the default is used"
    ))
}
