//! The wall clock, time formats and ids.
//!
//! Times are stored as [`Millis`] and displayed as RFC 3339. `hubrun test` can freeze the clock for the whole process.
//! On PostgreSQL the clock follows the database's. [`ordered_id`] makes ids that sort by time.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::error::Error;

/// Milliseconds since 1970, the form in which times are stored.
pub type Millis = i64;

/// The time at which `hubrun test` has frozen the clock, or `NOT_FROZEN`.
static FROZEN_AT: AtomicI64 = AtomicI64::new(NOT_FROZEN);
const NOT_FROZEN: Millis = Millis::MIN;
/// How far a shared database's clock is ahead of the system's.
static OFFSET: AtomicI64 = AtomicI64::new(0);

pub fn now() -> Millis {
    match FROZEN_AT.load(Ordering::Relaxed) {
        NOT_FROZEN => now_micros() / 1000,
        frozen_time => frozen_time,
    }
}

fn now_micros() -> i64 {
    Timestamp::now().as_microsecond() + OFFSET.load(Ordering::Relaxed) * 1000
}

/// Makes the clock of the whole process follow another, which showed `time` during a request that took `round_trip`.
/// A difference that the request's delay can explain changes nothing.
pub fn synchronize(time: Millis, round_trip: Duration) {
    let uncertainty = round_trip.as_millis() as Millis / 2;
    let difference = time + uncertainty - now_micros() / 1000;
    if difference.abs() > uncertainty + 2 {
        OFFSET.fetch_add(difference, Ordering::Relaxed);
    }
}

/// Freezes the clock of the whole process at `time`. `None` unfreezes it.
pub fn freeze_at(time: Option<Millis>) {
    FROZEN_AT.store(time.unwrap_or(NOT_FROZEN), Ordering::Relaxed);
}

pub fn is_frozen() -> bool {
    FROZEN_AT.load(Ordering::Relaxed) != NOT_FROZEN
}

/// Sleeps on behalf of a script. If the clock is frozen, it advances the clock instead.
pub async fn sleep(duration: Duration) {
    if is_frozen() {
        freeze_at(Some(from_now(duration)));
    } else {
        tokio::time::sleep(duration).await;
    }
}

pub fn from_now(duration: Duration) -> Millis {
    now().saturating_add(duration.as_millis().try_into().unwrap_or(Millis::MAX))
}

pub fn time_until(time: Millis) -> Duration {
    Duration::from_millis(time.saturating_sub(now()).try_into().unwrap_or(0))
}

/// Formats a time for display, as RFC 3339 in UTC.
pub fn format(time: Millis) -> String {
    match Timestamp::from_millisecond(time) {
        Ok(timestamp) => format!("{timestamp:.3}"),
        Err(_) => time.to_string(),
    }
}

pub fn serialize<S: serde::Serializer>(time: &Millis, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&format(*time))
}

pub fn serialize_optional<S: serde::Serializer>(time: &Option<Millis>, serializer: S) -> Result<S::Ok, S::Error> {
    serde::Serialize::serialize(&time.map(format), serializer)
}

/// Returns cryptographically secure random bytes, in hex.
pub fn random_hex(byte_count: usize) -> String {
    let mut random = vec![0; byte_count];
    getrandom::fill(&mut random).expect("the system has a source of randomness");
    hex::encode(random)
}

/// Returns an id that sorts by time and is unique across processes, without asking the database.
pub fn ordered_id() -> String {
    static LAST_MICROS: AtomicI64 = AtomicI64::new(0);
    static PROCESS_SUFFIX: LazyLock<String> = LazyLock::new(|| random_hex(3));
    let now_micros = now_micros();
    // Each id gets a later time than the one before, even if the system clock has not advanced.
    let next_after = |last_micros: i64| now_micros.max(last_micros + 1);
    let previous_micros = LAST_MICROS.update(Ordering::Relaxed, Ordering::Relaxed, next_after);
    format!("{:014x}{}", next_after(previous_micros), *PROCESS_SUFFIX)
}

/// Returns a lower bound for every [`ordered_id`] made at or after `time`.
pub fn first_id_at(time: Millis) -> String {
    /// The largest number that fits in 14 hex digits.
    const MAX_MICROS: i64 = (1 << 56) - 1;
    format!("{:014x}", time.saturating_mul(1000).clamp(0, MAX_MICROS))
}

/// Parses an ISO 8601 date or time. One without an offset is read in `zone`.
pub fn parse(text: &str, zone: TimeZone) -> Option<Millis> {
    if let Ok(timestamp) = text.parse::<Timestamp>() {
        return Some(timestamp.as_millisecond());
    }
    let local: jiff::civil::DateTime = text.parse().ok()?;
    let zoned = local.to_zoned_datetime(zone).ok()?;
    Some(zoned.timestamp().as_millisecond())
}

pub fn zone(name: &str) -> Result<TimeZone, Error> {
    TimeZone::get(name.trim()).map_err(|_| {
        let known = jiff::tz::db().available().map(|zone| zone.to_string());
        Error::invalid(format!("`{name}` is not a time zone such as \"Europe/Berlin\" or \"UTC\"")).suggest(name, known)
    })
}
