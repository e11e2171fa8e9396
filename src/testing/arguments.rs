//! Decodes the arguments that a Lua test passes to a function of `desk`.

use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::clock::{self, Millis};
use crate::error::{Error, Result};
use crate::value::{self, Value};

/// Who makes a call in a test, and whether it is a dry run.
#[derive(Default, Deserialize)]
// serde quotes this name in its error messages.
#[serde(default, deny_unknown_fields, expecting = "struct Who")]
pub struct CallOptions {
    pub caller: Option<String>,
    pub surface: Option<String>,
    pub agent: Option<String>,
    pub team: Option<String>,
    pub flow: Option<String>,
    pub dry_run: bool,
}

/// The positional arguments, as a JSON array.
pub struct ActionArgs(pub Value);

impl ActionArgs {
    pub fn get<T: DeserializeOwned>(&self, index: usize) -> Result<T> {
        value::decode(self.0[index].clone()).map_err(|error| error.about(format_args!("argument {}", index + 1)))
    }

    /// Reads the first argument as an id, or as an earlier result that has the id in `field`.
    pub fn id(&self, field: &str) -> Result<&str> {
        let argument = &self.0[0];
        let id = argument.as_str().or(argument[field].as_str());
        id.ok_or_else(|| Error::failed(format!("there is no {field} in {argument}")))
    }

    /// A plain string is short for `{ caller = name }`.
    pub fn call_options(&self, index: usize) -> Result<CallOptions> {
        match self.0[index].as_str() {
            Some(name) => Ok(CallOptions { caller: Some(name.into()), ..CallOptions::default() }),
            None => Ok(self.get::<Option<CallOptions>>(index)?.unwrap_or_default()),
        }
    }

    /// Reads seconds since 1970, or an ISO 8601 time that is in UTC unless it has an offset.
    pub fn time(&self, index: usize) -> Result<Millis> {
        let argument = &self.0[index];
        let time = match argument.as_str() {
            Some(text) => clock::parse(text, jiff::tz::TimeZone::UTC),
            None => argument.as_f64().map(|seconds| (seconds * 1000.0) as Millis),
        };
        match time {
            Some(time) if jiff::Timestamp::from_millisecond(time).is_ok() => Ok(time),
            _ => Err(Error::failed(format!("{argument} is not a time such as \"2030-01-31T09:00:00Z\""))),
        }
    }
}
