//! A call's audit row. It is written however the call ends, even if whoever waits for it goes away.

use std::sync::Arc;
use std::time::Instant;

use super::Gate;
use crate::catalog::Layer;
use crate::domain::{Call, Output, Task, Tool};
use crate::error::{Error, ErrorKind, Result};
use crate::schema::Schema;
use crate::secrets::{Mask, Secrets};
use crate::store::AuditRow;
use crate::value::{self, Value};

const LONGEST_NAME: usize = 200;
const LONGEST_REASON: usize = 2000;
/// Every text that is recorded is searched for each of them.
const MOST_SECRETS: usize = 1000;

pub(super) struct Record<'a> {
    gate: &'a Gate,
    task: Arc<Task>,
    row: AuditRow,
    began: Instant,
    /// The true reason for a refusal, when the caller is told another.
    refusal: Option<Error>,
    parent: Option<Arc<Call>>,
    call: Option<Arc<Call>>,
    has_too_many_secrets: bool,
    written: bool,
}

/// `args` with each one that any of `tools` marks `:secret()` replaced, and the rest under `mask`; and those secrets.
/// They do not mask their siblings, or a caller could hide an amount by giving it as the password too.
pub(super) fn hide_secret_arguments<'a>(
    tools: impl Iterator<Item = &'a Tool>,
    mask: &Mask,
    args: &Value,
) -> (Value, Vec<Value>) {
    let (mut shown, mut secrets) = (args.clone(), Vec::new());
    for params in tools.filter_map(|tool| tool.params.as_ref()).filter(|params| params.has_secrets()) {
        params.prepare(&mut shown);
        params.visit_secrets(&mut shown, &mut |secret| secrets.extend(take_secret(secret)));
    }
    (mask.value(shown), secrets)
}

fn take_secret(part: &mut Value) -> Option<Value> {
    Some(std::mem::replace(part, Mask::placeholder())).filter(|secret| *secret != Mask::placeholder())
}

fn count_secrets(secret: &Value) -> usize {
    match secret {
        Value::Array(items) => items.iter().map(count_secrets).sum(),
        Value::Object(fields) => fields.values().map(count_secrets).sum(),
        other => usize::from(value::text(other).len() >= Secrets::SHORTEST),
    }
}

impl<'a> Record<'a> {
    pub fn begin(gate: &'a Gate, task: Arc<Task>, parent: Option<&Arc<Call>>, name: &str) -> Self {
        let mut row = AuditRow::new(&task.caller, value::cut(&task.mask.text(name), LONGEST_NAME));
        row.parent = parent.map(|parent| parent.id.clone());
        Self {
            gate,
            task,
            row,
            began: Instant::now(),
            refusal: None,
            parent: parent.cloned(),
            call: None,
            has_too_many_secrets: false,
            written: false,
        }
    }

    pub fn id(&self) -> &str {
        &self.row.id
    }

    /// Definitions out of the caller's reach count too: a refused call must not record a password.
    pub fn arguments(&mut self, name: &str, args: &Value) {
        let (catalog, mask) = (&self.gate.catalog, &self.task.mask);
        let tools = || catalog.definitions(name).iter().map(Arc::as_ref);
        let schemas = || tools().filter_map(|tool| tool.params.as_ref());
        let mut limit = |shown: &Value| {
            self.row.args = value::cut(&shown.to_string(), catalog.settings.limits.audit_args.0).into_owned();
        };
        if !schemas().any(|params| params.has_secrets()) {
            return if mask.is_empty() { limit(args) } else { limit(&mask.value(args.clone())) };
        }
        let fits = |params: &Arc<Schema>| {
            let mut args = args.clone();
            params.prepare(&mut args);
            params.check(&args).is_ok()
        };
        let (mut shown, mut secrets) = hide_secret_arguments(tools(), mask, args);
        if !schemas().any(fits) {
            for params in schemas().filter(|params| params.has_secrets()) {
                params.visit_possible_secrets(&mut shown, &mut |part| secrets.extend(take_secret(part)));
            }
        }
        limit(&shown);
        self.has_too_many_secrets = secrets.iter().map(count_secrets).sum::<usize>() > MOST_SECRETS;
        if !self.has_too_many_secrets {
            secrets.iter().for_each(|secret| mask.add_argument(secret));
        }
    }

    /// Comes after the permission check, since its error shows that the tool exists.
    pub fn check_secret_count(&self) -> Result<()> {
        if self.has_too_many_secrets {
            return Err(Error::invalid(format!("the arguments hold over {MOST_SECRETS} secret values")));
        }
        Ok(())
    }

    pub fn refused(&mut self, reason: Error) {
        self.refusal = Some(reason);
    }

    pub fn resolved(&mut self, layer: Layer) {
        self.row.source = Some(layer.tool().source.label());
    }

    pub fn running(&mut self, call: &Arc<Call>) {
        self.call = Some(call.clone());
    }

    /// Records a guarded call before it runs. If the process dies in it, its outcome stays unknown.
    pub fn write_ahead(&mut self) -> Result<()> {
        self.row.outcome = ErrorKind::Unknown.as_str().into();
        self.gate.store.record_now(&self.row).map_err(|error| {
            tracing::error!("a guarded call is refused: {error}");
            error.with_kind(ErrorKind::Denied).about("a guarded call must be recorded first")
        })
    }

    pub fn end(mut self, result: Result<Output>) -> Result<Output> {
        match (self.write(result.as_ref().err()), result) {
            (Err(error), Ok(_)) => {
                Err(error.with_kind(ErrorKind::Unknown).about("the call ran, but its answer is withheld"))
            }
            (_, result) => result,
        }
    }

    fn write(&mut self, error: Option<&Error>) -> Result<()> {
        self.written = true;
        let (took, outcome) = (self.began.elapsed(), error.map_or("ok", |error| error.kind().as_str()));
        let reason = self.refusal.as_ref().or(error).map(|reason| self.task.mask.text(reason.message()));
        let reason = reason.or(self.task.dry_run.then(|| "dry run".into()));
        self.row.reason = reason.map(|reason| value::cut(&reason, LONGEST_REASON).into_owned());
        self.row.outcome = outcome.into();
        self.row.duration_ms = took.as_micros() as f64 / 1000.0;
        self.gate.metrics.count(outcome, took);
        self.gate.store.record(&self.row).inspect_err(|error| tracing::error!("{error}"))
    }
}

impl Drop for Record<'_> {
    fn drop(&mut self) {
        if !self.written {
            let stopped = [&self.call, &self.parent].into_iter().flatten().find_map(|call| call.check().err());
            self.call.iter().for_each(|call| call.cancel.cancel());
            _ = self.write(Some(&stopped.unwrap_or_else(|| Error::new(ErrorKind::Cancelled, "the caller went away"))));
        }
    }
}
