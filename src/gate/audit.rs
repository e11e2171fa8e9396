//! A call's audit row. It is written however the call ends, even if the call's future is dropped.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Instant;

use super::Gate;
use super::secret_arguments::{has_secret_params, redact_unvalidated_arguments};
use super::source::CallSource;
use super::telemetry;
use crate::catalog::Layer;
use crate::domain::{Call, Output, RequestContext};
use crate::error::{Error, ErrorKind, Result};
use crate::store::{AuditRow, QueuedAuditRow};
use crate::telemetry::Span;
use crate::value::{self, Value};

const MAX_NAME_LENGTH: usize = 200;
const MAX_REASON_LENGTH: usize = 2000;
/// The number of secret values in a call's arguments is limited because every recorded text is searched for each.
const MAX_SECRETS: usize = 1000;

/// The audit row of a call in progress. The gate fills it in as the call passes each stage.
pub(super) struct CallRecord<'a> {
    gate: &'a Gate,
    context: Arc<RequestContext>,
    row: AuditRow,
    started: Instant,
    pub span: Span,
    /// An override's `base` is a part of one call, which the metrics by name count once.
    is_base: bool,
    /// The true reason for a refusal. The caller may get a less revealing one.
    refusal: Option<Error>,
    parent: Option<Arc<Call>>,
    call: Option<Arc<Call>>,
    has_too_many_secrets: bool,
    /// The arguments of an agent, or of a tool such as `run_lua` that calls others for its caller. They are masked again
    /// at the end, since a part of them may have been passed on as a secret argument.
    forwarded_args: Option<Value>,
    state: RecordState<'a>,
}

enum RecordState<'a> {
    Running,
    /// The final row may not have been written yet.
    Queued(QueuedAuditRow<'a>),
    /// The row was written, or that failed. It is not tried again.
    Finished,
}

impl<'a> CallRecord<'a> {
    pub fn begin(gate: &'a Gate, source: &CallSource, name: &str) -> Self {
        let (context, parent) = (source.context().clone(), source.parent());
        let mut row = AuditRow::new(&context.caller, value::truncate(&context.mask.text(name), MAX_NAME_LENGTH));
        row.parent = parent.map(|parent| parent.id.clone());
        let span = telemetry::start_span(&gate.catalog, &context, parent.map(Arc::as_ref), name);
        span.set("hubrun.call.id", &row.id);
        Self {
            gate,
            span,
            is_base: source.calling_override().is_some(),
            context,
            row,
            started: Instant::now(),
            refusal: None,
            parent: parent.cloned(),
            call: None,
            has_too_many_secrets: false,
            forwarded_args: None,
            state: RecordState::Running,
        }
    }

    pub fn id(&self) -> &str {
        &self.row.id
    }

    /// Records the arguments without their secrets, and adds those secrets to the call's mask.
    /// Definitions that the caller cannot reach count too, because a refused call must not record a password.
    pub fn set_arguments(&mut self, name: &str, args: &Value) {
        let catalog = &self.gate.catalog;
        let mask = &self.context.mask;
        let tools = catalog.definitions(name);
        let masked_args = if has_secret_params(tools) {
            let redacted = redact_unvalidated_arguments(tools, mask, args);
            self.has_too_many_secrets = redacted.secret_count() > MAX_SECRETS;
            if !self.has_too_many_secrets {
                for secret in &redacted.secrets {
                    mask.add_argument(secret);
                }
            }
            Cow::Owned(redacted.args)
        } else if mask.is_empty() {
            Cow::Borrowed(args)
        } else {
            Cow::Owned(mask.value(args.clone()))
        };
        let text = serde_json::to_string(&masked_args).unwrap_or_default();
        let limit = catalog.settings.limits.audit_args.0;
        self.row.args = if text.len() <= limit { text } else { value::truncate(&text, limit).into_owned() };
    }

    /// Call this only after authorization, because its error reveals that the tool exists.
    pub fn check_secret_count(&self) -> Result<()> {
        if self.has_too_many_secrets {
            return Err(Error::invalid(format!("the arguments contain more than {MAX_SECRETS} secret values")));
        }
        Ok(())
    }

    pub fn set_refusal(&mut self, reason: Error) {
        self.refusal = Some(reason);
    }

    pub fn set_definition(&mut self, layer: Layer) {
        self.row.source = Some(layer.tool().source.label());
    }

    pub fn set_call(&mut self, call: &Arc<Call>, args: &Value) {
        self.call = Some(call.clone());
        let is_forwarding = call.agent_options.is_some() || call.uses.inherit;
        // A tool's own secret arguments are in the mask by then, and must not hide its other arguments.
        let has_own_secrets = || has_secret_params(self.gate.catalog.definitions(&call.tool));
        self.forwarded_args = (is_forwarding && !has_own_secrets()).then(|| args.clone());
    }

    /// Records a guarded call before it runs. If the process dies during the call, the outcome stays `unknown`.
    pub fn write_ahead(&mut self) -> Result<()> {
        self.row.outcome = ErrorKind::Unknown.as_str().into();
        self.gate.store.record_in_database(&self.row).map_err(|error| {
            tracing::error!("a guarded call is refused: {error}");
            error.with_kind(ErrorKind::Denied).about("a guarded call runs only after it is written to the audit log")
        })
    }

    /// Writes the final row and returns `result`. A successful result is withheld if the row cannot be written.
    pub async fn finish(&mut self, result: Result<Output>, has_concurrent_calls: bool) -> Result<Output> {
        let mut recorded = self.queue_row(result.as_ref().err());
        if has_concurrent_calls {
            // Calls that end at the same moment get to queue their rows too, and all share one write.
            tokio::task::yield_now().await;
        }
        if let Some(row) = self.take_queued_row() {
            recorded = row.write().await;
        }
        let Err(audit_error) = recorded else { return result };
        // An outage is logged once, and not for every call that it refuses.
        if self.gate.store.check_available() != Err(audit_error.clone()) {
            tracing::error!("{audit_error}");
        }
        match result {
            Ok(_) => {
                Err(audit_error.with_kind(ErrorKind::Unknown).about("the call ran, but its result is not returned"))
            }
            Err(call_error) => Err(call_error),
        }
    }

    fn queue_row(&mut self, error: Option<&Error>) -> Result<()> {
        // If queueing fails, `drop` must not record the call as abandoned.
        self.state = RecordState::Finished;
        if let Some(args) = self.forwarded_args.take() {
            self.set_arguments(&self.row.tool.clone(), &args);
        }
        let duration = self.started.elapsed();
        let outcome = error.map_or("ok", |error| error.kind().as_str());
        let reason = match self.refusal.as_ref().or(error) {
            Some(reason) => Some(self.context.mask.text(reason.message())),
            None if self.context.dry_run => Some("dry run".into()),
            None => None,
        };
        self.row.reason = reason.map(|reason| value::truncate(&reason, MAX_REASON_LENGTH).into_owned());
        outcome.clone_into(&mut self.row.outcome);
        self.row.duration_ms = duration.as_micros() as f64 / 1000.0;
        self.span.end_with_outcome(error);
        self.gate.metrics.calls.record("", outcome, duration);
        if !self.is_base {
            telemetry::count_by_name(&self.gate.metrics, &self.gate.catalog, &self.row.tool, outcome, duration);
        }
        self.state = RecordState::Queued(self.gate.store.queue_audit_row(&self.row)?);
        Ok(())
    }

    fn take_queued_row(&mut self) -> Option<QueuedAuditRow<'a>> {
        match std::mem::replace(&mut self.state, RecordState::Finished) {
            RecordState::Queued(row) => Some(row),
            RecordState::Running | RecordState::Finished => None,
        }
    }

    /// Cancels a call whose future was dropped before it ended, and queues its row.
    fn cancel_abandoned_call(&mut self) -> Result<()> {
        let stop_reason = [&self.call, &self.parent].into_iter().flatten().find_map(|call| call.check().err());
        if let Some(call) = &self.call {
            call.cancel.cancel();
        }
        let error = stop_reason.unwrap_or_else(|| Error::new(ErrorKind::Cancelled, "the caller disconnected"));
        self.queue_row(Some(&error))
    }

    fn finish_on_drop(&mut self) -> Result<()> {
        if let RecordState::Running = self.state {
            self.cancel_abandoned_call()?;
        }
        self.take_queued_row().map_or(Ok(()), QueuedAuditRow::write_without_waiting)
    }
}

impl Drop for CallRecord<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.finish_on_drop() {
            tracing::error!("{error}");
        }
    }
}
