//! Taking a webhook's delivery: it is verified, and then starts its flow through the gate.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;

use super::request::HubRequest;
use super::{Hub, Snapshot};
use crate::clock;
use crate::domain::{
    Call, DefinitionKind, Dispatcher, Event, Flow, Observer, RequestContext, Verification, Verifier, Webhook,
};
use crate::error::{Error, Result};
use crate::value::Value;
use crate::webhook::{self, Delivery, Received, Sender, WebhookEvent};

/// Anyone can make `verify` run.
const VERIFY_TIMEOUT: Duration = Duration::from_secs(2);

pub(crate) enum WebhookOutcome {
    /// The run is stored. `is_new` is false for a repeat.
    Run {
        id: String,
        is_new: bool,
    },
    Handshake(Value),
    /// This is all that the sender is told. The log has the reason.
    Unverified(Error),
    NotFound,
}

impl Hub {
    /// Returns as soon as the run is stored, since senders give up after a few seconds.
    pub(crate) async fn receive_webhook(&self, flow_name: &str, delivery: &Delivery) -> Result<WebhookOutcome> {
        let snapshot = self.snapshot();
        let Some((flow, webhook)) = snapshot.webhook(flow_name) else { return Ok(WebhookOutcome::NotFound) };
        let log = |error: &Error| {
            tracing::warn!("a delivery to flow \"{flow_name}\" is refused: {}", self.mask().error(error.clone()));
        };
        let (sender, secret) = match self.verify(&snapshot, flow, webhook, delivery).await {
            Ok(verified) => verified,
            Err(reason) => {
                log(&reason);
                return Ok(WebhookOutcome::Unverified(unverified_error(webhook)));
            }
        };
        let outcome = match Received::read(flow_name, sender, delivery, &secret, &self.mask()) {
            Ok(Received::Handshake(answer)) => Ok(WebhookOutcome::Handshake(answer)),
            Ok(Received::Event(event)) => self.start_run(flow, event).await,
            Err(error) => Err(error),
        };
        outcome.inspect_err(log)
    }

    /// Returns the sender and the secret.
    async fn verify(
        &self,
        snapshot: &Arc<Snapshot>,
        flow: &Flow,
        webhook: &Webhook,
        delivery: &Delivery,
    ) -> Result<(Sender, String)> {
        let secret = snapshot.webhook_secret(flow, webhook)?;
        let sender = match &webhook.verification {
            Verification::Scheme(scheme) => {
                webhook::check_signature(*scheme, delivery, &secret)?;
                Sender::Known(*scheme)
            }
            Verification::Script(verifier) => {
                match self.run_verifier(snapshot, flow, &**verifier, delivery, &secret).await? {
                    Value::String(id) if !id.is_empty() => Sender::Other { id: Some(id) },
                    Value::Number(id) => Sender::Other { id: Some(id.to_string()) },
                    Value::Bool(true) => Sender::Other { id: None },
                    Value::Bool(false) | Value::Null => return Err(Error::denied("`verify` did not accept it")),
                    _ => return Err(Error::failed("`verify` must return the delivery's id, or false")),
                }
            }
        };
        Ok((sender, secret))
    }

    async fn run_verifier(
        &self,
        snapshot: &Arc<Snapshot>,
        flow: &Flow,
        verifier: &dyn Verifier,
        delivery: &Delivery,
        secret: &str,
    ) -> Result<Value> {
        let shutdown = self.shutdown();
        if shutdown.in_flight() >= snapshot.limits().calls {
            return Err(Error::failed("the hub is at `limits.calls`"));
        }
        let _in_flight_token = shutdown.work.token();
        let context = RequestContext::new(snapshot.clone(), flow.unattended_caller(), self.mask());
        let mut call =
            Call::new(clock::ordered_id(), Arc::new(context), None, shutdown.stopping.child_token(), VERIFY_TIMEOUT);
        call.tool = format!("{}/verify", flow.name);
        verifier.verify(Arc::new(call), delivery.to_json(), secret.to_owned()).await
    }

    async fn start_run(&self, flow: &Flow, event: WebhookEvent) -> Result<WebhookOutcome> {
        let WebhookEvent { mut payload, trigger, idempotency_key } = event;
        flow.params.remove_undeclared(&mut payload);
        let (hub, caller, tool) = (self.clone(), flow.unattended_caller(), DefinitionKind::Flow.qualify(&flow.name));

        let (sender, mut receiver) = mpsc::channel(1);
        let observer_sender = sender.clone();
        let observer: Observer = Arc::new(move |event| {
            if let Event::RunStarted { id, is_new } = event {
                _ = observer_sender.try_send(Ok(WebhookOutcome::Run { id: id.to_owned(), is_new }));
            }
        });
        tokio::spawn(async move {
            let request = HubRequest {
                observer: Some(observer),
                idempotency_key: Some(idempotency_key),
                ..HubRequest::new(caller, &tool, payload).triggered_by(trigger)
            };
            let Err(error) = hub.request(request).await else { return };
            _ = sender.try_send(match error.run() {
                // It is a repeat, and its run has been deleted.
                Some(id) => Ok(WebhookOutcome::Run { id: id.to_owned(), is_new: false }),
                None => Err(error),
            });
        });
        receiver.recv().await.unwrap_or_else(|| Err(Error::failed("the run did not start")))
    }
}

impl Snapshot {
    pub(crate) fn webhook(&self, flow_name: &str) -> Option<(&Flow, &Webhook)> {
        let flow = self.catalog().flows.get(flow_name)?;
        Some((flow, flow.webhook.as_ref()?))
    }

    pub(crate) fn webhook_secret(&self, flow: &Flow, webhook: &Webhook) -> Result<String> {
        let secret = self.environment().get(&webhook.secret, !flow.restricted.is_empty());
        secret
            .filter(|secret| !secret.is_empty())
            .ok_or_else(|| Error::denied(format!("{} is not set", webhook.secret)))
    }
}

fn unverified_error(webhook: &Webhook) -> Error {
    Error::denied(match webhook.verification {
        Verification::Scheme(scheme) => format!("the {} header is missing or wrong", webhook::signature_header(scheme)),
        Verification::Script(_) => "the signature is missing or wrong".into(),
    })
}
