//! Counts of this process's calls. They name no tool and no caller, so they give away nothing hidden.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;

#[derive(Default)]
pub struct Metrics(Mutex<Counts>);

#[derive(Clone, Default)]
pub struct Counts {
    pub outcomes: BTreeMap<&'static str, u64>,
    /// How many calls took at most each of `Metrics::BOUNDS`.
    pub within: [u64; Metrics::BOUNDS.len()],
    pub seconds: f64,
}

impl Metrics {
    /// In seconds.
    pub const BOUNDS: [f64; 8] = [0.0005, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0];

    pub(super) fn count(&self, outcome: &'static str, took: Duration) {
        let (mut counts, seconds) = (self.0.lock(), took.as_secs_f64());
        *counts.outcomes.entry(outcome).or_default() += 1;
        counts.seconds += seconds;
        for (count, bound) in counts.within.iter_mut().zip(Self::BOUNDS) {
            *count += u64::from(seconds <= bound);
        }
    }

    pub fn counts(&self) -> Counts {
        self.0.lock().clone()
    }
}
