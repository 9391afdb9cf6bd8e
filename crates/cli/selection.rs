//! The flags and arguments that choose instances.

use anyhow::{Result, ensure};
use clap::{
    ArgMatches, Args, Command, FromArgMatches, builder::NonEmptyStringValueParser, error::ErrorKind,
};
use fleetward_api::v1::{
    AdoptRequest, DiffRequest, Instance, ListInstancesRequest, PauseRequest, ReleaseRequest,
    ResumeRequest, ResyncRequest, UpgradeRequest, WatchInstancesRequest,
};
use fleetward_model::Selector;

use crate::{drivers, values};

/// An instance must match every filter that is given.
#[derive(Clone)]
pub struct Selection {
    pub filters: Selector,
    all: bool,
}

impl Selection {
    /// Fails unless it has a filter, or asks for every instance in so many words.
    pub fn ensure_deliberate(&self) -> Result<()> {
        ensure!(
            self.all || self.filters != Selector::default(),
            "select instances with KIND/NAME, --cluster, -l, --kind, --namespace, --name or \
             --tenant, or pass --all"
        );
        Ok(())
    }

    /// The request of a command that never takes every instance by accident.
    pub fn request<Request: From<Self>>(&self) -> Result<Request> {
        self.ensure_deliberate().map(|()| self.clone().into())
    }
}

impl From<&Instance> for Selection {
    fn from(instance: &Instance) -> Self {
        Self {
            filters: (&instance.key()).into(),
            all: false,
        }
    }
}

// The API takes an empty filter for none. An empty value is refused here, or `--name "$UNSET"`
// would widen a selection.
#[derive(Args)]
#[command(next_help_heading = "Selection")]
struct Words {
    /// A kind, and perhaps a name, as for kubectl: jaegers, or jaeger/traces
    #[arg(value_name = "KIND[/NAME]", value_parser = NonEmptyStringValueParser::new())]
    target: Option<String>,

    /// The name, after a kind
    #[arg(value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    target_name: Option<String>,

    #[command(flatten)]
    clusters: ClusterSelection,

    /// Only instances of this kind, in any letter case
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    kind: Option<String>,

    /// Only instances in this namespace
    #[arg(short, long, value_parser = NonEmptyStringValueParser::new())]
    namespace: Option<String>,

    /// Only instances of this name
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    name: Option<String>,

    /// Only instances of this tenant
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    tenant: Option<String>,

    /// Every instance, unless a filter is given too
    #[arg(short = 'A', long)]
    all: bool,
}

/// The flags that choose clusters.
#[derive(Args, Clone, Default)]
pub struct ClusterSelection {
    /// Only this cluster, or those that match a glob such as 'prod-*'
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    cluster: Option<String>,

    /// Only the clusters with these labels, as for kubectl: 'env=prod,region in (eu,us)'
    #[arg(short = 'l', long, value_parser = values::label_selector)]
    selector: Option<String>,
}

impl From<ClusterSelection> for Selector {
    fn from(ClusterSelection { cluster, selector }: ClusterSelection) -> Self {
        // A hub that knows no labels would ignore them and take every cluster. It finds none named `*`.
        let cluster = cluster.or(selector.as_ref().map(|_| "*".into()));
        Self::of_clusters(&cluster.unwrap_or_default(), &selector.unwrap_or_default())
    }
}

impl TryFrom<Words> for Selection {
    type Error = String;

    fn try_from(words: Words) -> Result<Self, String> {
        let (kind, name) = match words.target.as_deref().and_then(|it| it.split_once('/')) {
            Some((kind, name)) if kind.is_empty() || name.is_empty() || name.contains('/') => {
                return Err("expected KIND/NAME, such as jaeger/traces".into());
            }
            Some((kind, name)) => (Some(kind.into()), Some(name.into())),
            None => (words.target, None),
        };
        let filters = Selector {
            kind: only("kind", [kind, words.kind].map(|it| it.map(singular)))?,
            namespace: words.namespace.unwrap_or_default(),
            name: only("name", [name, words.target_name, words.name])?,
            tenant: words.tenant.unwrap_or_default(),
            ..words.clusters.into()
        };
        let all = words.all;
        Ok(Self { filters, all })
    }
}

/// The value of a filter that can be given in several ways, which must agree.
fn only<const N: usize>(filter: &str, values: [Option<String>; N]) -> Result<String, String> {
    let mut values = values.into_iter().flatten();
    let first = values.next().unwrap_or_default();
    match values.find(|other| *other != first) {
        None => Ok(first),
        Some(other) => Err(format!(
            "the {filter} is given as both {first:?} and {other:?}; a command takes one"
        )),
    }
}

/// The kind that kubectl would take `word` for. One that this program lacks is left to the hub.
fn singular(word: String) -> String {
    let lower = word.to_lowercase();
    let (name, group) = lower.split_once('.').unwrap_or((&lower, ""));
    let drivers = drivers::all();
    let found = drivers.iter().map(|it| it.resource()).find(|it| {
        (it.kind.kind.eq_ignore_ascii_case(name) || it.plural == name)
            && (group.is_empty() || it.kind.group == group)
    });
    found.map_or(word, |it| it.kind.kind.into())
}

impl Args for Selection {
    fn augment_args(command: Command) -> Command {
        Words::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Words::augment_args_for_update(command)
    }
}

impl FromArgMatches for Selection {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let selection = Self::try_from(Words::from_arg_matches(matches)?);
        selection.map_err(|why| clap::Error::raw(ErrorKind::ValueValidation, why + "\n"))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

macro_rules! into_request {
    ($request:ident $(, $also:ident)?) => {
        impl From<Selection> for $request {
            #[allow(clippy::needless_update, reason = "only some requests have other fields")]
            fn from(selection: Selection) -> Self {
                Self {
                    cluster: selection.filters.cluster,
                    cluster_selector: selection.filters.cluster_selector,
                    kind: selection.filters.kind,
                    namespace: selection.filters.namespace,
                    name: selection.filters.name,
                    tenant: selection.filters.tenant,
                    $($also: selection.$also,)?
                    ..Self::default()
                }
            }
        }
    };
}

into_request!(ListInstancesRequest);
into_request!(WatchInstancesRequest);
into_request!(AdoptRequest, all);
into_request!(DiffRequest, all);
into_request!(PauseRequest, all);
into_request!(ReleaseRequest, all);
into_request!(ResumeRequest, all);
into_request!(ResyncRequest, all);
into_request!(UpgradeRequest, all);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::environment::parse_words;

    #[test]
    fn an_instance_is_named_in_any_of_kubectls_ways() {
        for words in [
            "jaeger/a",
            "Jaegers a",
            "jaegers.jaegertracing.io/a",
            "jaeger --name a",
            "--kind JAEGER --name a",
            "jaeger/a --kind jaegers",
        ] {
            let Selector { kind, name, .. } = parse_words::<Selection>(words).unwrap().filters;
            assert_eq!((&*kind, &*name), ("Jaeger", "a"), "{words}");
        }
        let foreign = parse_words::<Selection>("jaegers.example.test").unwrap();
        assert_eq!(foreign.filters.kind, "jaegers.example.test");
    }

    #[test]
    fn a_slip_never_widens_or_shifts_a_selection() {
        for words in [
            "jaeger/",
            "/a",
            "jaeger/a/b",
            "jaeger/a b",
            "jaeger/a jaeger/b",
            "jaeger a --name b",
            "jaeger --kind instance",
            "--name=",
        ] {
            assert!(parse_words::<Selection>(words).is_err(), "{words}");
        }
    }
}
