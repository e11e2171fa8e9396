//! `time`. It cannot read the clock: `ctx.now()` is the only way, so that a flow's replay cannot see the time.

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::Table;
use crate::budget::Budget;
use crate::clock;
use crate::error::{Context, Error, Result};
use crate::value::{self, HumanDuration, Value};

pub fn register(table: &mut Table) {
    table.budgeted(
        "time.format(seconds: number, format?: string, zone?: string): string",
        "Shows seconds since 1970 as RFC 3339, or in a strftime format. The zone is UTC unless one is named.",
        format,
    );
    table.pure(
        "time.parse(text: string, zone?: string): number",
        "Seconds since 1970 for an ISO 8601 date or time. One with no offset is in `zone`, or else UTC.",
        parse,
    );
    table.pure(
        "time.seconds(duration: Duration): number",
        "A duration such as `\"2d\"` in seconds.",
        |(duration,): (HumanDuration,)| Ok(value::number(duration.0.as_secs_f64())),
    );
}

fn zone_or_utc(name: Option<String>) -> Result<TimeZone> {
    name.map_or(Ok(TimeZone::UTC), |name| clock::zone(&name))
}

fn format(budget: &mut Budget, (seconds, format, zone): (f64, Option<String>, Option<String>)) -> Result<String> {
    // A field may be padded to 255 characters.
    budget.ensure_tree_fits(format.as_deref().unwrap_or_default(), "%", 256)?;
    let timestamp =
        Timestamp::from_millisecond((seconds * 1000.0).round() as i64).context(|| "the time is out of range")?;
    let default_format = if zone.is_some() { "%Y-%m-%dT%H:%M:%S%:z" } else { "%Y-%m-%dT%H:%M:%SZ" };
    let format = format.as_deref().unwrap_or(default_format);
    let time = timestamp.to_zoned_datetime(zone_or_utc(zone)?);
    jiff::fmt::strtime::format(format, &time).context(|| "the format is not valid")
}

fn parse((text, zone): (String, Option<String>)) -> Result<Option<Value>> {
    let Some(millis) = clock::parse(text.trim(), zone_or_utc(zone)?) else {
        let message = format!("{text:?} is not a time such as \"2027-01-31\" or \"2027-01-31T09:30:00Z\"");
        return Err(Error::failed(message));
    };
    Ok(value::number(millis as f64 / 1000.0))
}
