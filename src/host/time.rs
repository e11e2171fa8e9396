//! `time`. It cannot read the clock: `ctx.now()` is the only way, so that a flow's replay cannot see the time.

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use jiff::tz::TimeZone;
use serde::Deserialize;

use super::Table;
use crate::budget::Budget;
use crate::clock::{self, Millis};
use crate::error::{Context, Error, Result};
use crate::value::{self, HumanDuration, OneOrMany, Value};

pub fn register(table: &mut Table) {
    table.budgeted(
        "time.format(seconds: number, format?: string, zone?: string): string",
        "Shows seconds since 1970 as RFC 3339, or in a strftime format. The zone is UTC unless one is named.",
        format,
    );
    table.class(
        "TimeOptions",
        &[
            ("format?: string|string[]", "A strftime format such as `%d.%m.%Y`, or several. The default is ISO 8601."),
            ("zone?: string", "The zone of a time that has no offset. The default is UTC."),
        ],
    );
    table.pure(
        "time.parse(text: string, options?: TimeOptions|string): number",
        "Seconds since 1970 for a date or a time. A plain string as `options` is the `zone`.",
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

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "struct Options")]
struct TimeOptions {
    format: OneOrMany<String>,
    zone: Option<String>,
}

fn parse((text, options): (String, Value)) -> Result<Option<Value>> {
    let TimeOptions { format: OneOrMany(formats), zone } = match options {
        Value::Null => TimeOptions::default(),
        Value::String(zone) => TimeOptions { zone: Some(zone), ..TimeOptions::default() },
        table => value::decode(table)?,
    };
    let zone = zone_or_utc(zone)?;
    let millis =
        if formats.is_empty() { parse_standard(text.trim(), zone)? } else { parse_as(text.trim(), &formats, &zone)? };
    Ok(value::number(millis as f64 / 1000.0))
}

/// Reads ISO 8601, or the form of dates in mail and HTTP.
fn parse_standard(text: &str, zone: TimeZone) -> Result<Millis> {
    // The parser would take a zone that it does not know, such as CET, for UTC.
    let has_exact_zone =
        text.ends_with("GMT") || text.ends_with("UTC") || text.ends_with(|c: char| c.is_ascii_digit() || c == ')');
    let rfc_2822 =
        || DateTimeParser::new().parse_timestamp(text).ok().filter(|_| has_exact_zone).map(Timestamp::as_millisecond);
    clock::parse(text, zone).or_else(rfc_2822).ok_or_else(|| {
        Error::failed(format!("{text:?} is not a time such as \"2027-01-31\" or \"2027-01-31T09:30:00Z\""))
            .hint("for another spelling, pass its `format`, such as \"%d.%m.%Y\"")
    })
}

/// Fails if two formats give different times, as day first and month first may.
fn parse_as(text: &str, formats: &[String], zone: &TimeZone) -> Result<Millis> {
    let mut found: Option<(Millis, &str)> = None;
    let mut reasons = Vec::new();
    for format in formats {
        match (parse_with_format(text, format, zone), found) {
            (Ok(time), Some((earlier, other))) if time != earlier => {
                return Err(Error::failed(format!("{text:?} is a different time as {other:?} and as {format:?}")));
            }
            (Ok(time), _) => found = Some((time, format)),
            (Err(reason), _) => reasons.push(reason.message().to_owned()),
        }
    }
    found
        .map(|(time, _)| time)
        .ok_or_else(|| Error::failed(format!("{text:?} is not a time {}", reasons.join(", nor "))))
}

fn parse_with_format(text: &str, format: &str, zone: &TimeZone) -> Result<Millis> {
    let subject = || format!("as {format:?}");
    let parsed = jiff::fmt::strtime::parse(format, text).context(subject)?;
    // `%Y` takes `27` for the year 27.
    if parsed.year().is_some_and(|year| year < 1000) {
        return Err(Error::failed(format!("{}: the year needs four digits, or `%y`", subject())));
    }
    let has_own_zone = parsed.offset().is_some() || parsed.timestamp().is_some();
    let time = if has_own_zone {
        parsed.to_timestamp()
    } else if parsed.iana_time_zone().is_some() {
        parsed.to_zoned_datetime().map(|time| time.timestamp())
    } else {
        parsed.to_datetime().and_then(|local| zone.to_timestamp(local))
    };
    Ok(time.context(subject)?.as_millisecond())
}
