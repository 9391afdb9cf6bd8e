//! Takes over what the Jaeger operator left, and recovers the pins of a record that was lost.
//!
//! The engine keeps the pod templates. What is left to the driver is to know the live children
//! before it renders, since they have no label that a watch would find them by, and to pin the
//! images that they run.

use fleetward_driver::{Child, Context, Halt, Link, Observed, Record, Resource, Stage};

use crate::{facts::Facts, images::Pins, json::set_or_remove, kinds, render::spark};

/// The operator skips an instance on which this label names someone else, and so do we.
pub const OPERATED_BY: &str = "jaegertracing.io/operated-by";
/// In the driver's state, from when an inherited child is found until the instance is ready.
const UNDER_WAY: &str = "takingOver";
/// What the Deployments of every strategy add to their instance's name.
const DEPLOYMENT_SUFFIXES: [&str; 4] = ["", "-collector", "-query", "-ingester"];

/// Whether an instance's children are being taken over.
#[derive(Clone, Copy)]
pub struct Takeover {
    under_way: bool,
}

impl Takeover {
    /// Looks for children from before this instance's record, if there may be any, and pins their
    /// images. `render` gives the children that the instance wants.
    pub fn begin(
        context: &Context<'_>,
        pins: &mut Pins,
        render: impl FnOnce(&Pins) -> Result<Vec<Stage>, Halt>,
    ) -> Result<Self, Halt> {
        let instance = context.instance;
        let named = |kind: Resource, suffix: &str| {
            let name = format!("{}{suffix}", instance.name());
            kind.kind.object(instance.namespace(), &name)
        };
        let was_under_way = context.record.state[UNDER_WAY] == true;
        let has_past = !Pins::are_in(context.record)
            && (instance.label(OPERATED_BY).is_some() || !instance.status().is_null());
        // Even with no such sign, the first child that cannot be created gives a past away.
        let account = context.child(&named(kinds::SERVICE_ACCOUNT, ""))?;
        if !was_under_way && !has_past && !account.is_some_and(Observed::is_inherited) {
            return Ok(Self { under_way: false });
        }

        let stages = render(pins)?;
        let wanted = || stages.iter().flat_map(|stage| &stage.children);
        // The strategy may have changed since the operator last ran.
        let others = DEPLOYMENT_SUFFIXES.map(|suffix| named(kinds::DEPLOYMENT, suffix));
        context.locate(wanted().map(Child::reference).chain(&others))?;

        let pinned = |image: &str| spark::without_default_tag(image).to_owned();
        let (mut under_way, mut images) = (was_under_way, Vec::new());
        for child in wanted() {
            let observed = context.child(child.reference())?;
            under_way |= observed.is_some_and(Observed::is_inherited);
            let live = Facts::of(context, child.reference())?.images;
            for (name, image) in Facts::images(child.manifest()) {
                images.extend(live.get(&name).map(|live| (pinned(&image), pinned(live))));
            }
        }
        // Later on, a child with another image is one that has not been updated yet.
        if !was_under_way {
            pins.keep(&images);
        }
        Ok(Self { under_way })
    }

    /// Lets `stages` have the children on which the operator put no owner reference.
    pub fn adopt_unowned(self, mut stages: Vec<Stage>) -> Vec<Stage> {
        let had_no_owner = |child: &Child| {
            let reference = child.reference();
            child.policy().link == Link::None
                || reference.namespace.is_none()
                || (reference.kind == kinds::CONFIG_MAP.kind && reference.name.ends_with("-ca"))
        };
        for child in stages.iter_mut().flat_map(|stage| &mut stage.children) {
            if self.under_way && had_no_owner(child) {
                *child = child.clone().adopting();
            }
        }
        stages
    }

    /// Notes in `record` whether there is more to take over.
    pub fn store(self, record: &mut Record, is_settled: bool) {
        let is_left = self.under_way && !is_settled;
        set_or_remove(&mut record.state, UNDER_WAY, is_left.then_some(true));
    }
}
