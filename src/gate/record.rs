//! A call's audit row. It is written however the call ends, even if whoever waits for it goes away.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

use super::Gate;
use crate::catalog::Layer;
use crate::domain::{Call, Output, RequestContext, Tool};
use crate::error::{Error, ErrorKind, Result};
use crate::schema::Schema;
use crate::secrets::{Mask, Secrets};
use crate::store::{AuditBatch, AuditRow};
use crate::value::{self, Value};

const LONGEST_NAME: usize = 200;
const LONGEST_REASON: usize = 2000;
/// Every text that is recorded is searched for each of them.
const MOST_SECRETS: usize = 1000;

pub(super) struct CallRecord<'a> {
    gate: &'a Gate,
    context: Arc<RequestContext>,
    row: AuditRow,
    began: Instant,
    /// The true reason for a refusal, when the caller is told another.
    refusal: Option<Error>,
    parent: Option<Arc<Call>>,
    call: Option<Arc<Call>>,
    has_too_many_secrets: bool,
    state: State,
}

enum State {
    Running,
    Queued(AuditBatch),
    Written,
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

/// Arguments that fit no schema may hold a secret under a wrong name or type, so more of them is hidden.
fn hide_possible_secrets(tools: &[Arc<Tool>], mask: &Mask, args: &Value) -> (Value, Vec<Value>) {
    let fits = |params: &Schema| {
        let mut args = args.clone();
        params.prepare(&mut args);
        params.check(&args).is_ok()
    };
    let (mut shown, mut secrets) = hide_secret_arguments(tools.iter().map(Arc::as_ref), mask, args);
    if !schemas(tools).any(fits) {
        for params in schemas(tools).filter(|params| params.has_secrets()) {
            params.visit_possible_secrets(&mut shown, &mut |part| secrets.extend(take_secret(part)));
        }
    }
    (shown, secrets)
}

fn schemas(tools: &[Arc<Tool>]) -> impl Iterator<Item = &Schema> {
    tools.iter().filter_map(|tool| tool.params.as_deref())
}

fn take_secret(part: &mut Value) -> Option<Value> {
    Some(std::mem::replace(part, Mask::placeholder())).filter(|secret| *secret != Mask::placeholder())
}

fn count_secrets(secret: &Value) -> usize {
    match secret {
        Value::Array(items) => items.iter().map(count_secrets).sum(),
        Value::Object(fields) => fields.values().map(count_secrets).sum(),
        other => usize::from(value::text(other).len() >= Secrets::MIN_LENGTH),
    }
}

impl<'a> CallRecord<'a> {
    pub fn begin(gate: &'a Gate, context: Arc<RequestContext>, parent: Option<&Arc<Call>>, name: &str) -> Self {
        let mut row = AuditRow::new(&context.caller, value::truncate(&context.mask.text(name), LONGEST_NAME));
        row.parent = parent.map(|parent| parent.id.clone());
        Self {
            gate,
            context,
            row,
            began: Instant::now(),
            refusal: None,
            parent: parent.cloned(),
            call: None,
            has_too_many_secrets: false,
            state: State::Running,
        }
    }

    pub fn id(&self) -> &str {
        &self.row.id
    }

    /// Definitions out of the caller's reach count too: a refused call must not record a password.
    pub fn arguments(&mut self, name: &str, args: &Value) {
        let (catalog, mask) = (&self.gate.catalog, &self.context.mask);
        let tools = catalog.definitions(name);
        let shown = if schemas(tools).any(Schema::has_secrets) {
            let (shown, secrets) = hide_possible_secrets(tools, mask, args);
            self.has_too_many_secrets = secrets.iter().map(count_secrets).sum::<usize>() > MOST_SECRETS;
            if !self.has_too_many_secrets {
                secrets.iter().for_each(|secret| mask.add_argument(secret));
            }
            Cow::Owned(shown)
        } else if mask.is_empty() {
            Cow::Borrowed(args)
        } else {
            Cow::Owned(mask.value(args.clone()))
        };
        let text = serde_json::to_string(&shown).unwrap_or_default();
        let limit = catalog.settings.limits.audit_args.0;
        self.row.args = if text.len() <= limit { text } else { value::truncate(&text, limit).into_owned() };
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

    /// With `among_others`, the calls that end at the same moment get their turn first, and share one write.
    pub async fn end(&mut self, result: Result<Output>, among_others: bool) -> Result<Output> {
        let mut recorded = self.queue(result.as_ref().err());
        if among_others {
            tokio::task::yield_now().await;
        }
        recorded = recorded.and_then(|()| self.write());
        let Err(error) = recorded else { return result };
        tracing::error!("{error}");
        result.and(Err(error.with_kind(ErrorKind::Unknown).about("the call ran, but its answer is withheld")))
    }

    fn queue(&mut self, error: Option<&Error>) -> Result<()> {
        self.state = State::Written;
        let took = self.began.elapsed();
        let outcome = error.map_or("ok", |error| error.kind().as_str());
        let reason = self.refusal.as_ref().or(error).map(|reason| self.context.mask.text(reason.message()));
        let reason = reason.or(self.context.dry_run.then(|| "dry run".into()));
        self.row.reason = reason.map(|reason| value::truncate(&reason, LONGEST_REASON).into_owned());
        outcome.clone_into(&mut self.row.outcome);
        self.row.duration_ms = took.as_micros() as f64 / 1000.0;
        self.gate.metrics.count(outcome, took);
        self.state = State::Queued(self.gate.store.queue_audit_row(&self.row)?);
        Ok(())
    }

    fn write(&mut self) -> Result<()> {
        match std::mem::replace(&mut self.state, State::Written) {
            State::Queued(batch) => self.gate.store.write_audit_batch(&batch),
            State::Running | State::Written => Ok(()),
        }
    }

    /// The caller went away before the call ended.
    fn abandon(&mut self) -> Result<()> {
        let stopped = [&self.call, &self.parent].into_iter().flatten().find_map(|call| call.check().err());
        if let Some(call) = &self.call {
            call.cancel.cancel();
        }
        self.queue(Some(&stopped.unwrap_or_else(|| Error::new(ErrorKind::Cancelled, "the caller went away"))))
    }
}

impl Drop for CallRecord<'_> {
    fn drop(&mut self) {
        let queued = if let State::Running = self.state { self.abandon() } else { Ok(()) };
        if let Err(error) = queued.and_then(|()| self.write()) {
            tracing::error!("{error}");
        }
    }
}
