//! The parts that a Jaeger 2 container can play.

/// What the container does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    AllInOne,
    Collector,
    /// A collector that writes to Kafka, whatever the storage is.
    StreamingCollector,
    Ingester,
    Query,
}

impl Role {
    pub(super) fn receives_spans(self) -> bool {
        matches!(
            self,
            Self::AllInOne | Self::Collector | Self::StreamingCollector
        )
    }

    pub(super) fn serves_queries(self) -> bool {
        matches!(self, Self::AllInOne | Self::Query)
    }

    /// The path of the block that configures the role.
    pub(super) fn field(self) -> &'static str {
        match self {
            Self::AllInOne => "spec.allInOne",
            Self::Collector | Self::StreamingCollector => "spec.collector",
            Self::Ingester => "spec.ingester",
            Self::Query => "spec.query",
        }
    }
}
