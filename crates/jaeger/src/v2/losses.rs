//! The options that Jaeger 2 has no equivalent of, and that cannot just be left out, since spans or
//! their protection would go with them.

use fleetward_driver::Invalid;

use super::{Jaeger1, mapping, options::Options};
use crate::spec::{Role, StorageType};

struct Loss {
    option: &'static str,
    /// Whether Jaeger 1 acts on the option in this container.
    applies: fn(&Jaeger1<'_>) -> bool,
    /// Whether this value asks for nothing.
    is_idle: fn(&str) -> bool,
    consequence: &'static str,
}

const LOSSES: &[Loss] = &[
    Loss {
        option: "multi-tenancy.enabled",
        applies: |old| old.role.receives_spans(),
        is_idle: is_off,
        consequence: "spans would be taken from anyone, and stored without their tenant",
    },
    Loss {
        option: "downsampling.ratio",
        applies: |old| old.role != Role::Query,
        is_idle: |ratio| ratio.parse().is_ok_and(|ratio: f64| ratio >= 1.0),
        consequence: "every span would be stored",
    },
    Loss {
        option: "collector.tags",
        applies: |old| old.role.receives_spans(),
        is_idle: str::is_empty,
        consequence: "spans would be stored without these tags",
    },
    Loss {
        option: "admin.http.tls.enabled",
        applies: |_| true,
        is_idle: is_off,
        consequence: "health and metrics would be served in plain text",
    },
    Loss {
        option: "es.sniffer-tls-enabled",
        applies: |old| old.storage.kind == StorageType::Elasticsearch && !old.writes_to_kafka,
        is_idle: is_off,
        consequence: "the nodes that it finds would be reached in plain text",
    },
    Loss {
        option: "es-archive.sniffer-tls-enabled",
        applies: |old| old.storage.kind == StorageType::Elasticsearch && old.role.serves_queries(),
        is_idle: is_off,
        consequence: "the nodes that it finds would be reached in plain text",
    },
    Loss {
        option: "span-storage.type",
        // The container's own variable of this name hid a Secret's.
        applies: |old| (old.flags.iter()).any(|flag| flag.starts_with("--span-storage.type=")),
        is_idle: str::is_empty,
        consequence: "spec.storage.type alone would choose the store",
    },
    Loss {
        option: "config-file",
        applies: |_| true,
        is_idle: str::is_empty,
        consequence: "every setting in that file would be lost",
    },
];

/// Refuses a container that depends on one of these options.
pub fn check(options: &mut Options<'_>) -> Result<(), Invalid> {
    let old = options.container;
    for loss in LOSSES.iter().filter(|loss| (loss.applies)(old)) {
        if let Some(text) = options.text(loss.option)
            && !text.known().is_some_and(loss.is_idle)
        {
            let from = text.known().map_or(" from the Secret", |_| "");
            let problem = format!(
                "has no equivalent in Jaeger 2, where {}: remove it{from}, or stay on Jaeger 1",
                loss.consequence
            );
            return Err(options.invalid(loss.option, problem));
        }
    }
    Ok(())
}

fn is_off(switch: &str) -> bool {
    mapping::switch(switch) == Ok(false)
}
