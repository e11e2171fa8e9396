//! The `limits` settings of a hub.

use std::time::Duration;

use serde::Deserialize;

use crate::error::{Error, Result};
use crate::secrets::Mask;
use crate::value::{self, ByteSize, HumanDuration, Value};

/// `docs/limits.md` describes each limit.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub timeout: HumanDuration,
    pub memory: ByteSize,
    pub request: ByteSize,
    pub result: ByteSize,
    pub nested: usize,
    pub calls: usize,
    pub rate: u32,
    pub ask: HumanDuration,
    pub delegation: usize,
    pub model_result: ByteSize,
    pub tokens_per_day: Option<u64>,
    pub lease: HumanDuration,
    pub recoveries: u32,
    pub audit_args: ByteSize,
    pub audit_retention: Option<HumanDuration>,
    pub run_retention: Option<HumanDuration>,
}

impl Limits {
    /// A lease is renewed a few times within its term, and a shorter one would be lost by a healthy process.
    const MIN_LEASE: Duration = Duration::from_secs(1);

    pub fn validate(self) -> Result<Self> {
        if self.lease.0 < Self::MIN_LEASE {
            return Err(Error::invalid(format!("`lease` must be at least {}", HumanDuration(Self::MIN_LEASE))));
        }
        Ok(self)
    }

    /// Fails if `result` is over the size limit or is nested too deeply.
    pub fn check_result(&self, result: &Value) -> Result<()> {
        match value::size(result) {
            Some(size) if size <= self.result.0 => Ok(()),
            _ => Err(self.too_large("the result")),
        }
    }

    /// Shortens an error to the size limit for results. Secrets are masked first, because truncating could leave half
    /// of one, which the mask would no longer recognize.
    pub fn truncate_error(&self, error: Error, mask: &Mask) -> Error {
        let max_bytes = self.result.0;
        let hint_bytes: usize = error.hints().iter().map(String::len).sum();
        if error.message().len() + hint_bytes <= max_bytes {
            return error;
        }
        let max_bytes_per_text = max_bytes / (1 + error.hints().len());
        mask.error(error).map_text(|text| value::truncate(text, max_bytes_per_text).into_owned())
    }

    pub fn too_large(&self, subject: &str) -> Error {
        Error::failed(format!("{subject} is over {}", self.result))
            .hint("to allow more, raise the hub's `limits.result`")
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            timeout: HumanDuration(Duration::from_secs(30)),
            memory: ByteSize::megabytes(128),
            request: ByteSize::megabytes(8),
            result: ByteSize::megabytes(16),
            nested: 16,
            calls: 2000,
            rate: 200_000,
            ask: HumanDuration(Duration::from_secs(600)),
            delegation: 4,
            model_result: ByteSize(64 << 10),
            tokens_per_day: None,
            lease: HumanDuration(Duration::from_secs(30)),
            recoveries: 5,
            audit_args: ByteSize(4096),
            audit_retention: None,
            run_retention: None,
        }
    }
}
