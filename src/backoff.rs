//! Exponential backoff with jitter, for every loop that retries.

use std::time::Duration;

use crate::clock;

/// A delay is up to this many times its base, so that callers that failed together do not retry together.
const JITTER: f64 = 1.25;

/// Delays that double from `first` up to `max`. No delay is under `first` or over `max`.
#[derive(Clone)]
pub struct Backoff {
    first: Duration,
    max: Duration,
    base: Duration,
}

impl Backoff {
    pub fn new(first: Duration, max: Duration) -> Self {
        Self { first, max: max.max(first), base: first }
    }

    pub fn next_delay(&mut self) -> Duration {
        let base = self.base;
        self.base = base.saturating_mul(2).min(self.max);
        // Under `hubrun test`, a script sees the same times in every run.
        if clock::is_frozen() {
            return base;
        }
        let longest = base.mul_f64(JITTER).min(self.max);
        let shortest = base.min(self.max.div_f64(JITTER)).max(self.first);
        shortest + longest.saturating_sub(shortest).mul_f64(fastrand::f64())
    }

    /// The delay that a server asked for with `Retry-After`, up to `max`, or else the next one.
    pub fn next_delay_or(&mut self, retry_after: Option<Duration>) -> Duration {
        let delay = self.next_delay();
        retry_after.map_or(delay, |retry_after| retry_after.min(self.max))
    }

    pub fn reset(&mut self) {
        self.base = self.first;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn backoff(first_ms: u64, max_ms: u64) -> Backoff {
        fastrand::seed(7);
        Backoff::new(Duration::from_millis(first_ms), Duration::from_millis(max_ms))
    }

    #[test]
    fn delays_double_with_up_to_a_quarter_of_jitter_until_the_maximum() {
        let mut backoff = backoff(100, 1000);
        for expected in [100..=125, 200..=250, 400..=500, 800..=1000, 800..=1000, 800..=1000] {
            let delay = backoff.next_delay().as_millis();
            assert!(expected.contains(&delay), "{delay} ms is outside {expected:?}");
        }
    }

    #[test]
    fn delays_at_the_maximum_still_differ() {
        let mut backoff = backoff(100, 200);
        let delays: HashSet<_> = (0..20).map(|_| backoff.next_delay()).collect();
        assert_eq!(delays.len(), 20);
    }

    #[test]
    fn a_first_delay_over_the_maximum_is_kept() {
        assert_eq!(backoff(500, 100).next_delay(), Duration::from_millis(500));
    }

    #[test]
    fn retry_after_replaces_the_delay_up_to_the_maximum() {
        let mut backoff = backoff(100, 1000);
        assert_eq!(backoff.next_delay_or(Some(Duration::ZERO)), Duration::ZERO);
        assert_eq!(backoff.next_delay_or(Some(Duration::from_secs(9))), Duration::from_secs(1));
    }

    #[test]
    fn reset_returns_to_the_first_delay() {
        let mut backoff = backoff(100, 1000);
        backoff.next_delay();
        backoff.reset();
        assert!(backoff.next_delay() <= Duration::from_millis(125));
    }
}
