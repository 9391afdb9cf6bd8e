//! Makes the next revision: from an earlier render of the same, from what another tool has installed,
//! or by a new render.

use std::time::Duration;

use fleetward_driver::{
    Context, Halt, Invalid, ObjectRef, Readiness, Reason, State, chart::Render,
};
use fleetward_manifests::inputs::Obstacle;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    adoption,
    history::{self, Foreign},
    memory::{Memory, Operation, Revision},
    release::{self, DEPLOYED, Release},
    spec::Target,
    wanted::Wanted,
};

/// A revision that has been pending for longer was left so by a Helm that is gone.
const LONGEST_OPERATION: Duration = Duration::from_mins(15);

/// A revision that has yet to be stored.
pub struct Draft {
    pub release: Release,
    pub operation: Operation,
    /// `None` keeps those of the current revision. Going back must not take a version from a CRD.
    pub crds: Option<Vec<(String, Value)>>,
    pub rendered_as: u32,
    pub leftovers: Vec<ObjectRef>,
    /// Whether a revision that no record tells of has applied the same objects.
    pub is_under_way: bool,
}

pub struct Reviser<'a> {
    pub context: &'a Context<'a>,
    pub target: &'a Target,
    pub memory: &'a Memory,
    pub wanted: &'a Wanted,
    pub foreign: Option<&'a Foreign>,
}

impl Reviser<'_> {
    /// The number of the next revision.
    pub fn number(&self) -> u32 {
        let ours = self.memory.current.as_ref().map(|it| it.revision.number);
        self.foreign
            .map(|it| it.number)
            .or(ours)
            .unwrap_or(0)
            .saturating_add(1)
    }

    /// The release of another tool that is there now.
    fn installed(&self) -> Option<&Foreign> {
        self.foreign.filter(|it| !it.is_uninstalled())
    }

    pub fn draft(&self) -> Result<Draft, Obstacle> {
        self.check_foreign()?;
        let mut draft = match self.reuse()? {
            Some(draft) => draft,
            None if self.memory.current.is_none() => self.first()?,
            None => self.render_next()?,
        };
        if let Some(stored) = self
            .installed()
            .and_then(|it| it.release.as_ref())
            .filter(|_| draft.operation != Operation::Adoption)
        {
            let kept = adoption::named(self.context, self.target, &draft.release)?;
            let earlier = match adoption::named(self.context, self.target, stored) {
                Err(Halt::Invalid(_)) => Vec::new(),
                earlier => earlier?,
            };
            draft.leftovers = earlier
                .into_iter()
                .map(|it| it.0)
                .filter(|it| kept.iter().all(|kept| kept.0 != *it))
                .collect();
        }
        Ok(draft)
    }

    fn check_foreign(&self) -> Result<(), Obstacle> {
        let (context, Some(foreign)) = (self.context, self.installed()) else {
            return Ok(());
        };
        let (
            secret,
            Target {
                name, namespace, ..
            },
        ) = (self.target.secret(foreign.number), self.target);
        let held = |state, reason, why: String| {
            Err(Obstacle::Held(Readiness::new(
                state,
                reason,
                format!("the release {namespace}/{name} {why}"),
            )))
        };
        let live = context.existing(&secret)?;
        // It is this instance's own if only the record has been lost.
        let is_own =
            self.memory.current.is_some() || live.is_some_and(|it| it.is_held_by(context.instance));
        if live.is_some_and(|it| !it.is_held_by_nobody() && !it.is_held_by(context.instance))
            && self.has_peer(live.and_then(|it| it.owner_uid()))?
        {
            return held(
                State::Failed,
                Reason::Conflict,
                "is another ChartRelease's".into(),
            );
        }
        if !is_own && !self.wanted.spec.rules.adopt {
            return held(
                State::Failed,
                Reason::Conflict,
                "exists already; set spec.adopt to take it over".into(),
            );
        }
        let info = foreign
            .release
            .as_ref()
            .filter(|it| it.status().starts_with("pending"))
            .map(|it| &it.0["info"]);
        let began = info.and_then(|it| it["last_deployed"].as_str()?.parse::<Timestamp>().ok());
        match began
            .and_then(|it| it.checked_add(LONGEST_OPERATION).ok())
            .filter(|it| context.now < *it)
        {
            Some(end) => held(
                State::Progressing,
                Reason::ChangedByHand,
                format!("is being changed with Helm, which has until {end:.0}"),
            ),
            None => Ok(()),
        }
    }

    fn has_peer(&self, uid: Option<&str>) -> Result<bool, Halt> {
        let peers = self
            .context
            .metadata_query(fleetward_driver::MetadataQuery::of_peers(
                self.context.instance,
            ))?;
        Ok(peers.values().any(|it| Some(&*it.uid) == uid))
    }

    /// Until a revision has been deployed, each is an install, so that its hooks get to run.
    fn has_deployed(&self) -> bool {
        match self.foreign {
            Some(foreign) if foreign.is_uninstalled() => false,
            foreign => self
                .memory
                .deployed
                .or(foreign.and_then(|it| it.deployed))
                .is_some(),
        }
    }

    /// The stored render of the same chart and values. One that was never deployed does not count,
    /// since what it has looked up, or found missing, may have changed.
    fn reuse(&self) -> Result<Option<Draft>, Halt> {
        let current = self
            .memory
            .current
            .as_ref()
            .map_or(0, |it| it.revision.rendered_as);
        let is_reusable =
            |it: &&Revision| self.has_deployed() && it.was_deployed && self.wanted.is(it);
        for earlier in self.memory.history.iter().rev().filter(is_reusable) {
            if let Ok(release) = history::read(self.context, self.target, earlier)? {
                return Ok(Some(Draft {
                    release,
                    operation: if earlier.rendered_as < current {
                        Operation::Rollback
                    } else {
                        Operation::Upgrade
                    },
                    crds: None,
                    rendered_as: earlier.rendered_as,
                    leftovers: Vec::new(),
                    is_under_way: false,
                }));
            }
        }
        Ok(None)
    }

    fn first(&self) -> Result<Draft, Obstacle> {
        let (context, target) = (self.context, self.target);
        if let Some(foreign) = self.installed() {
            let Some(stored) = foreign.release.as_ref().filter(|it| self.is_same(it)) else {
                return self.render_next();
            };
            let is_deployed = stored.status() == DEPLOYED;
            let mut draft = if is_deployed {
                self.render(Some(foreign.number).filter(|it| *it > 1), 0)?
            } else {
                self.render_next()?
            };
            let live = adoption::live(context, target, &draft.release)?;
            adoption::keep_live_values(context, target, &mut draft.release, stored, &live)?;
            if is_deployed {
                draft.operation = Operation::Adoption;
            }
            draft.is_under_way = !live.is_empty() && live.iter().all(Option::is_some);
            return Ok(draft);
        }
        let mut draft = self.render_next()?;
        // Argo CD stores no release. What differs between two renders is random.
        let live = if self.wanted.spec.rules.adopt {
            adoption::live(context, target, &draft.release)?
        } else {
            Vec::new()
        };
        let is_running =
            |it: &Value| it["metadata"]["annotations"][crate::objects::RELEASE_NAME].is_null();
        if live.iter().flatten().any(is_running) {
            let second = self.render(None, 1)?.release;
            draft.operation = if adoption::has_same_chart(context, &draft.release, &live) {
                Operation::Adoption
            } else {
                Operation::Upgrade
            };
            adoption::keep_live_values(context, target, &mut draft.release, &second, &live)?;
        }
        Ok(draft)
    }

    /// Whether `stored` has the chart and the values that are wanted.
    fn is_same(&self, stored: &Release) -> bool {
        let (chart, metadata) = (&self.wanted.chart, &stored.0["chart"]["metadata"]);
        // Flux adds a digest there.
        let without_build = |version: &str| version.split('+').next().map(String::from);
        let values = Some(&stored.0["config"]).filter(|it| !it.is_null());
        metadata["name"] == chart.name
            && metadata["version"].as_str().and_then(without_build) == without_build(&chart.version)
            && *values.unwrap_or(&json!({})) == self.wanted.values
    }

    fn render_next(&self) -> Result<Draft, Obstacle> {
        self.render(self.has_deployed().then(|| self.number()), 0)
    }

    fn render(&self, upgrade_to: Option<u32>, serial: u32) -> Result<Draft, Obstacle> {
        let (context, Wanted { chart, values, .. }) = (self.context, self.wanted);
        let title = format!("{} {}", chart.name, chart.version);
        let held = |state, reason, why| Obstacle::Held(Readiness::new(state, reason, why));
        let rendered = context.render(Render {
            chart: self.wanted.files(context)?.clone(),
            title: title.clone(),
            values: values.to_string(),
            name: self.target.name.clone(),
            namespace: self.target.namespace.clone(),
            upgrade_to,
            serial,
        })?;
        let rendered = rendered.ok_or_else(|| {
            held(
                State::Progressing,
                Reason::Rendering,
                format!("rendering {title}"),
            )
        })?;
        let looked_up = rendered
            .secrets
            .iter()
            .filter_map(|it| serde_json::from_str::<Value>(it).ok());
        let looked_up: Vec<_> = looked_up
            .map(|it| json!({ "kind": "Secret", "metadata": {}, "data": it["data"] }))
            .collect();
        let rendering = rendered.outcome.as_ref().map_err(|(reason, why)| {
            context.conceal(|secrets| secrets.find_in(&json!(looked_up)));
            let state = if *reason == Reason::Retrying {
                State::Progressing
            } else {
                State::Failed
            };
            held(state, *reason, format!("{title}: {why}"))
        })?;
        release::conceal(context, looked_up.iter());
        let release = serde_json::from_str(&rendering.release)
            .ok()
            .filter(|it: &Value| it["info"].is_object());
        Ok(Draft {
            release: Release(
                release.ok_or_else(|| Invalid::new("spec.chart", "helm has printed no release"))?,
            ),
            operation: upgrade_to.map_or(Operation::Install, |_| Operation::Upgrade),
            crds: Some(release::parse(&rendering.crds, "")?),
            rendered_as: self.number(),
            leftovers: Vec::new(),
            is_under_way: false,
        })
    }
}
