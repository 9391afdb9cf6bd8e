//! How far an instance's plans have come, for kinds that have plans.

use fleetward_model::State;

/// A plan, or one of its phases or steps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlanProgress {
    /// Its name.
    pub name: String,
    /// How far it has come, in the driver's own word.
    pub status: String,
    /// The same for every driver, where [`State::Ready`] means that it is done.
    pub state: State,
    /// What people should know of it.
    pub message: String,
    /// What it consists of, in order.
    pub parts: Vec<Self>,
}
