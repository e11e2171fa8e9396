//! Counts of this process's work.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;

/// The upper bounds of the histograms' buckets, in seconds.
const CALL_BOUNDS: &[f64] = &[0.0005, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0];
const MODEL_BOUNDS: &[f64] = &[0.25, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0];
const RUN_BOUNDS: &[f64] = &[0.1, 1.0, 10.0, 60.0, 600.0, 3600.0, 86_400.0, 604_800.0];
/// Names come from the hub's files and its connectors, and a server may keep changing its own.
const MAX_NAMES: usize = 1000;
const OTHER_NAMES: &str = "(other)";

pub struct Metrics {
    /// Every call, under one empty name. It reveals nothing that is hidden.
    pub calls: Family,
    pub tools: Family,
    pub connectors: Family,
    pub flows: Family,
    pub models: Family,
    /// By model. It counts `input` and `output`, and has no durations.
    pub tokens: Family,
}

impl Default for Metrics {
    fn default() -> Self {
        let bounds = [CALL_BOUNDS, CALL_BOUNDS, CALL_BOUNDS, RUN_BOUNDS, MODEL_BOUNDS, &[]];
        let [calls, tools, connectors, flows, models, tokens] =
            bounds.map(|bounds| Family { bounds, series: Mutex::default() });
        Self { calls, tools, connectors, flows, models, tokens }
    }
}

/// One kind of work, by the name of what did it.
pub struct Family {
    pub bounds: &'static [f64],
    series: Mutex<BTreeMap<String, Series>>,
}

#[derive(Clone, Default)]
pub struct Series {
    /// By outcome.
    pub counts: BTreeMap<&'static str, u64>,
    /// A cumulative histogram: how many took at most each of the family's bounds.
    pub buckets: [u64; CALL_BOUNDS.len()],
    pub total_seconds: f64,
}

impl Family {
    pub fn record(&self, name: &str, outcome: &'static str, duration: Duration) {
        let seconds = duration.as_secs_f64();
        self.update(name, |series| {
            *series.counts.entry(outcome).or_default() += 1;
            series.total_seconds += seconds;
            for (count, bound) in series.buckets.iter_mut().zip(self.bounds) {
                *count += u64::from(seconds <= *bound);
            }
        });
    }

    pub fn add(&self, name: &str, kind: &'static str, amount: u64) {
        self.update(name, |series| {
            let count = series.counts.entry(kind).or_default();
            *count = count.saturating_add(amount);
        });
    }

    fn update(&self, name: &str, change: impl FnOnce(&mut Series)) {
        let mut all = self.series.lock();
        if let Some(series) = all.get_mut(name) {
            return change(series);
        }
        let name = if all.len() < MAX_NAMES { name } else { OTHER_NAMES };
        change(all.entry(name.to_owned()).or_default());
    }

    pub fn series(&self) -> BTreeMap<String, Series> {
        self.series.lock().clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_past_the_limit_share_one_series() {
        let tools = Metrics::default().tools;
        for number in (0..MAX_NAMES + 5).chain([0]) {
            tools.record(&number.to_string(), "ok", Duration::ZERO);
        }
        let series = tools.series();
        assert_eq!((series.len(), series[OTHER_NAMES].counts["ok"], series["0"].counts["ok"]), (MAX_NAMES + 1, 5, 2));
    }
}
