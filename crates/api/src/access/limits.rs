//! How much one caller, and all together, may ask of a process.

use std::{collections::HashMap, num::NonZeroU32, sync::Arc};

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter, clock::Clock};
use parking_lot::Mutex;
use tonic::Status;

/// The largest request message.
pub const MAX_REQUEST_BYTES: usize = 64 << 10;
/// The longest filter or name in a request.
pub const MAX_FILTER_BYTES: usize = 1024;
/// How many streams one caller may have open.
pub const MAX_STREAMS_PER_CALLER: usize = 64;
const MAX_STREAMS: usize = 1024;
const MAX_CALLS_PER_CALLER: usize = 256;
const MAX_CALLS: usize = 4096;
const RESYNCS_PER_SECOND: NonZeroU32 = NonZeroU32::new(20).unwrap();
const RESYNC_BURST: NonZeroU32 = NonZeroU32::new(200).unwrap();

pub(super) struct Limits {
    /// Apart from other calls, so that watchers can never keep an admin from draining.
    pub streams: Arc<Limiter>,
    pub calls: Arc<Limiter>,
    resyncs: DefaultKeyedRateLimiter<String>,
}

impl Default for Limits {
    fn default() -> Self {
        let quota = Quota::per_second(RESYNCS_PER_SECOND).allow_burst(RESYNC_BURST);
        Self {
            streams: Limiter::new("open streams", MAX_STREAMS_PER_CALLER, MAX_STREAMS),
            calls: Limiter::new("calls under way", MAX_CALLS_PER_CALLER, MAX_CALLS),
            resyncs: RateLimiter::keyed(quota),
        }
    }
}

impl Limits {
    pub fn count_resync(&self, caller: &str) -> Result<(), Status> {
        self.resyncs.check_key(&caller.into()).map_err(|refused| {
            let wait = refused.wait_time_from(self.resyncs.clock().now());
            let millis = wait.as_millis() + 1;
            let mut status = Status::resource_exhausted(format!(
                "{caller} is past {RESYNCS_PER_SECOND} resyncs a second; retry in {millis}ms"
            ));
            // gRPC clients with a retry policy obey this.
            let pushback = u64::try_from(millis).unwrap_or(u64::MAX);
            status
                .metadata_mut()
                .insert("grpc-retry-pushback-ms", pushback.into());
            status
        })
    }
}

/// Counts what each caller has open.
pub(super) struct Limiter {
    what: &'static str,
    each: usize,
    in_all: usize,
    taken: Mutex<HashMap<String, usize>>,
}

impl Limiter {
    fn new(what: &'static str, each: usize, in_all: usize) -> Arc<Self> {
        Arc::new(Self {
            what,
            each,
            in_all,
            taken: Mutex::default(),
        })
    }

    pub fn take(self: &Arc<Self>, caller: &str) -> Result<Permit, Status> {
        let (what, each, in_all) = (self.what, self.each, self.in_all);
        let mut taken = self.taken.lock();
        if taken.get(caller).is_some_and(|own| *own >= each) {
            return Err(Status::resource_exhausted(format!(
                "{caller} has {each} {what}, which is the limit; retry once one has ended"
            )));
        }
        if taken.values().sum::<usize>() >= in_all {
            return Err(Status::resource_exhausted(format!(
                "there are {in_all} {what}, which is the limit; retry later"
            )));
        }
        *taken.entry(caller.into()).or_default() += 1;
        Ok(Permit {
            limiter: self.clone(),
            caller: caller.into(),
        })
    }
}

/// Dropping it frees the permit.
pub(super) struct Permit {
    limiter: Arc<Limiter>,
    caller: String,
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut taken = self.limiter.taken.lock();
        match taken.get_mut(&self.caller) {
            Some(own) if *own > 1 => *own -= 1,
            _ => drop(taken.remove(&self.caller)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn permits_are_limited_for_each_caller_and_in_all_until_they_are_freed() {
        let limiter = Limiter::new("streams", 2, 3);
        let refusal = |caller| limiter.take(caller).err().unwrap().message().to_owned();
        let held = ["a", "a", "b"].map(|caller| limiter.take(caller).unwrap());
        assert!(refusal("a").starts_with("a has 2 streams"));
        assert!(refusal("b").starts_with("there are 3 streams"));
        drop(held);
        assert!(limiter.taken.lock().is_empty());
    }
}
