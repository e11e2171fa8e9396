//! Durations and sizes, written with units.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::tz::TimeZone;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::Value;
use crate::clock::{self, Millis};

/// A duration as users write it: `"500ms"`, `"30s"`, `"2d"`, or a number of seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HumanDuration(pub Duration);

impl HumanDuration {
    /// Each unit with its length in seconds, longest first.
    const UNITS: [(&str, f64); 6] =
        [("w", 604_800.0), ("d", 86_400.0), ("h", 3600.0), ("m", 60.0), ("s", 1.0), ("ms", 0.001)];
    /// A century. Adding this much to a clock cannot overflow it.
    pub const MAX: Duration = Duration::from_secs(100 * 365 * 86_400);
}

impl FromStr for HumanDuration {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Some(seconds) = parse_quantity(text, &Self::UNITS)
            && let Ok(duration) = Duration::try_from_secs_f64(seconds)
            && duration <= Self::MAX
        {
            return Ok(Self(duration));
        }
        Err(format!("`{text}` is not a duration such as \"500ms\", \"30s\", \"2d\" or a number of seconds"))
    }
}

/// Uses the longest unit that divides the duration evenly, except that weeks are written as days.
impl fmt::Display for HumanDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let millis = self.0.as_millis().max(1);
        for (unit, unit_seconds) in &Self::UNITS[1..] {
            let unit_millis = (unit_seconds * 1000.0) as u128;
            if millis.is_multiple_of(unit_millis) {
                return write!(f, "{}{unit}", millis / unit_millis);
            }
        }
        write!(f, "{millis}ms")
    }
}

impl<'de> Deserialize<'de> for HumanDuration {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        super::text(&value).parse().map_err(D::Error::custom)
    }
}

/// Parses the start of a time range: a duration before now, or a date or time.
pub fn parse_since(text: &str) -> Result<Millis, String> {
    if let Ok(HumanDuration(duration)) = text.parse() {
        return Ok(clock::now() - duration.as_millis() as Millis);
    }
    clock::parse(text, TimeZone::UTC)
        .ok_or_else(|| "give a duration such as 2h, or a time such as 2027-01-31T09:30".into())
}

/// A size as users write it: `"64MB"`, `"512KB"`, or a number of bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ByteSize(pub usize);

impl ByteSize {
    /// Each unit with its size in bytes.
    const UNITS: [(&str, f64); 4] = [("b", 1.0), ("kb", 1024.0), ("mb", 1_048_576.0), ("gb", 1_073_741_824.0)];

    pub const fn megabytes(count: usize) -> Self {
        Self(count << 20)
    }
}

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.trailing_zeros() {
            20.. => write!(f, "{} MB", self.0 >> 20),
            10.. => write!(f, "{} KB", self.0 >> 10),
            _ => write!(f, "{} bytes", self.0),
        }
    }
}

impl<'de> Deserialize<'de> for ByteSize {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        match parse_quantity(&super::text(&value), &Self::UNITS) {
            Some(bytes) if (1.0..1e15).contains(&bytes) => Ok(Self(bytes as usize)),
            _ => Err(D::Error::custom(format!("{value} is not a size such as \"64MB\" or a number of bytes"))),
        }
    }
}

/// Parses a number with an optional unit, and converts it to the base unit.
fn parse_quantity(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let text = text.trim().to_lowercase();
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let factor = if unit.is_empty() { 1.0 } else { units.iter().find(|(name, _)| *name == unit)?.1 };
    Some(number.trim().parse::<f64>().ok()? * factor)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_read_as_users_write_them() {
        for (text, millis) in [("500ms", 500), ("30s", 30_000), (" 2 D ", 172_800_000), ("1.5", 1500), ("0", 0)] {
            assert_eq!(text.parse::<HumanDuration>().unwrap().0.as_millis(), millis, "{text}");
        }
        for invalid in ["", "soon", "-1s", "1e400", "nan", "5 years", "1e18d"] {
            assert!(invalid.parse::<HumanDuration>().is_err(), "{invalid}");
        }
        assert_eq!(HumanDuration(Duration::from_secs(120)).to_string(), "2m");
    }
}
