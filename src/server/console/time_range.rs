//! A filter's range of time.

use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::form::{FormError, FormFields};
use crate::clock::{self, Millis};
use crate::value::HumanDuration;

#[derive(Default)]
pub struct TimeRange {
    pub since: Option<Millis>,
    /// The first moment after it.
    pub until: Option<Millis>,
}

impl TimeRange {
    /// An end that is only a date includes that day.
    pub fn parse(query: &FormFields, zone: &TimeZone) -> Result<Self, FormError> {
        if let Some(name) = query.optional("zone") {
            clock::zone(&name).map_err(|error| FormError::of("zone", error))?;
        }
        let read = |field, text: String| {
            let message = "write it as 2027-01-31, or as 2h";
            parse_time(&text, zone).ok_or_else(|| FormError::new(field, message))
        };
        let since = query.optional("since").map(|text| read("since", text)).transpose()?;
        let until = query.optional("until").map(|text| read("until", next_day(&text).unwrap_or(text))).transpose()?;
        if since.zip(until).is_some_and(|(since, until)| since >= until) {
            return Err(FormError::new("until", "this is before the start"));
        }
        Ok(Self { since, until })
    }
}

fn next_day(text: &str) -> Option<String> {
    Some(Date::strptime("%Y-%m-%d", text).ok()?.tomorrow().ok()?.to_string())
}

/// A number alone could be a year, so it is not taken for seconds.
fn parse_time(text: &str, zone: &TimeZone) -> Option<Millis> {
    match text.parse::<HumanDuration>() {
        Ok(HumanDuration(age)) if text.ends_with(char::is_alphabetic) => Some(clock::now() - age.as_millis() as Millis),
        _ => clock::parse(text, zone.clone()),
    }
}
