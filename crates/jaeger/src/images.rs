//! Default images, which are pinned per instance, and what an image's name says of its version.

use std::collections::BTreeSet;

use fleetward_driver::Record;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::StringMap;

const FORMAT: u64 = 1;
const JAEGER_2: &str = "2.20.0";

const PUBLISHER: &str = "jaegertracing/";
const AGENT: &str = "jaeger-agent";

pub const OAUTH_PROXY: &str = "oauth-proxy";
pub const SPARK_DEPENDENCIES: &str = "spark-dependencies";

/// The programs that are not released with Jaeger, and their images. Pins that name no image for
/// one stand for this one, so a newer default needs a pin of its own.
const OTHERS: [(&str, &str); 2] = [
    (OAUTH_PROXY, "quay.io/openshift/origin-oauth-proxy:4.14"),
    (
        SPARK_DEPENDENCIES,
        "ghcr.io/jaegertracing/spark-dependencies/spark-dependencies",
    ),
];

/// The tags of the default images that an instance started with. They are the driver's state in
/// the record, so that a release with newer defaults restarts no pod.
#[derive(Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Pins {
    format: u64,
    jaeger: String,
    agent: String,
    /// Set while the instance runs Jaeger 2.
    #[serde(default, rename = "jaeger2", skip_serializing_if = "Option::is_none")]
    jaeger_2: Option<String>,
    /// The images, by program, that an instance which was taken over runs in place of those.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    images: StringMap,
}

impl Default for Pins {
    fn default() -> Self {
        // The agent was last released with 1.62.
        Self {
            format: FORMAT,
            jaeger: "1.65.0".into(),
            agent: "1.62.0".into(),
            jaeger_2: None,
            images: StringMap::new(),
        }
    }
}

impl Pins {
    pub fn are_in(record: &Record) -> bool {
        Self::deserialize(&record.state).is_ok()
    }

    /// Stores the pins, and leaves the rest of the driver's state as it is.
    pub fn store(&self, record: &mut Record) {
        let mut state = record.state.as_object().cloned().unwrap_or_default();
        state.remove("images");
        state.remove("jaeger2");
        state.extend(json!(self).as_object().cloned().unwrap_or_default());
        record.state = state.into();
    }

    /// Pins what runs where a default image is rendered. `images` pairs the rendered and the live.
    pub fn keep(&mut self, images: &[(String, String)]) {
        let by_program = |(rendered, live): &(String, String)| {
            Some((self.program_of(rendered)?.to_owned(), live.clone()))
        };
        let mut live: StringMap = images.iter().filter_map(by_program).collect();
        // Programs that do not run yet should get the release of those that do.
        for (program, image) in &live {
            let tag = image.strip_prefix(&format!("{PUBLISHER}{program}:"));
            match (program.as_str(), tag.filter(|tag| !tag.contains('@'))) {
                (AGENT, Some(tag)) => self.agent = tag.into(),
                ("all-in-one" | "jaeger-collector", Some(tag)) => self.jaeger = tag.into(),
                _ => {}
            }
        }
        live.retain(|program, image| *image != self.image(program));
        self.images.extend(live);
    }

    /// This release's defaults, for the same major version and from the same repositories. What is
    /// ahead of them stays.
    pub fn latest(&self) -> Self {
        let mut latest = Self::default();
        latest.pin_jaeger_2(self.jaeger_2.is_some());
        let tags = [
            (&mut latest.jaeger, &self.jaeger),
            (&mut latest.agent, &self.agent),
        ];
        let tag_2 = latest.jaeger_2.as_mut().zip(self.jaeger_2.as_ref());
        for (default, pinned) in tags.into_iter().chain(tag_2) {
            if release(pinned).gt(release(default)) {
                default.clone_from(pinned);
            }
        }
        let moved = self.images.iter().filter_map(|(program, pinned)| {
            let default = latest.image(program);
            let (repository, version) = split(pinned);
            let (default_repository, default_version) = split(&default);
            // A default with no tag cannot say which of a mirror's tags is due.
            let lacks_tag = default == default_repository && repository != default_repository;
            let is_ahead = default != default_repository && version.gt(default_version);
            let image = if lacks_tag || is_ahead {
                pinned.clone()
            } else {
                default.replacen(default_repository, repository, 1)
            };
            (image != default).then(|| (program.clone(), image))
        });
        let images = moved.collect();
        Self { images, ..latest }
    }

    /// What moving to the pins `next` changes, for people.
    pub fn changes_to(&self, next: &Self) -> Option<String> {
        let mut changes = Vec::new();
        let mut compare = |what: &str, from: &str, to: &str| {
            changes.extend((from != to).then(|| format!("{what}{from} to {to}")));
        };
        compare("Jaeger ", &self.jaeger, &next.jaeger);
        compare("agent ", &self.agent, &next.agent);
        if let Some(jaeger_2) = &self.jaeger_2 {
            compare("Jaeger ", jaeger_2, next.version());
        }
        let programs: BTreeSet<_> = self.images.keys().chain(next.images.keys()).collect();
        for program in programs {
            compare("", &self.image(program), &next.image(program));
        }
        (!changes.is_empty()).then(|| changes.join(", "))
    }

    /// The program that `image` is the default for.
    fn program_of<'a>(&self, image: &'a str) -> Option<&'a str> {
        let jaegers = split(image).0.strip_prefix(PUBLISHER);
        let others = OTHERS.map(|(program, _)| program);
        let mut programs = jaegers.into_iter().chain(others);
        programs.find(|program| image == self.image(program))
    }

    /// Pins Jaeger 2 when the instance moves to it, and unpins it when the instance moves back.
    pub fn pin_jaeger_2(&mut self, is_used: bool) {
        self.jaeger_2 = is_used.then(|| self.jaeger_2.take().unwrap_or_else(|| JAEGER_2.into()));
    }

    /// The Jaeger version of the Deployments' default images.
    pub fn version(&self) -> &str {
        self.jaeger_2.as_ref().unwrap_or(&self.jaeger)
    }

    /// The default image of a program, such as `jaeger-query`. Jaeger 2 is `jaeger`.
    pub fn image(&self, program: &str) -> String {
        if let Some(image) = self.images.get(program) {
            return image.clone();
        }
        if let Some((_, image)) = OTHERS.iter().find(|(other, _)| *other == program) {
            return (*image).into();
        }
        let tag = match program {
            "jaeger" => self.version(),
            AGENT => &self.agent,
            _ => &self.jaeger,
        };
        format!("{PUBLISHER}{program}:{tag}")
    }
}

/// Whether `image` has a 1.x tag.
pub fn is_jaeger_1(image: &str) -> bool {
    split(image).1.next() == Some(1)
}

/// Whether `image` has a 2.x tag, or is the one image that Jaeger 2 is published as.
pub fn is_jaeger_2(image: &str) -> bool {
    let (repository, mut version) = split(image);
    let last_parts = repository.rsplit('/').take(2);
    version.next() == Some(2) || last_parts.eq(["jaeger", "jaegertracing"])
}

/// Whether the tag of `image` names a release before Jaeger 1.`minor`. One that names no release,
/// like `latest`, counts as recent.
pub fn predates(image: &str, minor: u32) -> bool {
    let (_, mut version) = split(image);
    version.next() == Some(1) && version.next().is_some_and(|found| found < minor)
}

/// The repository, and the numbers that the tag starts with.
fn split(image: &str) -> (&str, impl Iterator<Item = u32>) {
    let name = image.split_once('@').map_or(image, |(name, _digest)| name);
    // A colon before a slash is a registry's port.
    let (repository, tag) = name
        .rsplit_once(':')
        .filter(|(_, tag)| !tag.contains('/'))
        .unwrap_or((name, ""));
    (repository, release(tag))
}

/// The numbers that `tag` starts with.
fn release(tag: &str) -> impl Iterator<Item = u32> {
    let parts = tag.trim_start_matches('v').split(['.', '-']);
    parts.map_while(|part| part.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(state: &str) -> Record {
        Record {
            state: serde_json::from_str(state).unwrap(),
            ..Record::default()
        }
    }

    #[test]
    fn format_1_opens_whole() {
        let stored = record(r#"{"format":1,"jaeger":"1.50.0","agent":"1.49.0"}"#);
        let pins = stored.state::<Pins>();
        assert_eq!(pins.image("all-in-one"), "jaegertracing/all-in-one:1.50.0");
        assert_eq!(
            pins.image("jaeger-agent"),
            "jaegertracing/jaeger-agent:1.49.0"
        );
        let mut again = Record::default();
        pins.store(&mut again);
        assert_eq!(again, stored);
    }

    #[test]
    fn live_images_are_kept_where_the_spec_names_none() {
        let mut pins = Pins::default();
        let images = [
            (
                pins.image("jaeger-collector"),
                "jaegertracing/jaeger-collector:1.57.0",
            ),
            (pins.image("jaeger-query"), "mirror.test/query:1.57.0"),
            ("mirror.test/agent:new".into(), "mirror.test/agent:old"),
        ];
        pins.keep(&images.map(|(rendered, live)| (rendered, live.into())));
        assert_eq!(
            ["jaeger-query", "all-in-one", AGENT].map(|program| pins.image(program)),
            [
                "mirror.test/query:1.57.0",
                "jaegertracing/all-in-one:1.57.0",
                "jaegertracing/jaeger-agent:1.62.0"
            ]
        );
        assert_eq!(
            pins.changes_to(&Pins::default()).unwrap(),
            "Jaeger 1.57.0 to 1.65.0, mirror.test/query:1.57.0 to jaegertracing/jaeger-query:1.65.0"
        );
        assert_eq!(Pins::default().changes_to(&Pins::default()), None);
    }

    #[test]
    fn the_live_images_of_other_publishers_are_kept_too() {
        let mut pins = Pins::default();
        let programs = [OAUTH_PROXY, SPARK_DEPENDENCIES];
        let mirrored = |program| format!("mirror.test/{program}");
        pins.keep(&programs.map(|program| (pins.image(program), mirrored(program))));
        assert_eq!(
            programs.map(|program| pins.image(program)),
            programs.map(mirrored)
        );
    }

    #[test]
    fn damaged_pins_count_as_lost() {
        let damaged = record(r#"{"format":1,"jaeger":7}"#);
        assert_eq!(damaged.state::<Pins>(), Pins::default());
    }

    #[test]
    fn versions_are_read_from_tags() {
        for (image, jaeger_2, before_1_60) in [
            ("jaegertracing/all-in-one:1.59.1", false, true),
            ("jaegertracing/all-in-one:1.60", false, false),
            ("jaegertracing/all-in-one:1", false, false),
            ("mirror.test:2/all-in-one", false, false),
            ("mirror.test:5000/query:v1.9-patched@sha256:2", false, true),
            ("mirror.test/query:2fa9c1", false, false),
            ("mirror.test/jaeger:2.20.0", true, false),
            ("mirror.test/jaegertracing/jaeger:latest", true, false),
        ] {
            assert_eq!(
                (is_jaeger_2(image), predates(image, 60)),
                (jaeger_2, before_1_60),
                "{image}"
            );
        }
    }
}
