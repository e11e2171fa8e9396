//! Counts of this process's calls. They name no tool and no caller, so they reveal nothing that is hidden.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;

#[derive(Default)]
pub struct Metrics(Mutex<CallCounts>);

#[derive(Clone, Default)]
pub struct CallCounts {
    /// How many calls ended with each outcome.
    pub outcomes: BTreeMap<&'static str, u64>,
    /// A cumulative histogram: how many calls took at most each of `Metrics::BUCKET_BOUNDS`.
    pub bucket_counts: [u64; Metrics::BUCKET_BOUNDS.len()],
    /// The total duration of all calls.
    pub total_seconds: f64,
}

impl Metrics {
    /// The upper bounds of the histogram's buckets, in seconds.
    pub const BUCKET_BOUNDS: [f64; 8] = [0.0005, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0];

    pub(super) fn record_call(&self, outcome: &'static str, duration: Duration) {
        let mut counts = self.0.lock();
        let seconds = duration.as_secs_f64();
        *counts.outcomes.entry(outcome).or_default() += 1;
        counts.total_seconds += seconds;
        for (count, bound) in counts.bucket_counts.iter_mut().zip(Self::BUCKET_BOUNDS) {
            *count += u64::from(seconds <= bound);
        }
    }

    pub fn counts(&self) -> CallCounts {
        self.0.lock().clone()
    }
}
