//! What passes between the hub and the simulated fleet, timed at the fleet's end by one clock.

use std::{mem, sync::Mutex};

use tokio::time::Instant;

/// A request to a cluster that is not a `GET`, whatever became of it.
pub struct Write {
    pub cluster: usize,
    /// The plural name, such as `configmaps`, or a subresource, such as `token`.
    pub resource: String,
    pub arrived: Instant,
}

/// A worker's word that a set is ready.
pub struct Report {
    pub cluster: usize,
    pub set: String,
    pub generation: i64,
    pub sent: Instant,
}

#[derive(Default)]
pub struct Entries {
    /// Of any kind.
    pub requests: usize,
    pub writes: Vec<Write>,
    pub reports: Vec<Report>,
}

#[derive(Default)]
pub struct Journal(Mutex<Entries>);

impl Journal {
    pub fn note_request(&self) {
        self.0.lock().unwrap().requests += 1;
    }

    pub fn note_write(&self, write: Write) {
        self.0.lock().unwrap().writes.push(write);
    }

    pub fn note_report(&self, report: Report) {
        self.0.lock().unwrap().reports.push(report);
    }

    /// All that has been noted since the last call.
    pub fn take(&self) -> Entries {
        mem::take(&mut self.0.lock().unwrap())
    }
}
