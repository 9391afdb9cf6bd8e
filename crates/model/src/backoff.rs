//! Exponential backoff with jitter.

use std::time::Duration;

/// How long to wait before trying again.
#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
}

impl Backoff {
    /// Delays that double from `first` up to `longest`.
    pub const fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest }
    }

    /// The delay after `failures` failures in a row, counting from one.
    ///
    /// `jitter`, from 0 to 1, takes off up to half, so that what failed together does not retry
    /// together.
    pub fn delay(&self, failures: u32, jitter: f64) -> Duration {
        let factor = 2u32.saturating_pow(failures.saturating_sub(1));
        self.first
            .saturating_mul(factor)
            .min(self.longest)
            .mul_f64(1.0 - jitter / 2.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn delays_double_up_to_the_limit_and_jitter_takes_off_half() {
        let backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(6));
        let seconds = [1, 2, 3, 4, u32::MAX].map(|failures| backoff.delay(failures, 0.0).as_secs());
        assert_eq!(seconds, [1, 2, 4, 6, 6]);
        assert_eq!(backoff.delay(3, 1.0), Duration::from_secs(2));
    }
}
