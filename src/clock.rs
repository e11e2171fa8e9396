//! Time, and the ids that sort by it.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::error::Error;

/// Milliseconds since 1970, the form in which times are stored.
pub type Millis = i64;

/// The time at which the clock stands while a hub's own tests run.
static STOPPED_AT: AtomicI64 = AtomicI64::new(RUNNING);
const RUNNING: Millis = Millis::MIN;

pub fn now() -> Millis {
    match STOPPED_AT.load(Ordering::Relaxed) {
        RUNNING => Timestamp::now().as_millisecond(),
        stopped => stopped,
    }
}

/// Stops the whole process's clock at a time, or lets it run again.
pub fn freeze_at(time: Option<Millis>) {
    STOPPED_AT.store(time.unwrap_or(RUNNING), Ordering::Relaxed);
}

pub fn is_frozen() -> bool {
    STOPPED_AT.load(Ordering::Relaxed) != RUNNING
}

/// A wait that a script asked for. A stopped clock is moved on instead.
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

/// RFC 3339 in UTC, the form in which times are shown.
pub fn format(time: Millis) -> String {
    Timestamp::from_millisecond(time).map_or_else(|_| time.to_string(), |time| format!("{time:.3}"))
}

pub fn serialize<S: serde::Serializer>(time: &Millis, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&format(*time))
}

pub fn serialize_optional<S: serde::Serializer>(time: &Option<Millis>, serializer: S) -> Result<S::Ok, S::Error> {
    serde::Serialize::serialize(&time.map(format), serializer)
}

/// `bytes` bytes from the system's secure source, in hex.
pub fn random_hex(bytes: usize) -> String {
    let mut random = vec![0; bytes];
    getrandom::fill(&mut random).expect("the system has a source of randomness");
    hex::encode(random)
}

/// An id that sorts by time and is unique across processes, made without asking the database.
pub fn ordered_id() -> String {
    static LAST: AtomicI64 = AtomicI64::new(0);
    static PROCESS: LazyLock<String> = LazyLock::new(|| random_hex(3));
    let now = Timestamp::now().as_microsecond();
    let next = |last: i64| now.max(last + 1);
    let last = LAST.update(Ordering::Relaxed, Ordering::Relaxed, next);
    format!("{:014x}{}", next(last), *PROCESS)
}

/// What every `ordered_id` made from `time` on sorts after.
pub fn first_id_at(time: Millis) -> String {
    format!("{:014x}", time.saturating_mul(1000).clamp(0, (1 << 56) - 1))
}

/// An ISO 8601 date or time. One with no offset is in `zone`.
pub fn parse(text: &str, zone: TimeZone) -> Option<Millis> {
    let local = || Some(text.parse::<jiff::civil::DateTime>().ok()?.to_zoned_datetime(zone).ok()?.timestamp());
    text.parse::<Timestamp>().ok().or_else(local).map(Timestamp::as_millisecond)
}

pub fn zone(name: &str) -> Result<TimeZone, Error> {
    TimeZone::get(name.trim()).map_err(|_| {
        let known = jiff::tz::db().available().map(|zone| zone.to_string());
        Error::invalid(format!("`{name}` is not a time zone such as \"Europe/Berlin\" or \"UTC\"")).suggest(name, known)
    })
}
