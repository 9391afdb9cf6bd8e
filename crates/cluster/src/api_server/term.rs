//! For how long the server is asked to keep a watch open.

use std::time::Duration;

#[derive(Clone, Copy)]
pub(super) enum Term {
    Short,
    Long,
}

impl Term {
    /// For one request. Long ones vary, or the watches that began together would end together.
    pub fn pick(self) -> Duration {
        Duration::from_secs(match self {
            Self::Short => 30,
            Self::Long => rand::random_range(40 * 60..55 * 60),
        })
    }
}
