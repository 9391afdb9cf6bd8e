//! What the templates of all the steps that run together may spend. Each also has its own limits.

use std::cell::Cell;

use fleetward_driver::Reason;

use super::TaskError;

const MIB: usize = 1 << 20;

#[derive(Clone, Copy)]
pub enum Measure {
    Templates,
    Source,
    Steps,
    Work,
    Output,
    Data,
    Objects,
}

/// For each [`Measure`] in turn: its limit, the size of that limit's unit, and the unit.
const LIMITS: [(usize, usize, &str); 7] = [
    (500, 1, "templates"),
    (16, MIB, "MiB of template text"),
    (2_000_000, 1, "steps of templates"),
    (256, MIB, "MiB in the functions of templates"),
    (16, MIB, "MiB of output"),
    (64, MIB, "MiB of YAML values"),
    (500, 1, "objects"),
];

#[derive(Default)]
pub struct SharedBudget([Cell<usize>; LIMITS.len()]);

impl SharedBudget {
    /// Fails once any limit has been passed, so that going on after an error costs nothing.
    pub fn spend(&self, measure: Measure, amount: usize) -> Result<(), TaskError> {
        self.0[measure as usize].update(|spent| spent + amount);
        for (spent, (limit, size, unit)) in self.0.iter().zip(LIMITS) {
            if spent.get() > limit * size {
                let problem = format!("the steps that run together take more than {limit} {unit}");
                return Err(TaskError::Fatal(Reason::TaskRenderingError, problem));
            }
        }
        Ok(())
    }
}
