//! A rollout's spec, in its two parts: what clusters get, and how it reaches them.

use std::{collections::BTreeSet, time::Duration};

use fleetward_driver::Invalid;
use fleetward_manifests::spec::{HealthRule, IgnoreRule, MAX_SOURCES, Rules, Source, check_depth};
use fleetward_model::{
    check_name, decode,
    labels::{LabelSelector, Labels},
};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// How many clusters one rollout may select. Its state must fit in a Secret.
pub const MAX_CLUSTERS: usize = 5000;
const MAX_WAVES: usize = 20;
const MAX_OVERRIDES: usize = 1000;
const LONGEST: Duration = Duration::from_hours(30 * 24);
/// The wave of the clusters that no other takes.
const REST: &str = "rest";

/// A valid spec.
pub struct Spec {
    pub policy: Policy,
    pub declared: Declared,
}

/// Which clusters get a revision, and how fast. Changing it makes no new revision.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Policy {
    pub clusters: Selector,
    /// The last takes every cluster that is left.
    pub waves: Vec<Wave>,
    pub max_concurrent: Amount,
    pub max_failures: Amount,
    pub max_unreachable: Amount,
    pub timeout: Period,
    pub on_failure: OnFailure,
    pub on_removal: OnRemoval,
}

/// What clusters get, as it is written.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Declared {
    pub values: Map<String, Value>,
    pub overrides: Vec<Override>,
    pub resources: Vec<Value>,
    pub sources: Vec<Source>,
    pub rules: Rules,
    pub secrets: Vec<String>,
    /// Where they are made. None is the rollout's own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub secret_namespaces: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Override {
    pub clusters: Selector,
    pub values: Map<String, Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wave {
    pub name: String,
    pub clusters: Option<Selector>,
    pub limit: Option<Amount>,
    #[serde(default)]
    pub soak: Period,
    #[serde(default)]
    pub approval: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnFailure {
    #[default]
    Rollback,
    Halt,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum OnRemoval {
    #[default]
    Keep,
    Delete,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Written {
    clusters: Selector,
    values: Option<Map<String, Value>>,
    #[serde(default)]
    overrides: Vec<Override>,
    #[serde(default)]
    resources: Vec<Value>,
    #[serde(default)]
    sources: Vec<Source>,
    #[serde(default)]
    health: Vec<HealthRule>,
    #[serde(default)]
    ignore: Vec<IgnoreRule>,
    #[serde(default)]
    adopt: bool,
    #[serde(default)]
    secrets: Vec<String>,
    #[serde(default)]
    secret_namespaces: Vec<String>,
    #[serde(default)]
    waves: Vec<Wave>,
    max_concurrent: Option<Amount>,
    max_failures: Option<Amount>,
    max_unreachable: Option<Amount>,
    timeout: Option<Period>,
    #[serde(default)]
    on_failure: OnFailure,
    #[serde(default)]
    on_removal: OnRemoval,
}

impl Spec {
    /// Reads the spec of the rollout `json`, and fills in the defaults.
    pub fn parse(json: &str) -> Result<Self, Invalid> {
        #[derive(Deserialize)]
        struct Rollout {
            spec: Written,
        }
        let Rollout { spec } = decode(json).map_err(|it| Invalid::new(it.field, it.problem))?;
        let policy = Policy {
            clusters: spec.clusters,
            waves: complete(spec.waves)?,
            max_concurrent: spec.max_concurrent.unwrap_or(Amount::Percent(25)),
            max_failures: spec.max_failures.unwrap_or(Amount::Count(0)),
            max_unreachable: spec.max_unreachable.unwrap_or(Amount::Percent(10)),
            timeout: spec.timeout.unwrap_or(Period(Duration::from_mins(10))),
            on_failure: spec.on_failure,
            on_removal: spec.on_removal,
        };
        ensure(
            policy.max_concurrent.of(1) > 0,
            "spec.maxConcurrent",
            "must be more than 0",
        )?;
        ensure(
            !policy.timeout.0.is_zero(),
            "spec.timeout",
            "must be more than 0",
        )?;
        ensure(
            spec.overrides.len() <= MAX_OVERRIDES,
            "spec.overrides",
            format!("there are more than {MAX_OVERRIDES}"),
        )?;
        let problem = format!("there are more than {MAX_SOURCES}, with spec.secrets");
        ensure(
            spec.sources.len() + spec.secrets.len() <= MAX_SOURCES,
            "spec.sources",
            problem,
        )?;
        let declared = Declared {
            values: spec.values.unwrap_or_default(),
            overrides: spec.overrides,
            resources: spec.resources,
            sources: spec.sources,
            rules: Rules {
                health: spec.health,
                ignore: spec.ignore,
                adopt: spec.adopt,
            },
            secrets: spec.secrets,
            secret_namespaces: spec.secret_namespaces,
        };
        check_depth("spec", &serde_json::json!(declared))?;
        Ok(Self { policy, declared })
    }
}

fn ensure(
    holds: bool,
    field: impl Into<String>,
    problem: impl Into<String>,
) -> Result<(), Invalid> {
    holds
        .then_some(())
        .ok_or_else(|| Invalid::new(field, problem))
}

/// `waves`, with those that they imply.
fn complete(mut waves: Vec<Wave>) -> Result<Vec<Wave>, Invalid> {
    ensure(
        waves.len() <= MAX_WAVES,
        "spec.waves",
        format!("there are more than {MAX_WAVES}"),
    )?;
    let takes_all = |wave: &Wave| {
        wave.limit.is_none()
            && wave
                .clusters
                .as_ref()
                .is_none_or(|it| it.parsed.is_everything())
    };
    let (has_last, mut names) = (waves.last().is_some_and(takes_all), BTreeSet::new());
    for (index, wave) in waves.iter().enumerate() {
        let field = |name| format!("spec.waves[{index}]{name}");
        check_name(&wave.name).map_err(|it| Invalid::new(field(".name"), it.to_string()))?;
        ensure(
            names.insert(&wave.name),
            field(".name"),
            "an earlier wave has this name",
        )?;
        ensure(
            has_last || wave.name != REST,
            field(".name"),
            "rest is the name of the last wave, which takes every cluster that is left",
        )?;
        ensure(
            wave.limit.is_none_or(|it| it.of(1) > 0),
            field(".limit"),
            "must be more than 0",
        )?;
        let problem = "it takes every cluster, so the later waves would be empty; give it clusters or a limit";
        ensure(
            index + 1 == waves.len() || !takes_all(wave),
            field(""),
            problem,
        )?;
    }
    let named = |name: &str, limit| Wave {
        name: name.into(),
        limit,
        ..Wave::default()
    };
    waves.extend(
        waves
            .is_empty()
            .then(|| named("first", Some(Amount::Count(1)))),
    );
    waves.extend((!has_last).then(|| named(REST, None)));
    Ok(waves)
}

/// A label selector, with its text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Selector {
    text: String,
    pub parsed: LabelSelector,
}

impl Selector {
    pub fn matches(&self, labels: &Labels) -> bool {
        self.parsed.matches(labels)
    }
}

impl TryFrom<String> for Selector {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // A template that leaves it blank must not select the whole fleet.
        if text.trim().is_empty() {
            return Err(r#"it is empty; "*" is every cluster"#.into());
        }
        let parsed = text
            .parse()
            .map_err(|error| format!("it is no label selector: {error}"))?;
        Ok(Self { text, parsed })
    }
}

impl From<Selector> for String {
    fn from(selector: Selector) -> Self {
        selector.text
    }
}

/// A number of clusters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Value", try_from = "Value")]
pub enum Amount {
    Count(usize),
    Percent(u8),
}

impl Amount {
    /// How many that is of `total`. A percentage rounds up.
    pub fn of(self, total: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => (total * usize::from(percent)).div_ceil(100),
        }
    }
}

impl TryFrom<Value> for Amount {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        let percent = value
            .as_str()
            .and_then(|it| it.strip_suffix('%')?.parse().ok());
        let count = value.as_u64().and_then(|it| it.try_into().ok());
        let amount = percent
            .filter(|it| *it <= 100)
            .map(Self::Percent)
            .or(count.map(Self::Count));
        amount.ok_or("must be a whole number, or a percentage from 0% to 100%")
    }
}

impl From<Amount> for Value {
    fn from(amount: Amount) -> Self {
        match amount {
            Amount::Count(count) => count.into(),
            Amount::Percent(percent) => format!("{percent}%").into(),
        }
    }
}

/// A length of time, such as `1h30m`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Period(pub Duration);

impl TryFrom<String> for Period {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let duration = humantime::parse_duration(&text)
            .ok()
            .filter(|it| *it <= LONGEST);
        duration
            .map(Self)
            .ok_or("must be a time such as 90s or 2h, of at most 30d")
    }
}

impl From<Period> for String {
    fn from(period: Period) -> Self {
        humantime::format_duration(period.0).to_string()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(mut spec: Value) -> Result<Spec, Invalid> {
        spec.as_object_mut()
            .unwrap()
            .entry("clusters")
            .or_insert("*".into());
        Spec::parse(&json!({ "spec": spec }).to_string())
    }

    #[test]
    fn the_waves_always_end_with_one_that_takes_the_rest() {
        let names = |waves: Value| {
            let waves = parse(json!({ "waves": waves })).unwrap().policy.waves;
            waves.into_iter().map(|it| it.name).collect::<Vec<_>>()
        };
        assert_eq!(names(json!([])), ["first", "rest"]);
        assert_eq!(
            names(json!([{ "name": "a", "limit": "5%" }])),
            ["a", "rest"]
        );
        assert_eq!(
            names(json!([{ "name": "a", "clusters": "a" }, { "name": "b" }])),
            ["a", "b"]
        );
    }

    #[test]
    fn a_mistake_names_its_field() {
        for (spec, field) in [
            (json!({ "clusters": " " }), "spec.clusters"),
            (json!({ "clusters": "env in prod" }), "spec.clusters"),
            (json!({ "maxConcurrent": "0%" }), "spec.maxConcurrent"),
            (json!({ "maxFailures": -1 }), "spec.maxFailures"),
            (json!({ "maxUnreachable": "101%" }), "spec.maxUnreachable"),
            (json!({ "timeout": "10" }), "spec.timeout"),
            (json!({ "wave": [] }), "spec.wave"),
            (
                json!({ "waves": [{ "name": "a", "soak": "40d" }] }),
                "spec.waves[0].soak",
            ),
            (
                json!({ "waves": [{ "name": "a", "limit": 0 }] }),
                "spec.waves[0].limit",
            ),
            (
                json!({ "waves": [{ "name": "rest", "limit": 1 }] }),
                "spec.waves[0].name",
            ),
            (
                json!({ "waves": [{ "name": "a" }, { "name": "b" }] }),
                "spec.waves[0]",
            ),
            (
                json!({ "overrides": [{ "clusters": "a=(", "values": {} }] }),
                "spec.overrides[0].clusters",
            ),
        ] {
            assert_eq!(parse(spec).err().map(|it| it.field).as_deref(), Some(field));
        }
    }

    #[test]
    fn a_percentage_rounds_up() {
        assert_eq!(
            [0, 1, 20, 21].map(|total| Amount::Percent(5).of(total)),
            [0, 1, 1, 2]
        );
    }
}
