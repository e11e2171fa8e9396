//! Counts each token's requests in fixed windows of one second.

use std::collections::HashMap;

use parking_lot::Mutex;

#[derive(Default)]
pub struct RateLimiter(Mutex<RateWindow>);

#[derive(Default)]
struct RateWindow {
    second: i64,
    requests_by_token: HashMap<String, u32>,
}

impl RateLimiter {
    /// Counts a request, and returns how many the token has made in `second`, this one included.
    pub fn count_request(&self, token_id: &str, second: i64) -> u32 {
        let mut window = self.0.lock();
        if window.second != second {
            window.second = second;
            window.requests_by_token.clear();
        }
        let count = window.requests_by_token.entry(token_id.to_owned()).or_default();
        *count = count.saturating_add(1);
        *count
    }
}
